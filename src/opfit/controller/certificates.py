"""Keeping the serving certificate current, and the API server trusting it. Any replica may do each step."""

import base64
import datetime
import re
import ssl
import tempfile
import threading
import time

from opfit.cluster.client import Client
from opfit.cluster.discovery import SECRET
from opfit.cluster.errors import ApiError
from opfit.controller.informer import Watch
from opfit.controller.issuing import Pems, expiry, renewed
from opfit.controller.names import CERTIFICATE_SECRET, FIELD_MANAGER, NAME, WEBHOOK_KINDS
from opfit.controller.telemetry import CERTIFICATE_EXPIRY, CERTIFICATE_LOADS, log, repeat
from opfit.objects.builders import new_object

_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----\n", re.DOTALL)
# Time for the API server to hear of a new authority, before a certificate from it is served.
_TRUST_SECONDS = 2


class Certificates:
    """Renews the serving certificate. As a context's `sni_callback`, `for_connection` serves the newest one."""

    def __init__(self, client: Client, namespace: str, lifetime: datetime.timedelta) -> None:
        self._client, self._namespace, self._lifetime = client, namespace, lifetime
        self._served: Pems = {}
        self._context: ssl.SSLContext | None = None
        self._changed, self.loaded = threading.Event(), threading.Event()
        for kind, name in ((SECRET, CERTIFICATE_SECRET), *((kind, NAME) for kind in WEBHOOK_KINDS)):
            only = {"fields": f"metadata.name={name}", "metadata_only": True}
            Watch(client, kind, lambda *_: self._changed.set(), namespace, **only)
        repeat("certificates", self._keep, self._changed, seconds=min(lifetime.total_seconds() / 10, 600))

    def for_connection(self, connection: ssl.SSLObject, *_: object) -> None:
        if self._context:
            connection.context = self._context

    def _keep(self) -> None:
        try:
            data = self._stored()
            self._trust(data["ca.crt"])
        except ApiError as refusal:
            # Another replica was quicker.
            if refusal.code != 409:
                raise
            self._changed.set()
            return
        if data != self._served:
            if self._served and self._served["ca.crt"] != data["ca.crt"]:
                time.sleep(_TRUST_SECONDS)
            self._load(data)

    def _stored(self) -> Pems:
        secret = self._client.get(SECRET, CERTIFICATE_SECRET, self._namespace)
        found = {key: base64.b64decode(value) for key, value in ((secret or {}).get("data") or {}).items()}
        data = renewed(found, f"{NAME}.{self._namespace}.svc", self._lifetime)
        encoded = {"data": {key: base64.b64encode(value).decode() for key, value in data.items()}}
        if secret is None:
            new = new_object("v1", "Secret", CERTIFICATE_SECRET, self._namespace, type="kubernetes.io/tls")
            self._client.create(SECRET, new | encoded, manager=FIELD_MANAGER)
        elif data is not found:
            self._client.replace(SECRET, secret | encoded, manager=FIELD_MANAGER)
        return data

    def _trust(self, authority: bytes) -> None:
        """Adds the authority to the webhooks' caBundle. Earlier ones stay, since other replicas may still use them."""
        for kind in WEBHOOK_KINDS:
            configuration = self._client.get(kind, NAME) or {}
            patch = []
            for index, webhook in enumerate(configuration.get("webhooks") or ()):
                bundle = _PEM.findall(base64.b64decode(webhook["clientConfig"].get("caBundle", "")))
                if authority not in bundle:
                    value = base64.b64encode(b"".join([authority, *bundle[:2]])).decode()
                    patch.append({"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": value})
            if patch:
                version = configuration["metadata"]["resourceVersion"]
                patch.insert(0, {"op": "replace", "path": "/metadata/resourceVersion", "value": version})
                self._client.patch(kind, NAME, "", patch, style="json", manager=FIELD_MANAGER)

    def _load(self, data: Pems) -> None:
        """Loads the certificate into a new context, so that a bad pair cannot break the one in use."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile() as pair:
            pair.write(data["tls.crt"] + data["tls.key"])
            pair.flush()
            context.load_cert_chain(pair.name)
        self._context, self._served = context, data
        self.loaded.set()
        CERTIFICATE_LOADS.inc()
        CERTIFICATE_EXPIRY.set(expiry(data["tls.crt"]))
        log("loaded a serving certificate")
