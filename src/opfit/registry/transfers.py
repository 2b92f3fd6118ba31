"""What is to happen to each image, and what did: the plain data that goes into and comes out of a run."""

from dataclasses import dataclass
from enum import StrEnum

from opfit.fitting.images.fitting import Images
from opfit.fitting.images.mapping import Route
from opfit.objects.reference import Reference
from opfit.registry.failures import Failure
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning


@dataclass(frozen=True)
class Transfer:
    """`source` is as upstream wrote it, `target` as `render` prints it, and `pin` the profile's digest for it."""

    source: Reference
    target: Reference
    route: Route
    pin: str = ""

    @property
    def digest(self) -> str:
        """Known without asking anyone, or empty."""
        return self.target.digest or self.source.digest or self.pin

    @property
    def is_copied(self) -> bool:
        return self.route in (Route.MIRROR, Route.OVERRIDE)

    @property
    def is_at_target(self) -> bool:
        return self.is_copied or self.route is Route.IN_PLACE

    @property
    def destination(self) -> str:
        """The name that it is pushed under: its tag if it has one, since registries clear untagged images away."""
        if self.target.tag or not self.source.digest:
            return f"{self.target.name}:{self.target.tag or 'latest'}"
        return f"{self.target.name}@{self.digest}"


def transfers_of(images: Images) -> tuple[list[Transfer], list[Finding]]:
    """Each image once, and a warning for each repository to which the operator adds a tag that we cannot see."""
    known = [(use.mapped, use.site.takes_suffix, use.site.site) for use in images.uses]
    known += [
        (mapped, bool(image.takes_suffix or mapped.source.suffix), image.site) for image, mapped in images.compiled
    ]
    transfers: dict[tuple[str, str], Transfer] = {}
    findings: dict[str, Finding] = {}
    for mapped, has_tag, site in known:
        if has_tag:
            transfer = Transfer(mapped.source, mapped.target, mapped.route, mapped.pin)
            transfers.setdefault((asked_name(mapped.source), mapped.target.normal), transfer)
        elif mapped.route is not Route.KEEP:
            message = f"the operator chooses the tag of {mapped.source} itself, so that image is not copied"
            fix = f"crane copy {mapped.source}:TAG {mapped.target.written}:TAG, for each tag that it uses"
            findings.setdefault(mapped.source.name, warning(Code.IMAGE_TAG_UNKNOWN, site.cursor, message, fix))
    return list(transfers.values()), list(findings.values())


class Status(StrEnum):
    COPIED = "copied"
    SAVED = "saved"
    PRESENT = "present"
    RESOLVED = "resolved"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class Outcome:
    """`foreign` is set where an override's target holds an image of its own, which is not the source's."""

    transfer: Transfer
    status: Status
    digest: str = ""
    failure: Failure | None = None
    moved_to: str = ""
    foreign: bool = False


def asked_name(reference: Reference) -> str:
    """In normal form, with the tag that a runtime assumes where there is none."""
    return reference.normal if reference.suffix else f"{reference.name}:latest"
