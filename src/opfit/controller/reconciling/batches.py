"""Which objects are fitted together. A port's move crosses objects; all else is fitted in small batches."""

import re
from collections.abc import Iterator

from opfit.cluster.discovery import CONFIG_MAP, SERVICE, SERVICE_ACCOUNT
from opfit.cluster.olm import CSV, SUBSCRIPTION
from opfit.controller.cache import Cached, Key, as_cached
from opfit.controller.reconciling.manager import Manager
from opfit.controller.reconciling.records import Records
from opfit.controller.scope import Layers
from opfit.fitting.components import workloads_of
from opfit.fitting.operators import is_known_operator
from opfit.objects.resource import Resource

_BATCH_SIZE = 100


class Batches:
    def __init__(self, surroundings: Manager, records: Records) -> None:
        self._around, self._records = surroundings, records
        self._operators: set[Key] = set()
        self._config_maps: dict[str, dict[Key, Cached]] = {}

    def operators(self) -> dict[Key, Cached]:
        """The workloads that recipes know, from which custom resources learn their operator's version."""
        return {key: cached for key in self._operators if (cached := self._around.cache.get(key))}

    def note(self, key: Key) -> bool:
        """Whether the object is, or was, such an operator."""
        cached, was = self._around.cache.get(key), key in self._operators
        is_workload = cached is not None and b'"containers":' in cached.text and not cached.is_owned
        is_known = (
            cached
            and is_workload
            and any(is_known_operator(each, self._around.recipes) for each in workloads_of(Resource(cached.body)))
        )
        (self._operators.add if is_known else self._operators.discard)(key)
        return was or bool(is_known)

    def of(self, namespace: str, keys: set[Key] | None, layers: Layers) -> Iterator[dict[Key, Cached]]:
        everything = self._around.cache.within(namespace)
        together = layers.profile.sets("ports")
        if keys is not None:
            # Some ConfigMaps change every few seconds, and concern no workload.
            used = self._used_config_maps(everything, {key for key in keys if key.kind == CONFIG_MAP})
            keys = {key for key in keys if key in used or self._matters(key, everything.get(key))}
            if not keys:
                return
        if keys is None or together or any(key.kind in (SERVICE_ACCOUNT, CSV) for key in keys):
            keys = set(everything)
        own = {
            key: each
            for key, each in everything.items()
            if key in keys and not each.is_owned and key.kind != SERVICE_ACCOUNT
        }
        recorded = {key for key, cached in own.items() if self._records.may_have(key, cached)}
        used = (
            self._used_config_maps(everything, keys)
            if layers.names and (together or layers.profile.images.moves_images)
            else set()
        )
        chosen = {
            key: cached
            for key, cached in own.items()
            if key.kind != CONFIG_MAP and (key in recorded or (layers.names and (together or key.kind != SERVICE)))
        }
        chosen |= self._fetched(namespace, {key: everything[key] for key in used | recorded if key.kind == CONFIG_MAP})
        # A Subscription is merged with its ClusterServiceVersion as upstream wrote it, so the two are kept apart.
        subscriptions = {key: chosen.pop(key) for key in list(chosen) if key.kind == SUBSCRIPTION}
        custom = {
            key: chosen.pop(key)
            for key in list(chosen)
            if b'"containers":' not in chosen[key].text and "." in key.kind.group
        }
        for group in (chosen, subscriptions | custom):
            ordered, size = (
                sorted(group.items(), key=lambda item: item[0].name),
                len(group) if together else _BATCH_SIZE,
            )
            yield from (dict(ordered[start : start + size]) for start in range(0, len(ordered), size or 1))

    def _matters(self, key: Key, cached: Cached | None) -> bool:
        if cached is None or key.kind == SERVICE_ACCOUNT:
            return True
        return not cached.is_owned and (key.kind != CONFIG_MAP or self._records.may_have(key, cached))

    def _used_config_maps(self, everything: dict[Key, Cached], keys: set[Key]) -> set[Key]:
        """Those whose name stands in a workload, of the changed ones or for a changed workload."""
        maps = {
            key.name.encode(): key for key, each in everything.items() if key.kind == CONFIG_MAP and not each.is_owned
        }
        maps.pop(b"kube-root-ca.crt", None)
        asks_all = any(key in keys for key in maps.values())
        users = [
            (key, each) for key, each in everything.items() if maps and (asks_all or key in keys) and not each.is_owned
        ]
        return {
            maps[name]
            for key, each in users
            if b'"containers":' in each.text
            for name in set(re.findall(rb"[-a-z0-9.]+", each.text.partition(b'"containers":')[2])) & maps.keys()
            if key in keys or maps[name] in keys
        }

    def _fetched(self, namespace: str, wanted: dict[Key, Cached]) -> dict[Key, Cached]:
        """Only ConfigMaps' metadata is cached, since most are of no concern and some are large."""
        known = self._config_maps.setdefault(namespace, {})
        for key, metadata in wanted.items():
            if key not in known or known[key].version != metadata.version:
                body = self._around.client.get(CONFIG_MAP, key.name, namespace)
                known.pop(key, None)
                known |= {key: as_cached(body)} if body and not body.get("immutable") else {}
        for key in [key for key in known if self._around.cache.get(key) is None]:
            del known[key]
        return {key: known[key] for key in wanted if key in known}
