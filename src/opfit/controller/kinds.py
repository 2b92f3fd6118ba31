"""Which custom kinds are fitted: those that the controller may watch and patch, as their CRDs come and go."""

import threading
from typing import Any

from opfit.cluster.client import Client
from opfit.cluster.discovery import CRD, Kind
from opfit.cluster.olm import CSV, SUBSCRIPTION
from opfit.cluster.readiness import has_condition
from opfit.controller.cache import Cache
from opfit.controller.informer import Name, Watch
from opfit.controller.names import DEPLOYMENT_CONFIG, PROFILE
from opfit.controller.permissions import FIT_VERBS
from opfit.controller.telemetry import log, repeat
from opfit.data.paths import lookup
from opfit.objects.resource import Body, Resource
from opfit.recipes.library import Recipes

_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews", False)
_REVIEW_SECONDS = 60
_FIRST_LIST_SECONDS = 15


class CustomKinds:
    """Starts and stops the watches of custom kinds. `schemas` are the CRDs of those that have no recipe."""

    def __init__(self, client: Client, cache: Cache, recipes: Recipes, own_namespace: str) -> None:
        self._client, self._cache, self._recipes, self._namespace = client, cache, recipes, own_namespace
        self._present: dict[str, Any] = {}
        self._read: dict[str, Any] = {}
        self._watches: dict[str, Watch] = {}
        self._changed, self.synced = threading.Event(), threading.Event()
        self.schemas: dict[str, Resource] = {}
        self._crds = Watch(client, CRD, self._see, metadata_only=True)
        repeat("kinds", self._step, self._changed, seconds=_REVIEW_SECONDS, retry=2)

    def _see(self, name: Name, body: Body | None) -> None:
        if body is None:
            self._present.pop(name[1], None)
        else:
            self._present[name[1]] = body["metadata"]["resourceVersion"]
        self._changed.set()

    def _step(self) -> None:
        self._crds.synced.wait()
        self._update()
        if not self.synced.is_set():
            # A kind that cannot be listed, because its conversion webhook is down, must not block the rest.
            for watch in self._watches.values():
                watch.synced.wait(_FIRST_LIST_SECONDS)
        self.synced.set()

    def _update(self) -> None:
        review = self._client.create(_REVIEW, {"spec": {"namespace": self._namespace}})
        rules = [rule for rule in lookup(review, "status", "resourceRules") or () if not rule.get("resourceNames")]
        wanted = {name: version for name, version in dict(self._present).items() if _may_fit(rules, name)}
        for name in self._read.keys() - wanted.keys():
            self._read.pop(name)
            self._follow(name, None)
        for name, version in wanted.items():
            if self._read.get(name) != version:
                self._follow(name, self._kind_of(name))
                self._read[name] = version
        self._client.discovery.forget()
        # DeploymentConfigs have no CRD. A watch of them outlasts an outage of their API server.
        kind = self._client.discovery.kinds_if_reachable(DEPLOYMENT_CONFIG.api_version).get(DEPLOYMENT_CONFIG.name)
        if not _may_fit(rules, f"{DEPLOYMENT_CONFIG.plural}.{DEPLOYMENT_CONFIG.group}"):
            self._follow(DEPLOYMENT_CONFIG.name, None)
        elif kind:
            self._follow(DEPLOYMENT_CONFIG.name, kind)

    def _kind_of(self, name: str) -> Kind | None:
        crd = self._client.get(CRD, name)
        self.schemas.pop(name, None)
        if crd is None or not has_condition(crd, "Established"):
            return None
        spec = crd["spec"]
        served = [each for each in spec["versions"] if each["served"]]
        if not served or spec["scope"] != "Namespaced" or spec["group"] in (PROFILE.group, DEPLOYMENT_CONFIG.group):
            return None
        version = max(served, key=lambda each: each["storage"])
        kind = Kind(f"{spec['group']}/{version['name']}", spec["names"]["kind"], spec["names"]["plural"], True)
        if kind.group == CSV.group:
            return kind if kind in (CSV, SUBSCRIPTION) else None
        if (kind.group, kind.name) in self._recipes.kinds:
            return kind
        slim = _without_descriptions(version)
        if not any(word in str(slim).lower() for word in ("tolerations", "affinity", "nodeselector", "image")):
            return None
        self.schemas[name] = Resource(crd | {"metadata": {"name": name}, "spec": spec | {"versions": [slim]}})
        return kind

    def _follow(self, name: str, kind: Kind | None) -> None:
        watch = self._watches.get(name)
        if watch and watch.kind != kind:
            self._watches.pop(name).stop()
            self._cache.drop_kind(watch.kind)
        if kind and name not in self._watches:
            log("watching", kind=kind.name, apiVersion=kind.api_version)
            labels = "!olm.copiedFrom" if kind == CSV else ""
            self._watches[name] = Watch(self._client, kind, self._cache.handler(kind), labels=labels)


def _may_fit(rules: list[Body], crd_name: str) -> bool:
    plural, _, group = crd_name.partition(".")
    own = [rule for rule in rules if _allows(rule, "apiGroups", group) and _allows(rule, "resources", plural)]
    return all(any(_allows(rule, "verbs", verb) for rule in own) for verb in FIT_VERBS)


def _allows(rule: Body, field: str, value: str) -> bool:
    return not {value, "*"}.isdisjoint(rule.get(field) or ())


def _without_descriptions(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_descriptions(item)
        for key, item in schema.items()
        if not (key == "description" and isinstance(item, str))
    }
