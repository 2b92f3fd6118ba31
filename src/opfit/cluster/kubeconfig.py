"""Which cluster, as whom, and in which namespace: chosen as kubectl chooses, and loaded by the official client."""

import logging
import os
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from opfit.cluster.errors import ClusterError
from opfit.data.paths import lookup
from opfit.results.findings import listing
from opfit.system.errors import InputError
from opfit.system.files import read_file

_POD_NAMESPACE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
_MALFORMED = (ConfigException, yaml.YAMLError, OSError, ValueError, TypeError, KeyError, AttributeError)


@dataclass(frozen=True)
class Access:
    """`configuration` is the official client's. `headers` carry impersonation, which it does not read."""

    configuration: Any
    namespace: str
    headers: tuple[tuple[str, str], ...] = ()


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
            return Access(configuration, read_file(_POD_NAMESPACE).strip())
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{wanted}: not a usable kubeconfig: line {line}: {error.problem}") from None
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
    loader = KubeConfigLoader(  # type: ignore[no-untyped-call]
        merger.config, chosen, config_base_path=None, config_persister=merger.save_changes
    )
    configuration = Configuration(host="")
    _log_in(loader, configuration)
    if not configuration.host:
        raise ConfigException(f"the cluster of context {chosen} has no server")
    if "://" not in configuration.host:
        raise ConfigException(f"the server {configuration.host} must start with https://")
    selected = loader.current_context["context"]
    users = {entry["name"]: entry.value.get("user") for entry in merger.config.value["users"]}
    return Access(
        configuration, selected.get("namespace") or "default", _impersonation(users.get(selected.get("user")))
    )


def _log_in(loader: Any, configuration: Any) -> None:
    """The official client logs a failed credential plugin and goes on as nobody; here it is an error."""
    complaints = BufferingHandler(capacity=100)
    complaints.addFilter(lambda record: record.module == "kube_config" and record.levelno >= logging.ERROR)
    logging.getLogger().addHandler(complaints)
    try:
        loader.load_and_set(configuration)
    finally:
        logging.getLogger().removeHandler(complaints)
    if complaints.buffer:
        raise ClusterError(
            f"the credential plugin of your kubeconfig failed: {complaints.buffer[0].getMessage()}\n"
            "fix: check that it is installed, and log in to the cluster again"
        )


def _impersonation(user: Any) -> tuple[tuple[str, str], ...]:
    extras = lookup(user, "as-user-extra") or {}
    headers = [
        ("Impersonate-User", lookup(user, "as")),
        ("Impersonate-Uid", lookup(user, "as-uid")),
        *(("Impersonate-Group", group) for group in lookup(user, "as-groups") or []),
        *((f"Impersonate-Extra-{key}", value) for key, values in extras.items() for value in values),
    ]
    return tuple((name, str(value)) for name, value in headers if value)
