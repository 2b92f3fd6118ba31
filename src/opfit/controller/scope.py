"""The cluster's Profiles, and which of them apply in each namespace."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from opfit.controller.informer import Name
from opfit.data.paths import lookup
from opfit.objects.resource import Body
from opfit.objects.selectors import selects
from opfit.profile.load import profile_from_objects
from opfit.profile.model import Mirror
from opfit.profile.profile import Profile
from opfit.system.errors import InputError

MOST_MIRRORS = 50


@dataclass(frozen=True, eq=False)
class Layers:
    """The Profiles of a namespace, layered in the order of their names."""

    names: tuple[str, ...]
    profile: Profile
    # Why the Profiles are invalid. What they fitted earlier is then left as it is.
    problem: str = ""
    # The mirrors that were once in use here, the latest last.
    former_mirrors: tuple[Mirror, ...] = ()


class Scope:
    """`on_change` is called whenever the settings of any namespace may have changed."""

    def __init__(self, own_namespace: str) -> None:
        self.own_namespace = own_namespace
        self.profiles: dict[str, Body] = {}
        self.namespaces: dict[str, dict[str, str]] = {}
        # The pod owners that admission leaves alone, as `NAMESPACE/UID`.
        self.paused_owners: frozenset[str] = frozenset()
        self.on_change: Callable[[], None] = lambda: None
        self._lock = threading.RLock()
        self._by_namespace: dict[str, Layers] = {}
        self._shared: dict[tuple[tuple[str, ...], tuple[Mirror, ...]], Layers] = {}
        self._used_mirrors: dict[str, tuple[Mirror, ...]] = {}

    def see_profile(self, name: Name, body: Body | None) -> None:
        with self._lock:
            has_changed = _identity(self.profiles.get(name[1])) != _identity(body)
            if has_changed:
                for namespace in self.namespaces:
                    self._remember_mirrors(namespace)
                self._by_namespace, self._shared = {}, {}
            self.profiles = {key: each for key, each in (self.profiles | {name[1]: body}).items() if each}
            backoffs = (each for profile in self.profiles.values() for each in status_items(profile, "backoffs"))
            self.paused_owners = frozenset(str(each["podsOf"]) for each in backoffs if "podsOf" in each)
        if has_changed:
            self.on_change()

    def see_namespace(self, name: Name, body: Body | None) -> None:
        namespace = name[1]
        with self._lock:
            if body is None or "deletionTimestamp" in body["metadata"]:
                self.namespaces.pop(namespace, None)
                self._used_mirrors.pop(namespace, None)
            elif self.namespaces.get(namespace) != (labels := body["metadata"].get("labels") or {}):
                self._remember_mirrors(namespace)
                self.namespaces[namespace] = labels
            else:
                return
            self._by_namespace.pop(namespace, None)
        self.on_change()

    def layers(self, namespace: str) -> Layers:
        if found := self._by_namespace.get(namespace):
            return found
        with self._lock:
            names = tuple(sorted(name for name, body in self.profiles.items() if self._applies(body, namespace)))
            recorded = (mirror for name in names for mirror in recorded_mirrors(self.profiles[name]))
            used = tuple(dict.fromkeys((*recorded, *self._used_mirrors.get(namespace, ()))))[-MOST_MIRRORS:]
            if (names, used) not in self._shared:
                self._shared[names, used] = self._layered(names, used)
            if namespace in self.namespaces:
                self._by_namespace[namespace] = self._shared[names, used]
            return self._shared[names, used]

    def covered(self) -> dict[str, Layers]:
        """The namespaces in which any Profile applies."""
        with self._lock:
            return {name: layers for name in self.namespaces if (layers := self.layers(name)).names}

    def _remember_mirrors(self, namespace: str) -> None:
        """This outlasts a Profile that no longer applies, and serves until the Profile's status has the mirrors."""
        layers = self.layers(namespace)
        if used := (*layers.former_mirrors, *layers.profile.images.mirrors):
            self._used_mirrors[namespace] = used

    def _applies(self, profile: Body, namespace: str) -> bool:
        """A selector never takes kube-system, which has to be named."""
        if namespace == self.own_namespace:
            return False
        if namespace in (lookup(profile, "spec", "namespaces") or ()):
            return True
        is_selectable = namespace != "kube-system" and namespace in self.namespaces
        return is_selectable and selects(lookup(profile, "spec", "namespaceSelector"), self.namespaces[namespace])

    def _layered(self, names: tuple[str, ...], used: tuple[Mirror, ...]) -> Layers:
        try:
            # Nothing moves between namespaces in a running cluster. The Profile's status says so.
            profile = profile_from_objects(self.profiles[name] for name in names).then({"moveNamespaces": None})
        except InputError as error:
            return Layers(names, Profile(), str(error), used)
        return Layers(names, profile, "", tuple(each for each in used if each not in profile.images.mirrors))


def status_items(profile: Body, field: str) -> list[Body]:
    """The items of a list in a Profile's status, which the API server does not validate."""
    items = lookup(profile, "status", field)
    return [each for each in items if isinstance(each, dict)] if isinstance(items, list) else []


def recorded_mirrors(profile: Body) -> Iterator[Mirror]:
    for each in status_items(profile, "usedMirrors"):
        with suppress(msgspec.ValidationError):
            yield msgspec.convert(each, Mirror)


def _identity(profile: Body | None) -> Any:
    return profile and (profile["metadata"].get("uid"), profile.get("spec"))
