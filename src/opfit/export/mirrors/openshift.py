"""OpenShift's ImageDigestMirrorSet and ImageTagMirrorSet, from which it writes each node's `registries.conf`."""

from collections.abc import Sequence

from opfit.codec.emitter import dump
from opfit.export.mirrors.redirects import NodeMirrors, NodeOptions, Redirect, cannot_carry
from opfit.objects.builders import new_object
from opfit.results.findings import listing

# One set is for pulls by digest and the other for pulls by tag, so both hold the same rules.
_SETS = (
    ("image-digest-mirror-set.yaml", "ImageDigestMirrorSet", "imageDigestMirrors"),
    ("image-tag-mirror-set.yaml", "ImageTagMirrorSet", "imageTagMirrors"),
)


def openshift_mirrors(redirects: Sequence[Redirect], options: NodeOptions) -> NodeMirrors:
    carried = [each for each in redirects if not _obstacle(each)]
    findings = [
        cannot_carry(f"OpenShift cannot {each.wish}, as {why}") for each in redirects if (why := _obstacle(each))
    ]
    if not carried:
        return NodeMirrors({}, findings)
    if options.insecure:
        hosts = listing(each.target.partition("/")[0] for each in carried)
        fix = f"add {hosts} to spec.registrySources.insecureRegistries of image.config.openshift.io/cluster"
        findings.append(cannot_carry("a mirror set cannot mark a registry as insecure", fix))
    policy = "AllowContactingSource" if options.fallback else "NeverContactSource"
    rules = [{"source": each.source, "mirrors": [each.target], "mirrorSourcePolicy": policy} for each in carried]
    version = "config.openshift.io/v1"
    files = {file: dump(new_object(version, kind, options.name, spec={field: rules})) for file, kind, field in _SETS}
    return NodeMirrors(files, findings)


def _obstacle(redirect: Redirect) -> str:
    if redirect.is_exception:
        return "a mirror set has no exceptions"
    if "[" in redirect.source + redirect.target:
        return "a mirror set cannot name an IPv6 address"
    return ""
