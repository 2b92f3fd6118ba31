"""A kubeconfig's `exec` plugin, run as kubectl runs it. The official client can hide its prompts."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec

from opfit.cluster.errors import ClusterError


class Credential(msgspec.Struct, frozen=True, rename="camel"):
    """The status of an ExecCredential."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None

    @property
    def certificate_and_key(self) -> str:
        if self.client_certificate_data and self.client_key_data:
            return f"{self.client_certificate_data}\n{self.client_key_data}"
        return ""


class _Answer(msgspec.Struct):
    status: Credential


def run_plugin(plugin: Mapping[str, Any], directory: str, cluster: Mapping[str, Any]) -> Credential:
    """`directory` holds the kubeconfig. The plugin writes to our stderr, and reads our stdin if that is a terminal."""
    name: str = plugin["command"]
    command = shutil.which(os.path.join(directory, name) if os.path.dirname(name) else name)
    if not command:
        raise _failed(name, "it was not found", plugin.get("installHint") or "install it, or put it on PATH")
    mode = plugin.get("interactiveMode")
    is_interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not is_interactive:
        raise _failed(name, "it needs a terminal, and standard input is not one", "run opfit in a terminal")
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = cluster
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {variable["name"]: variable["value"] for variable in plugin.get("env") or ()}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    done = subprocess.run(
        [command, *(plugin.get("args") or ())],
        stdin=None if is_interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=environment,
    )
    if done.returncode:
        raise _failed(name, f"it ended with status {done.returncode}")
    try:
        credential = msgspec.json.decode(done.stdout, type=_Answer).status
    except msgspec.DecodeError:
        raise _failed(name, "its output is not an ExecCredential") from None
    if not (credential.token or credential.certificate_and_key):
        raise _failed(name, "it gave neither a token nor a certificate with its key")
    return credential


def _failed(name: str, why: str, fix: str = "log in to the cluster again") -> ClusterError:
    return ClusterError(f"the credential plugin {name} of your kubeconfig failed: {why}\nfix: {fix.strip()}")
