"""Whether the ConfigMap or Secret of a `caBundle` is in a namespace. A pod that mounts a missing one never starts."""

import threading
from collections.abc import Iterator

from opfit.cluster.client import Client
from opfit.cluster.discovery import CONFIG_MAP, SECRET
from opfit.controller.cache import Cache, Key
from opfit.controller.scope import CaSource, ProfileScope
from opfit.controller.telemetry import repeat
from opfit.data.paths import lookup

_LOOK_SECONDS = 1
# The controller may not watch Secrets, so it reads each again after this many looks.
_LOOKS_PER_ROUND = 15


class CaSources:
    """Tells the scope which sources exist. Every replica has one, since admission needs the answer too."""

    def __init__(self, client: Client, scope: ProfileScope, cache: Cache, after: list[threading.Event]) -> None:
        self._client, self._scope, self._cache, self._after = client, scope, cache, after
        # The version at which each source was last read. That of a Secret is the round.
        self._read_at: dict[tuple[str, CaSource], str] = {}
        self._looks = 0
        self._lock, self.synced = threading.Lock(), threading.Event()
        repeat("CA bundles", self._look, threading.Event(), seconds=_LOOK_SECONDS)

    def _look(self) -> None:
        for event in self._after:
            event.wait()
        self._looks += 1
        self.refresh()
        self.synced.set()

    def refresh(self) -> None:
        """Reads the sources that are new, or may have changed."""
        with self._lock:
            versions = dict(self._versions())
            for (namespace, source), version in versions.items():
                if self._read_at.get((namespace, source)) != version:
                    body = self._client.get(SECRET if source.is_secret else CONFIG_MAP, source.name, namespace)
                    has_key = any(lookup(body, field, source.key) is not None for field in ("data", "binaryData"))
                    self._scope.see_ca_source(namespace, source, is_present=has_key)
                    self._read_at[namespace, source] = version
            self._read_at = versions

    def _versions(self) -> Iterator[tuple[tuple[str, CaSource], str]]:
        for namespace, layers in self._scope.covered().items():
            for source in layers.ca_sources:
                if source.is_secret:
                    yield (namespace, source), str(self._looks // _LOOKS_PER_ROUND)
                else:
                    cached = self._cache.get(Key(CONFIG_MAP, namespace, source.name))
                    yield (namespace, source), cached.version if cached else ""
