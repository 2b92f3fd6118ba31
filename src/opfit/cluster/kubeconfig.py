"""Which cluster, as whom, and in which namespace: chosen as kubectl chooses, and loaded by the official client."""

import base64
import math
import os
import ssl
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from opfit.cluster.credential_plugin import Credential, run_plugin
from opfit.data.paths import lookup
from opfit.results.findings import listing
from opfit.system.errors import InputError
from opfit.system.files import read_file
from opfit.system.proxies import environment_proxy, parse_proxy
from opfit.system.tls import client_context

_POD_NAMESPACE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
_MALFORMED = (ConfigException, yaml.YAMLError, OSError, ValueError, TypeError, KeyError, AttributeError)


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


class _Loader(KubeConfigLoader):
    def _load_from_exec_plugin(self) -> None:
        """opfit runs the plugin itself."""


def load_access(kubeconfig: str | None = None, context: str | None = None) -> Access:
    """From `kubeconfig`, else the files in KUBECONFIG, else ~/.kube/config, else the pod's ServiceAccount."""
    if kubeconfig and not os.path.exists(kubeconfig):
        raise InputError(f"{kubeconfig}: no such kubeconfig file")
    wanted = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [os.path.expanduser(path) for path in wanted.split(os.pathsep)]
    files = [path for path in paths if os.path.exists(path) and (os.path.getsize(path) or not os.path.isfile(path))]
    try:
        if files:
            return _from_files(os.pathsep.join(files), context)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not context:
            configuration = Configuration()
            load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            return _access(configuration, read_file(_POD_NAMESPACE).strip())
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{wanted}: not a usable kubeconfig: line {line}: {error.problem}") from None
    except ssl.SSLError:
        raise InputError(f"{wanted}: not a usable kubeconfig: a certificate or key in it cannot be read") from None
    except UnicodeError:
        raise InputError(f"{wanted}: not UTF-8 text: save the kubeconfig as UTF-8") from None
    except _MALFORMED as error:
        why = error if isinstance(error, ConfigException | OSError) else "it does not have the expected shape"
        raise InputError(f"{wanted}: not a usable kubeconfig: {why}") from None
    raise InputError(f"no cluster is configured in {wanted}: give --kubeconfig FILE, or set KUBECONFIG")


def _from_files(files: str, context: str | None) -> Access:
    merger = KubeConfigMerger(files)  # type: ignore[no-untyped-call]
    # The official client lets the last file choose the context; kubectl lets the first.
    chosen = context or next(filter(None, (c.get("current-context") for c in merger.config_files.values())), None)
    known = [entry["name"] for entry in merger.config.value["contexts"]]
    if chosen not in known:
        problem = f"has no context {chosen}" if chosen else "has no current context"
        raise InputError(f"{files} {problem}: give --context with one of: {listing(known)}")
    loader = _Loader(  # type: ignore[no-untyped-call]
        merger.config, chosen, config_base_path=None, config_persister=merger.save_changes
    )
    configuration = Configuration(host="")
    loader.load_and_set(configuration)  # type: ignore[no-untyped-call]
    if not configuration.host:
        raise ConfigException(f"the cluster of context {chosen} has no server")
    if "://" not in configuration.host:
        raise ConfigException(f"the server {configuration.host} must start with https://")
    selected = loader.current_context["context"]
    cluster, _ = _entry(merger, "cluster", selected.get("cluster"))
    user, directory = _entry(merger, "user", selected.get("user"))
    access = _access(configuration, selected.get("namespace") or "default", cluster.get("proxy-url"))
    if user.get("exec") and not (configuration.api_key or configuration.cert_file):
        access = _logged_in(access, run_plugin(user["exec"], directory, _cluster_info(cluster, configuration)))
    return replace(access, headers=_impersonation(user))


def _entry(merger: Any, kind: str, name: str | None) -> tuple[Mapping[str, Any], str]:
    """A cluster or a user, and the directory of the file that defines it."""
    for entry in merger.config.value[f"{kind}s"]:
        if entry["name"] == name:
            return entry.value.get(kind) or {}, os.path.dirname(os.path.abspath(entry.path))
    return {}, ""


def _access(configuration: Any, namespace: str, proxy_url: str | None = None) -> Access:
    tls = client_context(configuration.ssl_ca_cert, verify=configuration.verify_ssl)
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    return Access(
        server=configuration.host,
        namespace=namespace,
        tls=tls,
        tls_server_name=configuration.tls_server_name or None,
        # NO_PROXY does not apply to the kubeconfig's own proxy.
        proxy=parse_proxy(proxy_url, "proxy-url") if proxy_url else environment_proxy(configuration.host),
        authorization=lambda: configuration.get_api_key_with_prefix("BearerToken"),
    )


def _cluster_info(cluster: Mapping[str, Any], configuration: Any) -> dict[str, Any]:
    """What a plugin with `provideClusterInfo` is told."""
    fields = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
    info = {field: cluster[field] for field in fields if field in cluster}
    if configuration.ssl_ca_cert:
        info["certificate-authority-data"] = base64.b64encode(Path(configuration.ssl_ca_cert).read_bytes()).decode()
    for extension in cluster.get("extensions") or ():
        if extension["name"] == "client.authentication.k8s.io/exec":
            info["config"] = extension["extension"]
    return info


def _logged_in(access: Access, credential: Credential) -> Access:
    if credential.certificate_and_key:
        # Python reads keys only from files. Only this user can open the directory.
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "client.pem").write_text(credential.certificate_and_key)
            access.tls.load_cert_chain(Path(scratch, "client.pem"))
    if credential.expiration_timestamp:
        access = replace(access, expires_at=credential.expiration_timestamp.timestamp())
    return replace(access, authorization=lambda: credential.token and f"Bearer {credential.token}")


def _impersonation(user: Any) -> tuple[tuple[str, str], ...]:
    extras = lookup(user, "as-user-extra") or {}
    headers = [
        ("Impersonate-User", lookup(user, "as")),
        ("Impersonate-Uid", lookup(user, "as-uid")),
        *(("Impersonate-Group", group) for group in lookup(user, "as-groups") or []),
        *((f"Impersonate-Extra-{key}", value) for key, values in extras.items() for value in values),
    ]
    return tuple((name, str(value)) for name, value in headers if value)
