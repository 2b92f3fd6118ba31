"""The kinds of source, each with its own options."""

from collections.abc import Sequence

from msgspec import Struct


class Manifests(Struct, frozen=True):
    """A file, `-`, a URL, a directory, a Kustomize directory or an OLM bundle."""

    location: str
    # What messages call it, where `location` is a copy.
    title: str = ""
    # What stdin or a pipe held, once it has been read.
    text: str | None = None

    @property
    def name(self) -> str:
        return self.title or self.location

    def __repr__(self) -> str:
        return f"<Manifests {self.name}>"


class ValuesText(Struct, frozen=True):
    """A chart's values that are held in memory, as YAML. `sources.values` makes them."""

    # What messages call them.
    name: str
    text: str
    # The same values with another in place of each secret. It is empty if none is secret.
    decoy: str = ""

    def __repr__(self) -> str:
        return f"<ValuesText {self.name}>"


class Chart(Struct, frozen=True):
    """A Helm chart. Without `kube_version` and `api_versions`, it sees the capabilities that are built into Helm."""

    location: str
    # Files, or values in memory. Later ones win.
    values: Sequence[str | ValuesText] = ()
    sets: Sequence[str] = ()
    version: str = ""
    # The URL of a classic repository, in which `location` is a chart's name.
    repo: str = ""
    kube_version: str = ""
    api_versions: Sequence[str] = ()
    is_upgrade: bool = False
    # Whether the values are not held to the chart's values.schema.json.
    skips_schema: bool = False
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


class Repository(Struct, frozen=True):
    """All that Flux or Argo CD deploys from a directory: `flux:PATH` or `argocd:PATH`."""

    tool: str
    path: str
    # What its charts see of the cluster.
    kube_version: str = ""
    api_versions: Sequence[str] = ()

    @property
    def name(self) -> str:
        return f"{self.tool}:{self.path}"


Source = Manifests | Chart | Package | Repository
