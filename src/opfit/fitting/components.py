"""Components: anything that becomes pods. Workloads are those whose pod template is there to be edited."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import Struct

from opfit.data.paths import Path, lookup
from opfit.objects.catalog import Catalog
from opfit.objects.containers import containers, find_container
from opfit.objects.cursor import Cursor
from opfit.objects.olm import is_csv
from opfit.objects.resource import Resource
from opfit.objects.workloads import TEMPLATE_PATH, WORKLOAD_KINDS
from opfit.profile.profile import Profile, Settings, name_matches
from opfit.settings.setting import Target
from opfit.settings.table import SETTINGS

POD_SETTINGS = (*(name for name, row in SETTINGS.items() if row.target is not Target.WORKLOAD), "ports")
_WORKLOAD_SETTINGS = (*POD_SETTINGS, *(name for name, row in SETTINGS.items() if row.target is Target.WORKLOAD))


class Component(Struct, frozen=True, eq=False):
    """A set of like pods, which a profile can name.

    `path` is its section of `resource`, `labels` are its pods', and `takes` the settings that can reach them.
    """

    name: str
    resource: Resource
    path: Path
    labels: Mapping[str, Any]
    daemon: bool
    takes: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The names by which a profile may mean it."""
        return (self.name,)

    @property
    def kind(self) -> str:
        return self.resource.kind

    @property
    def namespace(self) -> str:
        return self.resource.namespace

    @property
    def cursor(self) -> Cursor:
        return Cursor.of(self.resource, self.path)

    @property
    def label(self) -> str:
        return self.resource.label if self.name == self.resource.name else f"{self.name} of {self.resource.label}"

    def settings(self, profile: Profile) -> Settings:
        return profile.settings_of(profile.matching_entries(self.names, self.namespace), daemon=self.daemon)

    def is_named(self, profile: Profile, *, exactly: bool) -> bool:
        """Whether an entry names it with more than `*`, or with `exactly`, without any wildcard."""
        patterns = (pattern for entry in profile.entries for pattern in entry.names)
        return any(
            pattern.rpartition("/")[2] == self.name if exactly else pattern != "*"
            for pattern in patterns
            if name_matches(pattern, self.name, self.namespace)
        )


class Workload(Component, frozen=True, eq=False):
    """A component with a pod template. Its cursors are made on each use, so they show the resource as it is now."""

    template_path: Path

    @property
    def template(self) -> Cursor:
        return Cursor.of(self.resource, self.template_path)

    @property
    def pod(self) -> Cursor:
        return Cursor.of(self.resource, (*self.template_path, "spec"))

    @property
    def replicas(self) -> Cursor | None:
        return self.cursor / "spec" / "replicas" if "replicas" in self.takes else None

    @property
    def account(self) -> str:
        """The name of its pods' ServiceAccount."""
        return (self.pod / "serviceAccountName").text or (self.pod / "serviceAccount").text or "default"

    def inherited_pull_secrets(self, known: Catalog) -> list[Any]:
        """The pull secrets of its ServiceAccount, which its pods get only while they have none of their own."""
        account = known.find("ServiceAccount", self.account, self.namespace)
        return Cursor.of(account, ("imagePullSecrets",)).sequence if account else []

    def holders(self, target: Target, container: str = "") -> list[Cursor]:
        """The sections that hold the fields of a target."""
        match target:
            case Target.POD:
                return [self.pod]
            case Target.CONTAINER:
                found = find_container(self.template, container)
                return [found] if found else []
            case Target.EVERY_CONTAINER:
                return list(containers(self.pod))
            case Target.WORKLOAD:
                return [self.cursor / "spec"] if self.replicas else []
            case Target.METADATA:
                return [self.template / "metadata"]


def find_workloads(resources: Iterable[Resource]) -> list[Workload]:
    return [workload for resource in resources for workload in workloads_of(resource)]


def workloads_of(resource: Resource) -> Iterator[Workload]:
    if shape := WORKLOAD_KINDS.get((resource.group, resource.kind)):
        yield from _workload(resource.name, Cursor.of(resource), *shape)
    elif is_csv(resource):
        for deployment in Cursor.of(resource, ("spec", "install", "spec", "deployments")).items():
            yield from _workload((deployment / "name").text, deployment, TEMPLATE_PATH, scales=True)


def _workload(name: str, section: Cursor, template_path: Path, scales: bool) -> Iterator[Workload]:
    template, resource = section.at(template_path), section.resource
    if isinstance((template / "spec").value, dict):
        owners = (section / "metadata" / "ownerReferences").sequence
        daemon = resource.kind == "DaemonSet" or any(lookup(owner, "kind") == "DaemonSet" for owner in owners)
        labels = (template / "metadata" / "labels").mapping
        takes = _WORKLOAD_SETTINGS if scales else POD_SETTINGS
        yield Workload(name, resource, section.path, labels, daemon, takes, template.path)
