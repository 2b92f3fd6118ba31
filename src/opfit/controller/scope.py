"""The Profiles of the cluster, and which of them apply in each namespace."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opfit.controller.informer import Name
from opfit.data.paths import lookup
from opfit.objects.resource import Body
from opfit.objects.selectors import selects
from opfit.profile.load import profile_from_objects
from opfit.profile.profile import Profile
from opfit.system.errors import InputError


@dataclass(frozen=True, eq=False)
class Layers:
    """Profiles in the order of their names. With a `problem`, what they fitted is left as it is."""

    names: tuple[str, ...]
    profile: Profile
    problem: str = ""


class Scope:
    """`on_change` gets the namespace whose settings may have changed, or None for all."""

    def __init__(self, own_namespace: str) -> None:
        self.own_namespace = own_namespace
        self.profiles: dict[str, Body] = {}
        self.namespaces: dict[str, dict[str, str]] = {}
        self.paused_owners: frozenset[str] = frozenset()
        self.on_change: Callable[[str | None], None] = lambda namespace: None
        self._lock = threading.RLock()
        self._by_namespace: dict[str, Layers] = {}
        self._by_names: dict[tuple[str, ...], Layers] = {}

    def see_profile(self, name: Name, body: Body | None) -> None:
        with self._lock:
            is_new = _meaning(self.profiles.get(name[1])) != _meaning(body)
            self.profiles = {key: each for key, each in (self.profiles | {name[1]: body}).items() if each}
            pauses = (
                each for profile in self.profiles.values() for each in lookup(profile, "status", "backoffs") or ()
            )
            self.paused_owners = frozenset(each["podsOf"] for each in pauses if "podsOf" in each)
            if is_new:
                self._by_namespace, self._by_names = {}, {}
        if is_new:
            self.on_change(None)

    def see_namespace(self, name: Name, body: Body | None) -> None:
        is_there = body is not None and "deletionTimestamp" not in body["metadata"]
        labels = (lookup(body, "metadata", "labels") or {}) if is_there else None
        with self._lock:
            if self.namespaces.get(name[1]) == labels:
                return
            self.namespaces.pop(name[1], None)
            self.namespaces |= {} if labels is None else {name[1]: labels}
            self._by_namespace.pop(name[1], None)
        self.on_change(name[1])

    def layers(self, namespace: str) -> Layers:
        if found := self._by_namespace.get(namespace):
            return found
        with self._lock:
            names = tuple(
                sorted(name for name, body in self.profiles.items() if self._applies(body.get("spec"), namespace))
            )
            if names not in self._by_names:
                self._by_names[names] = self._layered(names)
            if namespace in self.namespaces:
                self._by_namespace[namespace] = self._by_names[names]
            return self._by_names[names]

    def covered(self) -> dict[str, Layers]:
        """The namespaces in which any Profile applies."""
        with self._lock:
            return {name: layers for name in self.namespaces if (layers := self.layers(name)).names}

    def _applies(self, spec: Any, namespace: str) -> bool:
        """A selector never takes kube-system, which has to be named."""
        if namespace == self.own_namespace:
            return False
        is_selectable = namespace != "kube-system" and namespace in self.namespaces
        return namespace in (lookup(spec, "namespaces") or ()) or (
            is_selectable and selects(lookup(spec, "namespaceSelector"), self.namespaces[namespace])
        )

    def _layered(self, names: tuple[str, ...]) -> Layers:
        try:
            return Layers(names, profile_from_objects(self.profiles[name] for name in names))
        except InputError as error:
            return Layers(names, Profile(), str(error))


def _meaning(body: Body | None) -> Any:
    return body and (body["metadata"].get("uid"), body.get("spec"))
