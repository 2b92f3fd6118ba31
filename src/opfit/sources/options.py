"""The kinds of source, each with its own options."""

from collections.abc import Sequence

from msgspec import Struct


class Manifests(Struct, frozen=True):
    """A file, `-`, a URL, a directory, a Kustomize directory or an OLM bundle."""

    location: str
    # What messages call it, where `location` is a copy.
    title: str = ""

    @property
    def name(self) -> str:
        return self.title or self.location


class Chart(Struct, frozen=True):
    """A Helm chart. Without `kube_version` and `api_versions`, it sees the capabilities that are built into Helm."""

    location: str
    values: Sequence[str] = ()
    sets: Sequence[str] = ()
    version: str = ""
    # The URL of a classic repository, in which `location` is a chart's name.
    repo: str = ""
    kube_version: str = ""
    api_versions: Sequence[str] = ()
    is_upgrade: bool = False
    # What messages call it, where `location` is a copy.
    title: str = ""

    @property
    def name(self) -> str:
        return self.title or self.location


class Package(Struct, frozen=True):
    """A package that OLM installs from a catalogue: `olm:NAME`."""

    name: str
    channel: str = ""
    catalog: str = ""
    catalog_namespace: str = ""
    starting_csv: str = ""
    approval: str = ""
    all_namespaces: bool = False
    on_openshift: bool = False


Source = Manifests | Chart | Package
