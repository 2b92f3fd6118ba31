"""A chart with many candidate values, for the tests and the benchmark."""

from opfit.codec.emitter import dump
from tests.export.values.support import chart, deployment, field

_KEYS = {"registry": "quay.io", "repository": "acme/app", "tolerations": [], "nodeSelector": {}, "imagePullSecrets": []}


def many_components(directory, candidates):
    """Each component has five. One of them fails on a marker, and another adds an object, as real charts do."""
    names = [f"part{number}" for number in range(candidates // len(_KEYS))]
    templates = [
        deployment(
            *(field(key, f".Values.{name}.{key}") for key in ("tolerations", "nodeSelector", "imagePullSecrets")),
            name=name,
            image=f"{{{{ .Values.{name}.registry }}}}/{{{{ .Values.{name}.repository }}}}:1.0",
        )
        for name in names
    ]
    failing = f"{{{{ if ne .Values.{names[3]}.repository `acme/app` }}}}{{{{ fail `unsupported` }}}}{{{{ end }}}}"
    adding = f"{{{{ if .Values.{names[-7]}.tolerations }}}}{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}}}{{{{ end }}}}"
    return chart(directory, dump(dict.fromkeys(names, _KEYS)), *templates, failing, adding)
