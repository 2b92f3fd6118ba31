"""Electing the one replica that writes, with a Lease."""

import socket
import threading
import time
import uuid
from typing import Any

from opfit.cluster.client import Client
from opfit.cluster.discovery import LEASE
from opfit.cluster.errors import ApiError
from opfit.controller.names import FIELD_MANAGER, NAME
from opfit.controller.telemetry import in_background, log, log_errors, now_text
from opfit.objects.builders import new_object
from opfit.objects.resource import Body

_LEASE_SECONDS = 15
# A leader that could not renew stops writing well before anyone else may start.
_TRUSTED_SECONDS = 10
_RETRY_SECONDS = 2


class Election:
    """Takes and renews the Lease. `term` goes up each time that this replica becomes the leader."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._renewed = self._seen_at = float("-inf")
        self._seen: Any = None
        self._resigned, self._writing = threading.Event(), threading.Lock()
        self.term = 0
        in_background("election", self._run)

    @property
    def is_leader(self) -> bool:
        return not self._resigned.is_set() and time.monotonic() - self._renewed < _TRUSTED_SECONDS

    def resign(self) -> None:
        """Gives up the lease, so that another replica need not wait for it to expire."""
        self._resigned.set()
        with self._writing, log_errors("election"):
            lease = self._client.get(LEASE, NAME, self._namespace)
            if lease and lease["spec"].get("holderIdentity") == self._identity:
                self._write(lease, lease["spec"] | {"holderIdentity": ""})

    def _run(self) -> None:
        was_leader = False
        while not self._resigned.is_set():
            with self._writing, log_errors("election"):
                self._try()
            if self.is_leader != was_leader:
                was_leader = self.is_leader
                log("became the leader" if was_leader else "is no longer the leader", identity=self._identity)
            self._resigned.wait(_RETRY_SECONDS)

    def _try(self) -> None:
        started, lease = time.monotonic(), self._client.get(LEASE, NAME, self._namespace)
        spec = (lease or {}).get("spec") or {}
        # Expiry is timed from when we saw the last renewal, so clocks need not agree.
        if spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        is_ours = spec.get("holderIdentity") == self._identity
        if not is_ours:
            self._renewed = float("-inf")
            is_expired = time.monotonic() - self._seen_at >= spec.get("leaseDurationSeconds", _LEASE_SECONDS)
            if spec.get("holderIdentity") and not is_expired:
                return
        now = now_text("microseconds")
        taken = {
            "holderIdentity": self._identity,
            "acquireTime": now,
            "leaseTransitions": spec.get("leaseTransitions", -1) + 1,
        }
        spec = spec | ({} if is_ours else taken) | {"renewTime": now, "leaseDurationSeconds": _LEASE_SECONDS}
        try:
            self._write(lease, spec)
        except ApiError as refusal:
            if refusal.code != 409:
                raise
        else:
            if not self.is_leader:
                self.term += 1
            self._renewed = started

    def _write(self, lease: Body | None, spec: Body) -> None:
        write = self._client.replace if lease else self._client.create
        body = lease or new_object(LEASE.api_version, LEASE.name, NAME, self._namespace)
        write(LEASE, body | {"spec": spec}, manager=FIELD_MANAGER)
