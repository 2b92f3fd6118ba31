"""Why one image could not be copied: a closed list of causes, read from crane's error, each with its fix."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Self

from opfit.objects.reference import Reference

_LONGEST_DETAIL = 600


class FailureCause(StrEnum):
    NOT_FOUND = "not-found"
    REPOSITORY_MISSING = "repository-missing"
    PROJECT_MISSING = "project-missing"
    DENIED = "denied"
    RATE_LIMITED = "rate-limited"
    UNREACHABLE = "unreachable"
    INSECURE = "insecure"
    INCOMPLETE = "incomplete"
    MISMATCH = "mismatch"
    OTHER = "other"


class Failure(Exception):
    """One image's failure, which does not stop the others."""

    def __init__(self, cause: FailureCause, detail: str, fix: str = "") -> None:
        super().__init__(detail)
        self.cause, self.fix = cause, fix
        # All that the registry said, and the part of it that is fit to print.
        self.complaint, self.detail = detail, _printable(detail)

    @classmethod
    def of(cls, cause: FailureCause, detail: str, host: str) -> Self:
        """A failure with the usual fix for its cause."""
        return cls(cause, detail, _FIXES.get(cause, "").format(host=host))

    @property
    def is_transient(self) -> bool:
        return self.cause in (FailureCause.RATE_LIMITED, FailureCause.UNREACHABLE, FailureCause.MISMATCH)

    @property
    def method(self) -> str:
        """The method of the request that failed, if the error names one."""
        request = re.search(r"\b(GET|HEAD|POST|PUT|PATCH) http", self.complaint)
        return request[1] if request else ""

    def concerns(self, image: Reference) -> bool:
        return f"{image.registry}/v2/{image.repository}/" in self.complaint


@contextmanager
def ignoring(*causes: FailureCause) -> Iterator[None]:
    """Ends the block quietly at a failure that has one of these causes."""
    try:
        yield
    except Failure as failure:
        if failure.cause not in causes:
            raise


# The first that matches wins. The capitals are the error codes of the OCI distribution specification.
_SIGNS = (
    (FailureCause.INSECURE, r"x509: |tls: failed to verify"),
    (FailureCause.RATE_LIMITED, r"TOOMANYREQUESTS|status code 429"),
    (FailureCause.DENIED, r"UNAUTHORIZED|DENIED|status code 40[13]"),
    (FailureCause.DENIED, r"error getting credentials|credentials not found|config\.json|config file"),
    (FailureCause.NOT_FOUND, r"(?:MANIFEST|NAME|BLOB)_UNKNOWN|NOT_FOUND|status code 404|layer does not exist"),
    (FailureCause.UNREACHABLE, r"status code (?:408|499|5\d\d)|UNAVAILABLE|\bUNKNOWN: "),
    (FailureCause.MISMATCH, r"error verifying |does not match (?:requested|expected)|DIGEST_INVALID"),
    (FailureCause.INSECURE, r"HTTP response to HTTPS client.*refusing to use|HTTP response to HTTPS client$"),
    (
        FailureCause.UNREACHABLE,
        r"dial tcp|connection re|broken pipe|\bEOF\b|handshake timeout|i/o timeout|stream error|GOAWAY|closed network",
    ),
)
_FIXES = {
    FailureCause.NOT_FOUND: "check the name and tag, or point to another image with --image FROM=TO",
    FailureCause.DENIED: "run `crane auth login {host}` or `docker login {host}` with an account that has access",
    FailureCause.RATE_LIMITED: "log in to {host}, lower --jobs, or run again later: what has arrived is skipped",
    FailureCause.UNREACHABLE: "check the address of {host} and HTTPS_PROXY, and run again: what has arrived is skipped",
    FailureCause.INSECURE: "give {host} a certificate that this machine trusts (see SSL_CERT_FILE), or pass --insecure",
    FailureCause.MISMATCH: "run again; if it persists, {host} or a proxy before it is altering the image",
}


def from_complaint(stderr: str, hosts: tuple[str, ...]) -> Failure:
    """The failure that crane's output describes. `hosts` are the registries that it was talking to."""
    complaint = _last_complaint(stderr)
    cause = next((cause for cause, sign in _SIGNS if re.search(sign, complaint)), FailureCause.OTHER)
    # Some complaints quote the reference too, so the address of the request is more reliable.
    host = next((host for host in hosts if f"{host}/v2/" in complaint), " and ".join(dict.fromkeys(hosts)))
    return Failure.of(cause, complaint, host)


def at_target(failure: Failure, target: Reference) -> Failure | None:
    """A better cause, where the target's registry does not create on a push what the image needs."""
    host, repository = target.registry, target.repository
    # Harbor answers "unauthorized" for a project that does not exist.
    if re.search(r"\bproject \S+ not found", failure.complaint):
        fix = (
            f"create the Harbor project {repository.partition('/')[0]} at {host}, "
            f"or mirror into one that exists: --mirror {host}/PROJECT"
        )
        return Failure(FailureCause.PROJECT_MISSING, failure.complaint, fix)
    if "invalid repository name" in failure.complaint and "/" not in repository:
        fix = f"Harbor keeps every repository in a project: use {host}/PROJECT/{repository}"
        return Failure(FailureCause.PROJECT_MISSING, failure.complaint, fix)
    if "NAME_UNKNOWN" not in failure.complaint or failure.method not in ("POST", "PUT", "PATCH"):
        return None
    fix = f"create the repository {repository} at {host}, and run again"
    if "does not exist in the registry with id" in failure.complaint:
        region = re.search(r"\.dkr[.-]ecr(?:-fips)?\.([a-z0-9-]+)\.", host)
        command = f"aws ecr create-repository --repository-name {repository}"
        fix = f"Amazon ECR needs the repository first: {command}" + (f" --region {region[1]}" if region else "")
    return Failure(FailureCause.REPOSITORY_MISSING, failure.complaint, fix)


def _last_complaint(stderr: str) -> str:
    """The error at the end of crane's output, which starts with its progress and its own retries."""
    start = re.search(r"^Error: ", stderr, re.MULTILINE)
    return " ".join(stderr[start.end() if start else 0 :].split())


def _printable(complaint: str) -> str:
    """The complaint, short and without what a registry may echo: signed queries, logins, terminal controls."""
    text = re.sub(r'; Get "[^"]*": refusing to use HTTP_PROXY.*', "", complaint)
    text = re.sub(r"""(https?://[^\s"?]*)\?[^\s"]*""", r"\1", text)
    text = re.sub(r"\b(Basic|Bearer) [\w+/=.~-]{8,}", r"\1 (hidden)", text)
    text = re.sub(r'^(?:[a-z ]+ "?\S+: )+(?=(?:GET|HEAD|POST|PUT|PATCH|Get) "?http)', "", text)
    text = "".join(filter(str.isprintable, text))
    return text if len(text) <= _LONGEST_DETAIL else f"{text[:_LONGEST_DETAIL]}..."
