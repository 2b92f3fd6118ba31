"""The things that `opfit mirror` does with a list of images, each concurrently and to the end of the list."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from opfit.profile.images import Route
from opfit.registry import steps
from opfit.registry.crane import Crane
from opfit.registry.download import Downloads
from opfit.registry.failures import Failure, FailureCause, at_target, ignoring
from opfit.registry.layout import read_layout
from opfit.registry.oci import Platform
from opfit.registry.origins import ImageOrigin, LayoutOrigin, RegistryOrigin, archive_origin
from opfit.registry.platforms import platforms_of, user_of
from opfit.registry.signatures import SignatureCopier, save_signatures, verify_signatures
from opfit.registry.target import TargetTags
from opfit.registry.transfers import ImageOutcome, Transfer, TransferStatus

# The second argument says whether the transfer owns its tag at the target.
_Step = Callable[[Transfer, bool], ImageOutcome]


@dataclass(frozen=True)
class MirrorRun:
    """One run of `mirror` over all its transfers."""

    transfers: Sequence[Transfer]
    crane: Crane
    # It is called from any thread as each image ends.
    progress: Callable[[ImageOutcome], None]
    # A lock is being written, so images that are not copied are resolved too.
    locking: bool = False
    signatures: bool = False
    # The platforms to copy. Without any, all are.
    platforms: Sequence[Platform] = ()
    # The transfers whose outcomes list their platforms, which takes more requests.
    lists_platforms: Container[Transfer] = ()

    def copy(self) -> list[ImageOutcome]:
        return self._deliver(RegistryOrigin(self.crane))

    def push(self, directory: str) -> list[ImageOutcome]:
        origin = LayoutOrigin(self.crane, read_layout(directory))
        origin.refuse_damage(self.transfers)
        return self._deliver(origin)

    def save(self, downloads: Downloads) -> list[ImageOutcome]:
        origin = RegistryOrigin(self.crane)
        # Without any target yet, the directory is for whichever registry the far side names.
        saves_all = not any(transfer.is_at_target and not transfer.is_chart for transfer in self.transfers)

        def step(transfer: Transfer, _: bool) -> ImageOutcome:
            if not (transfer.is_copied or (saves_all and transfer.route is Route.NONE)):
                return self._leave(transfer, origin)
            if transfer.archive:
                return steps.save_archive(transfer, downloads)
            outcome = steps.save(transfer, origin, self.platforms, downloads)
            if self._wants_signatures(transfer, None):
                outcome = save_signatures(outcome, origin, downloads)
            outcome = self._described(outcome, LayoutOrigin(self.crane, downloads.layout))
            return _with_move(outcome, origin)

        return self._each(step)

    def verify(self, directory: str | None) -> list[ImageOutcome]:
        origin = LayoutOrigin(self.crane, read_layout(directory)) if directory else None
        target = RegistryOrigin(self.crane)

        def step(transfer: Transfer, _: bool) -> ImageOutcome:
            if not transfer.is_at_target:
                return ImageOutcome(transfer, TransferStatus.SKIPPED)
            outcome = steps.verify(transfer, self.crane, origin, self.platforms)
            if self._wants_signatures(transfer, origin):
                outcome = verify_signatures(outcome, target, origin)
            return self._described(outcome, target)

        return self._each(step)

    def _deliver(self, origin: ImageOrigin) -> list[ImageOutcome]:
        target = RegistryOrigin(self.crane)
        signatures, tags = SignatureCopier(origin, target), TargetTags(self.crane)

        def step(transfer: Transfer, owns_tag: bool) -> ImageOutcome:
            if not transfer.is_at_target:
                return self._leave(transfer, origin)
            if not transfer.is_copied:
                return self._described(steps.verify(transfer, self.crane), target)
            if transfer.archive and isinstance(origin, RegistryOrigin):
                with archive_origin(transfer, self.crane) as packaged:
                    return steps.deliver(transfer, packaged, tags, (), owns_tag=owns_tag)
            outcome = steps.deliver(transfer, origin, tags, self.platforms, owns_tag=owns_tag)
            if not outcome.foreign and self._wants_signatures(transfer, origin):
                outcome = signatures.copy(outcome)
            return _with_move(self._described(outcome, target), origin)

        return self._each(step)

    def _wants_signatures(self, transfer: Transfer, origin: ImageOrigin | None) -> bool:
        """Whether to look for signatures. Whoever saved some in a directory wants them on the other side."""
        were_saved = isinstance(origin, LayoutOrigin) and origin.holds_attachments(transfer.source.name)
        return transfer.is_copied and not transfer.archive and (self.signatures or were_saved)

    def _described(self, outcome: ImageOutcome, copy: ImageOrigin) -> ImageOutcome:
        """The outcome with the platforms and the user of the copy, where those are needed."""
        transfer, repository = outcome.transfer, outcome.transfer.target.name
        # An image in a format that opfit cannot read has still been copied.
        with ignoring(FailureCause.OTHER):
            if (self.platforms or transfer in self.lists_platforms) and outcome.status is not TransferStatus.RESOLVED:
                outcome = replace(outcome, platforms=platforms_of(copy, repository, outcome.digest))
            if self.locking and not transfer.is_chart:
                outcome = replace(outcome, user=user_of(copy, repository, outcome.digest))
        return outcome

    def _leave(self, transfer: Transfer, origin: ImageOrigin) -> ImageOutcome:
        if self.locking and transfer.route is Route.NONE and isinstance(origin, RegistryOrigin):
            digest = transfer.digest or origin.resolve(transfer.source)
            return _with_move(self._described(ImageOutcome(transfer, TransferStatus.RESOLVED, digest), origin), origin)
        return ImageOutcome(transfer, TransferStatus.SKIPPED)

    def _each(self, step: _Step) -> list[ImageOutcome]:
        outcomes: dict[Transfer, ImageOutcome] = {}

        def in_turn(sharing_a_tag: list[Transfer]) -> None:
            for transfer in sharing_a_tag:
                try:
                    outcome = step(transfer, transfer is sharing_a_tag[0])
                except Failure as failure:
                    outcome = ImageOutcome(transfer, TransferStatus.FAILED, failure=self._explained(failure, transfer))
                outcomes[transfer] = outcome
                self.progress(outcome)

        # Twice the processes, so that an image that waits for its next try leaves none of them idle.
        with ThreadPoolExecutor(2 * self.crane.jobs) as pool:
            try:
                list(pool.map(in_turn, _by_destination(self.transfers)))
            except BaseException:
                self.crane.stop()
                raise
        return [outcomes[transfer] for transfer in self.transfers]

    def _explained(self, failure: Failure, transfer: Transfer) -> Failure:
        if not transfer.is_copied or not failure.concerns(transfer.target):
            return failure
        if failure.cause is FailureCause.DENIED and failure.method == "HEAD":
            # The answer to a HEAD has no body. This asks again with a GET, to hear the registry's reason.
            try:
                self.crane.manifest(transfer.destination)
            except Failure as reason:
                return at_target(reason, transfer.target) or failure
        return at_target(failure, transfer.target) or failure


def _with_move(outcome: ImageOutcome, origin: ImageOrigin) -> ImageOutcome:
    return replace(outcome, moved_to=steps.moved_tag(outcome, origin))


def _by_destination(transfers: Sequence[Transfer]) -> list[list[Transfer]]:
    """Groups the images that want the same tag. The first gets it: one that is pulled by that tag alone."""
    groups = defaultdict(list)
    for transfer in transfers:
        groups[transfer.destination].append(transfer)

    def rank(transfer: Transfer) -> tuple[bool, ...]:
        is_retagged = transfer.source.tag != transfer.target.tag
        return not transfer.is_copied, bool(transfer.target.digest), bool(transfer.source.digest), is_retagged

    return [sorted(group, key=rank) for group in groups.values()]
