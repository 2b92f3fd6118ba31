"""Copying the pull secrets that Profiles name from the controller's namespace to theirs.

The controller may not list Secrets elsewhere, so it notes its copies in a ConfigMap, and looks at each in turn.
"""

import json
import time
from collections.abc import Callable, Container, Iterator

from opfit.cluster.discovery import CONFIG_MAP, SECRET
from opfit.cluster.errors import ApiError
from opfit.controller.cache import Key
from opfit.controller.informer import Name, Watch
from opfit.controller.names import COPIED_FROM, FIELD_MANAGER
from opfit.controller.reconciling.manager import Components, Manager
from opfit.controller.reconciling.plan import Problem
from opfit.controller.reconciling.pod_watch import PodWatch
from opfit.controller.reconciling.records import save_config_map
from opfit.controller.telemetry import log, log_errors
from opfit.data.paths import lookup
from opfit.objects.builders import new_object
from opfit.objects.resource import Body
from opfit.results.codes import Code

_LEDGER = "opfit-copied-secrets"
# No other type of Secret is copied, whatever a Profile names.
_TYPES = ("kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg")
_SHORTEST_ROUND = 10
_SECONDS_PER_COPY = 0.2


class PullSecrets:
    """Copies each secret where it is needed, and removes a copy once no Profile names it and no pod uses it."""

    def __init__(self, manager: Manager, pods: PodWatch, on_change: Callable[[], None]) -> None:
        self._manager, self._client, self._pods, self._on_change = manager, manager.client, pods, on_change
        self._home = manager.scope.own_namespace
        self._sources: dict[str, Body] = {}
        ledger = lookup(self._client.get(CONFIG_MAP, _LEDGER, self._home), "data", "copies")
        self._copies: set[Name] = {(namespace, name) for namespace, name in json.loads(ledger or "[]")}
        self._seen: dict[Name, Body | None] = {}
        self._round_ends = 0.0
        self.problems: dict[Name, Problem] = {}
        self._watch = Watch(self._client, SECRET, self._see, self._home)

    def close(self) -> None:
        self._watch.stop()

    def sync(self, components: Components, pending: Container[str]) -> None:
        """Brings the copies up to date. In the `pending` namespaces, some components may be unknown yet."""
        if not self._watch.synced.is_set():
            return
        wanted = {name: self._sources.get(name[1]) for name in self._named(components)}
        if time.monotonic() > self._round_ends:
            self._seen, self._round_ends = {}, time.monotonic() + max(_SHORTEST_ROUND, len(wanted) * _SECONDS_PER_COPY)
        self._save_ledger(self._copies | {name for name, source in wanted.items() if source})
        self.problems = {name: problem for name, problem in self.problems.items() if name in wanted}
        for name, source in wanted.items():
            if (name not in self._seen or self._seen[name] != source) and self._manager.election.is_leader:
                self._manager.heartbeat.beat()
                self.problems.pop(name, None)
                try:
                    self._copy(name, source)
                except ApiError as refusal:
                    self._report(name, Code.WRITE_REFUSED, refusal.about(f"Secret/{name[1]}"), is_failure=True)
                self._seen[name] = source
        invalid = {namespace for namespace, layers in self._manager.scope.covered().items() if layers.problem}
        unwanted = {name for name in self._copies - wanted.keys() if name[0] not in invalid and name[0] not in pending}
        removed = set()
        for name in unwanted:
            if self._pods.is_used(Key(SECRET, *name)):
                continue
            self._manager.heartbeat.beat()
            with log_errors("pull secrets"):
                self._remove(name)
                removed.add(name)
        self._save_ledger(self._copies - removed)

    def _see(self, name: Name, body: Body | None) -> None:
        if body and body.get("type") in _TYPES:
            self._sources[name[1]] = {"type": body["type"], "data": body.get("data")}
        else:
            self._sources.pop(name[1], None)
        self._on_change()

    def _named(self, components: Components) -> Iterator[Name]:
        """The secrets that each namespace needs. An entry hands its credentials only to one where it matches."""
        for namespace, layers in self._manager.scope.covered().items():
            if layers.profile.sets("imagePullSecrets"):
                for section in layers.sections_for(components(namespace) if layers.profile.entries else (), namespace):
                    yield from ((namespace, each["name"]) for each in section.get("imagePullSecrets") or ())

    def _copy(self, name: Name, source: Body | None) -> None:
        """Makes or updates one copy. It outlives its source, since pods still need it."""
        live = self._client.get(SECRET, name[1], name[0])
        if source is None:
            if live is None:
                message = f"there is no pull secret {name[1]} here, nor one to copy in {self._home}"
                self._report(name, Code.PULL_SECRET_MISSING, message)
        elif live and not self._is_ours(live):
            message = f"a Secret {name[1]} that opfit did not make is here, and is left alone"
            self._report(name, Code.PULL_SECRET_FOREIGN, message)
        elif live and live.get("type") == source["type"]:
            if live.get("data") != source["data"]:
                self._client.replace(SECRET, live | source, manager=FIELD_MANAGER)
                log("updated a pull secret", object=f"Secret/{name[1]}", namespace=name[0])
        else:
            self._remove(name)
            copy = new_object("v1", "Secret", name[1], name[0], metadata={"labels": {COPIED_FROM: self._home}})
            self._client.create(SECRET, copy | source, manager=FIELD_MANAGER)
            log("copied a pull secret", object=f"Secret/{name[1]}", namespace=name[0])

    def _remove(self, name: Name) -> None:
        live = self._client.get(SECRET, name[1], name[0], metadata_only=True)
        if live and self._is_ours(live):
            self._client.delete(SECRET, name[1], name[0], resource_version=live["metadata"]["resourceVersion"])

    def _is_ours(self, secret: Body) -> bool:
        return bool(lookup(secret, "metadata", "labels", COPIED_FROM) == self._home)

    def _save_ledger(self, copies: set[Name]) -> None:
        if copies != self._copies:
            save_config_map(self._client, self._home, _LEDGER, {"copies": json.dumps(sorted(copies))}, {})
            self._seen = {name: source for name, source in self._seen.items() if name in copies or not source}
            self._copies = copies

    def _report(self, name: Name, code: Code, message: str, *, is_failure: bool = False) -> None:
        self.problems[name] = Problem(name[0], f"Secret/{name[1]}", code, message, is_failure)
