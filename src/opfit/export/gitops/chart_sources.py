"""A HelmRepository or an OCIRepository, pointed at the profile's `charts.mirror`."""

from opfit.data.paths import lookup
from opfit.objects.resource import Body, Resource
from opfit.profile.profile import Profile
from opfit.repository.fields import field
from opfit.sources.chart_address import is_loopback, mirrored_address

# These are for upstream's server, and its credentials must not go to another.
_OF_UPSTREAM = (
    "secretRef",
    "certSecretRef",
    "proxySecretRef",
    "serviceAccountName",
    "provider",
    "passCredentials",
    "insecure",
)


def in_mirror(source: Resource, profile: Profile) -> Body:
    """The source with its address in the mirror, where it logs in with the profile's first pull secret."""
    url = field(source, ("spec", "url"), str).rstrip("/")
    is_repository = source.kind == "HelmRepository"
    # A HelmRepository has the address of its charts without their names.
    address = mirrored_address(profile.chart_mirror, f"{url}/chart" if is_repository else url)
    address = address.removesuffix("/chart") if is_repository else address
    if address == url:
        return source.body
    spec = {key: value for key, value in source.body["spec"].items() if key not in _OF_UPSTREAM} | {"url": address}
    if is_repository:
        spec["type"] = "oci"
    if secret := lookup(profile.spec.get("imagePullSecrets"), 0):
        spec["secretRef"] = {"name": lookup(secret, "name") or secret}
    if is_loopback(address):
        spec["insecure"] = True
    return source.body | {"spec": spec}
