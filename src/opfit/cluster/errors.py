"""What can go wrong with an API server, in words for the person who has to fix it."""

import re
from typing import Any

from opfit.data.paths import lookup
from opfit.system.errors import OperationError


class ClusterError(OperationError):
    """The cluster cannot be used at all: no connection, or no credentials that it accepts."""


class ApiError(OperationError):
    """The server refused one request. `code` is the HTTP status; `reason`, `detail` and `causes` are its Status."""

    def __init__(self, code: int, status: Any) -> None:
        self.code = code
        self.reason = str(lookup(status, "reason") or "")
        self.detail = str(lookup(status, "message") or f"the API server answered with status {code}")
        self.causes: list[dict[str, Any]] = lookup(status, "details", "causes") or []
        advice = "\nfix: ask the cluster's administrator for this permission, or choose another --context"
        super().__init__(f"permission denied: {self.detail}{advice}" if self.is_denied else self.detail)

    @property
    def is_denied(self) -> bool:
        """Authorization said no. Quotas, admission and namespaces that are going away answer with 403 as well."""
        return self.code == 403 and (" cannot " in self.detail or "attempting to grant RBAC" in self.detail)

    @property
    def is_webhook_down(self) -> bool:
        return "failed calling webhook" in self.detail or "conversion webhook for" in self.detail

    def about(self, subject: object) -> str:
        """The server quotes values, up to whole pod templates, and any of them may be secret."""
        text = re.sub(
            r"(Invalid value: |got &?)(?:[\w.]*[{[]).*?(?=: field is immutable|$)", r"\1...", str(self), flags=re.DOTALL
        )
        return f"{subject}: {text}"


def unreachable(server: str, cause: BaseException, proxy: str = "") -> ClusterError:
    while inner := cause.__cause__ or cause.__context__:
        cause = inner
    if untrusted := getattr(cause, "verify_message", None):
        return ClusterError(
            f"the certificate of the API server at {server} is not trusted: {untrusted}\n"
            "fix: get a current kubeconfig for this cluster"
        )
    if "CERTIFICATE" in str(getattr(cause, "reason", "")):
        return unauthorized(server)
    why = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
    if proxy:
        return ClusterError(
            f"cannot reach the API server at {server} through the proxy {proxy}: {why[0].lower()}{why[1:]}\n"
            "fix: check the proxy's address and password in the kubeconfig's proxy-url or in HTTPS_PROXY, and NO_PROXY"
        )
    return ClusterError(
        f"cannot reach the API server at {server}: {why[0].lower()}{why[1:]}\n"
        "fix: check that the cluster is running, your network or VPN, and that --context names the right one"
    )


def unauthorized(server: str) -> ClusterError:
    return ClusterError(
        f"the API server at {server} does not accept your credentials: they have expired or are not valid there\n"
        "fix: log in to the cluster again, or choose another --context"
    )
