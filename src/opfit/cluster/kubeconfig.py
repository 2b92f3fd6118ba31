"""Turning a kubeconfig's context into what a connection needs: TLS settings, a proxy and credentials."""

import base64
import math
import os
import shutil
import ssl
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, quote

from opfit.cluster.credential_plugin import run_plugin
from opfit.cluster.kubeconfig_files import ChosenContext, KubeconfigUser, choose_context, unusable
from opfit.system.files import read_file, scratch_directory
from opfit.system.proxies import environment_proxy, parse_proxy
from opfit.system.tls import client_context


@dataclass(frozen=True)
class Access:
    """All that a connection to one API server needs."""

    server: str
    namespace: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: SplitResult | None
    # Gives the current value of the Authorization header.
    authorization: Callable[[], str | None]
    # The headers of impersonation.
    headers: tuple[tuple[str, str], ...] = ()
    # When a plugin's credentials end, in seconds since the epoch.
    expires_at: float = math.inf


def load_access(kubeconfig: str | None = None, context: str | None = None) -> Access:
    """Reads the kubeconfig, and runs its credential plugin if it has one."""
    chosen = choose_context(kubeconfig, context)
    if chosen.user.auth_provider:
        _refresh_oidc_token(chosen)
        chosen = choose_context(kubeconfig, context)
    try:
        return _access(chosen)
    except ssl.SSLError:
        raise unusable(chosen.files, "a certificate or key in it cannot be read") from None
    except OSError as error:
        raise unusable(chosen.files, f"{error.filename}: {error.strerror}") from None


def _access(chosen: ChosenContext) -> Access:
    cluster, user = chosen.cluster, chosen.user
    authority = _data_or_file(cluster.certificate_authority_data, cluster.certificate_authority)
    certificate = _data_or_file(user.client_certificate_data, user.client_certificate)
    key = _data_or_file(user.client_key_data, user.client_key)
    token, expires_at = None, math.inf
    if user.exec and not (certificate or _authorization(user)):
        credential = run_plugin(user.exec, cluster, authority)
        certificate = (credential.client_certificate_data or "").encode()
        key = (credential.client_key_data or "").encode()
        token = credential.token
        if credential.expiration_timestamp:
            expires_at = credential.expiration_timestamp.timestamp()
    return Access(
        server=cluster.server,
        namespace=chosen.namespace,
        tls=_tls(authority, certificate, key, verify=not cluster.insecure_skip_tls_verify),
        tls_server_name=cluster.tls_server_name or None,
        # NO_PROXY does not apply to the kubeconfig's own proxy.
        proxy=parse_proxy(cluster.proxy_url, "proxy-url") if cluster.proxy_url else environment_proxy(cluster.server),
        authorization=lambda: f"Bearer {token}" if token else _authorization(user),
        headers=_impersonation(user),
        expires_at=expires_at,
    )


def _data_or_file(data: bytes, path: str) -> bytes:
    return Path(path).read_bytes() if path and not data else data


def _tls(authority: bytes, certificate: bytes, key: bytes, *, verify: bool) -> ssl.SSLContext:
    # Python reads keys only from files. Only this user can open the directory.
    with scratch_directory() as scratch:
        Path(scratch, "ca.pem").write_bytes(authority)
        tls = client_context(f"{scratch}/ca.pem" if authority else None, verify=verify)
        if certificate:
            Path(scratch, "client.pem").write_bytes(certificate + b"\n" + key)
            tls.load_cert_chain(Path(scratch, "client.pem"))
    return tls


def _authorization(user: KubeconfigUser) -> str | None:
    """The Authorization header for what the kubeconfig itself holds. A token's file is read anew, since it rotates."""
    if user.token_file and (not user.token or os.path.exists(user.token_file)):
        return f"Bearer {read_file(user.token_file).strip()}"
    provided = user.auth_provider and (user.auth_provider.config or {}).get("id-token")
    if token := user.token or provided:
        return f"Bearer {token}"
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return None


def _refresh_oidc_token(chosen: ChosenContext) -> None:
    """Lets kubectl renew the token of an `oidc` auth provider, which it does on any request and saves in the file."""
    if kubectl := shutil.which("kubectl"):
        command = [kubectl, f"--context={chosen.name}", "--request-timeout=30s", "get", "--raw=/version"]
        environment = os.environ | {"KUBECONFIG": chosen.files}
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)


def _impersonation(user: KubeconfigUser) -> tuple[tuple[str, str], ...]:
    extras = user.as_user_extra or {}
    headers = [
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups or ()),
        *((f"Impersonate-Extra-{quote(key, safe='')}", value) for key, values in extras.items() for value in values),
    ]
    return tuple((name, value) for name, value in headers if value)
