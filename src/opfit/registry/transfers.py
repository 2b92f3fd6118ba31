"""What is to happen to each image, and what did: the plain data that goes into and comes out of a run."""

from dataclasses import dataclass
from enum import StrEnum

from opfit.objects.reference import Reference
from opfit.profile.images import Route
from opfit.registry.failures import Failure
from opfit.registry.oci import Platform


@dataclass(frozen=True)
class Transfer:
    """One image or chart to copy. `source` is as upstream wrote it, and `target` as `render` prints it."""

    source: Reference
    target: Reference
    route: Route
    # The profile's digest for it.
    pin: str = ""
    is_chart: bool = False
    # The archive of a chart that no OCI registry has.
    archive: str = ""

    @property
    def digest(self) -> str:
        """The digest, where it is known without asking a registry."""
        return self.target.digest or self.source.digest or self.pin

    @property
    def is_copied(self) -> bool:
        return self.route in (Route.MIRROR, Route.OVERRIDE)

    @property
    def is_at_target(self) -> bool:
        return self.is_copied or self.route is Route.IN_PLACE

    @property
    def destination(self) -> str:
        """The name that it is pushed under: its tag if it has one, or else its digest."""
        if self.target.tag or not self.source.digest:
            return f"{self.target.name}:{self.target.tag or 'latest'}"
        return f"{self.target.name}@{self.digest}"


class TransferStatus(StrEnum):
    COPIED = "copied"
    SAVED = "saved"
    PRESENT = "present"
    RESOLVED = "resolved"
    SKIPPED = "skipped"
    FAILED = "failed"


@dataclass(frozen=True)
class ImageOutcome:
    """What happened to one transfer."""

    transfer: Transfer
    status: TransferStatus
    digest: str = ""
    failure: Failure | None = None
    # Where the tag of a pinned image points now, if that is elsewhere.
    moved_to: str = ""
    # An override's target holds an image of its own, which is not the source's.
    foreign: bool = False
    # The digest of what held the tag before, if opfit had not put it there.
    displaced: str = ""
    # The `User` of the image's configuration, where it was looked up and all platforms agree.
    user: str | None = None
    # The digest at the source, where only some platforms were copied.
    whole_digest: str = ""
    # Only some platforms were asked for, but the cluster pulls this image by its digest.
    is_pinned_whole: bool = False
    # Those of the copy, where they were looked up.
    platforms: tuple[Platform, ...] = ()
    # How many signatures and other attachments it has, where they were looked for.
    signatures: int | None = None
    # The signature tags that were not copied, because the target has other signatures under them.
    kept_tags: tuple[str, ...] = ()


def pulled_name(reference: Reference) -> str:
    """The name in normal form, with the tag that a runtime assumes where there is none."""
    return reference.normal if reference.suffix else f"{reference.name}:latest"
