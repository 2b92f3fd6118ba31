"""Small charts, and what the real helm and kustomize make of an export."""

import functools
import json
import textwrap
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from opfit.actions.export_values import export_values
from opfit.actions.release import Release
from opfit.codec.emitter import dump
from opfit.data.patch import differences
from opfit.data.paths import format_path, lookup
from opfit.objects.reader import read_resources
from opfit.profile.load import load_profile
from opfit.recipes.library import load_recipes
from opfit.sources.options import Chart
from tests.support.cli import objects, run

MIRROR = "--mirror reg.test/m"
SECRET = "--pull-secret regcred"
TOLERATION = "--toleration dedicated=infra:NoSchedule"
SELECTOR = "--node-selector pool=infra"
ALL = f"{MIRROR} {SECRET} {TOLERATION} {SELECTOR}"
CRD = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.example.com}}"
TOLERATED = {"key": "dedicated", "operator": "Equal", "value": "infra", "effect": "NoSchedule"}


def deployment(*pod, name="app", kind="Deployment", image="quay.io/acme/app:1.0", container=(), metadata="", spec=""):
    """A workload's template. `pod` and `container` are lines of those sections."""
    lines = [
        f"apiVersion: {'batch' if kind == 'Job' else 'apps'}/v1",
        f"kind: {kind}",
        f"metadata: {{name: {name}, namespace: ns{metadata}}}",
        "spec:",
        f"  {spec}",
        "  template:",
        f"    metadata: {{labels: {{app: '{name}'}}}}",
        "    spec:",
        *(f"      {line}" for line in pod),
        "      containers:",
        "      - name: main",
        f'        image: "{image}"',
        *(f"        {line}" for line in container),
    ]
    return "\n".join(lines) + "\n"


def field(name, expression):
    """The usual way in which a template writes an optional field."""
    return f"{{{{ with {expression} }}}}{name}: {{{{ toJson . }}}}{{{{ end }}}}"


def chart(directory, values, *templates, name="app", files=None, about=""):
    written = {
        "Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\nappVersion: '1.0'\n{about}",
        "values.yaml": textwrap.dedent(values),
        **{f"templates/{at}.yaml": text for at, text in enumerate(templates)},
        **(files or {}),
    }
    for path, text in written.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text if isinstance(text, str) else json.dumps(text))
    return directory


def usual_chart(directory, *templates, **options):
    """It has a value for everything but the node selector."""
    values = "{image: {registry: quay.io, repository: acme/app}, tolerations: [], imagePullSecrets: [], level: info}"
    pod = field("tolerations", ".Values.tolerations"), field("imagePullSecrets", ".Values.imagePullSecrets")
    image = "{{ .Values.image.registry }}/{{ .Values.image.repository }}:{{ .Chart.AppVersion }}"
    own = deployment(*pod, image=image, container=["args: [--level={{ .Values.level }}, --of={{ .Release.Name }}]"])
    return chart(directory, values, own, *templates, **options)


def profile_of(flags, spec=None):
    words = flags.split()
    profile = load_profile([], list(zip(words[::2], words[1::2], strict=True)))
    return profile.then(spec) if spec else profile


def derived(directory, flags, spec=None, recipes=(), **options):
    return export_values(
        Release(
            sources=[Chart(str(directory), **options)],
            name="x",
            namespace="ns",
            profile=profile_of(flags, spec),
            recipes=load_recipes(recipes),
        )
    )


def template(directory, *values, flags=(), name="x", namespace="ns"):
    files = []
    for at, each in enumerate(values):
        files.append(directory.parent / f"values-{at}.yaml")
        files[-1].write_text(each if isinstance(each, str) else dump(each))
    return run(
        "helm", "template", name, directory, "-n", namespace, *(f"--values={file}" for file in files), *flags
    ).stdout


def fitted(text, flags, spec=None):
    release = Release(sources=[], profile=profile_of(flags, spec))
    return [each.body for each in release.fit(read_resources(text, default_namespace="ns")).resources]


def differing(actual, expected):
    """Each place as `Kind/name path`."""
    one, other = ({f"{each['kind']}/{each['metadata']['name']}": each for each in side} for side in (actual, expected))
    return sorted(f"{path[0]} {format_path(path[1:])}".strip() for path, _, _ in differences(other, one))


def reported(findings, code="values-cannot-carry"):
    return sorted(f"{each.object} {each.path}" for each in findings if each.code == code)


def post_rendered(release, text, directory):
    """As helm-controller runs a HelmRelease's post-renderers."""
    directory.mkdir(exist_ok=True)
    for renderer in lookup(release, "spec", "postRenderers") or []:
        (directory / "in.yaml").write_text(text)
        (directory / "kustomization.yaml").write_text(dump({"resources": ["in.yaml"], **renderer["kustomize"]}))
        text = run("kustomize", "build", directory).stdout
    return objects(text)


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def repository(directory, *charts):
    """A classic chart repository on loopback. Gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Quiet, directory=directory)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        run("helm", "package", *charts, "--destination", directory)
        run("helm", "repo", "index", directory, "--url", url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield url
        finally:
            server.shutdown()
