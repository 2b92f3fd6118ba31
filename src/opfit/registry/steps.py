"""What is done for one image. Each step gives its outcome, or raises a Failure that concerns it alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from opfit.profile.images import Route
from opfit.registry.charts import packaged
from opfit.registry.crane import Crane
from opfit.registry.download import Downloads
from opfit.registry.failures import Failure, FailureCause, ignoring
from opfit.registry.oci import Platform, describe, digest_of, digest_tag, listed_manifests, walk
from opfit.registry.origins import ImageOrigin, LayoutOrigin, RegistryOrigin
from opfit.registry.platforms import subset_index
from opfit.registry.target import TargetTags
from opfit.registry.transfers import ImageOutcome, Transfer, TransferStatus, pulled_name


@dataclass(frozen=True)
class ImageSelection:
    """What is copied of an image: all of it, or a new index of some of its platforms."""

    digest: str
    # For a subset: the new index, and the digest of the one that it was made from.
    index: bytes = b""
    whole_digest: str = ""
    # A subset was asked for, but the cluster pulls the image by its digest.
    is_pinned_whole: bool = False

    def outcome(self, transfer: Transfer, status: TransferStatus) -> ImageOutcome:
        return ImageOutcome(
            transfer, status, self.digest, whole_digest=self.whole_digest, is_pinned_whole=self.is_pinned_whole
        )


def select(transfer: Transfer, origin: ImageOrigin, platforms: Sequence[Platform]) -> ImageSelection:
    def subset_of(digest: str) -> ImageSelection:
        index = subset_index(origin.manifest(transfer.source.name, digest), platforms)
        return ImageSelection(digest_of(index), index, digest) if index else ImageSelection(digest)

    digest = transfer.digest or origin.resolve(transfer.source)
    if not platforms:
        return ImageSelection(digest)
    if not transfer.target.digest:
        return subset_of(digest)
    # The target may hold a pinned image that its source has lost, so the source's failures can wait.
    with suppress(Failure):
        return ImageSelection(digest, is_pinned_whole=bool(subset_of(digest).index))
    # A lock that was written with --platform names a subset, which its source has never had.
    with suppress(Failure):
        if (subset := subset_of(origin.resolve(transfer.source))).digest == digest:
            return subset
    return ImageSelection(digest)


def deliver(
    transfer: Transfer, origin: ImageOrigin, tags: TargetTags, platforms: Sequence[Platform], *, owns_tag: bool
) -> ImageOutcome:
    """Brings an image to its target, unless it is there. Only the image that owns a tag may move it."""
    crane, destination, repository = origin.crane, transfer.destination, transfer.target.name
    is_plain = transfer.route is Route.MIRROR and owns_tag and not transfer.digest and not platforms
    hosts = (transfer.source.registry, transfer.target.registry)
    found = tags.holder(repository, transfer.target.tag or "latest") if is_plain else ""
    if is_plain and not found and isinstance(origin, RegistryOrigin) and crane.enforces_tls(hosts):
        copied, found = crane.copy_to_free_tag(pulled_name(transfer.source), destination)
        if copied:
            # Tagging reads each manifest back by its digest, which proves that it arrived unchanged.
            with _expecting(destination, copied[-1]):
                tags.keep(repository, *copied)
            return ImageOutcome(transfer, TransferStatus.COPIED, copied[-1])
    found = found or _digest_at(crane, destination)
    # The image under an override's name may be the user's own build, and its source may be long gone.
    is_tag_taken = bool(found) and (transfer.route is Route.OVERRIDE or not owns_tag)
    if is_tag_taken and not transfer.target.digest:
        if found not in _source_digests(transfer, origin, platforms):
            return replace(_present(transfer, ImageSelection(found), crane), foreign=True)
        return _mended(transfer, ImageSelection(found), origin, tags)
    image = select(transfer, origin, platforms)
    if is_tag_taken and found != image.digest:
        destination = f"{repository}@{image.digest}"
        found = _digest_at(crane, destination)
    if found == image.digest:
        return _mended(transfer, image, origin, tags)
    displaced = found if found and _keep(repository, found, crane, tags) else ""
    _send(transfer, image, origin, destination)
    with _expecting(destination, image.digest):
        manifest = crane.manifest(destination)
        if digest_of(manifest) != image.digest and crane.digest(destination) != image.digest:
            raise Failure(FailureCause.NOT_FOUND, "")
        tags.keep(repository, *(each.digest for each in listed_manifests(manifest)), image.digest)
    return replace(image.outcome(transfer, TransferStatus.COPIED), displaced=displaced)


def _send(transfer: Transfer, image: ImageSelection, origin: ImageOrigin, destination: str) -> None:
    if image.index:
        origin.send_index(transfer.source.name, image.index, transfer.target.name, destination)
    else:
        origin.send(transfer.source.name, image.digest, destination)


@contextmanager
def _expecting(destination: str, digest: str) -> Iterator[None]:
    """Explains an image that is not found just after it was pushed."""
    with ignoring(FailureCause.NOT_FOUND):
        yield
        return
    fix = "the registry rewrote the image or keeps its tags immutable, or someone else is pushing this tag"
    raise Failure(FailureCause.MISMATCH, f"{destination} is not {digest} after that was pushed", fix)


def _parts(repository: str, digest: str, origin: ImageOrigin) -> list[str]:
    """The digests of an image's platforms, and then its own."""
    return [*(each.digest for each in listed_manifests(origin.manifest(repository, digest))), digest]


def _keep(repository: str, digest: str, crane: Crane, tags: TargetTags) -> bool:
    """Keeps an image that is about to lose its tag. Returns whether it is someone else's, which has no digest tag."""
    if _digest_at(crane, f"{repository}:{digest_tag(digest)}") == digest:
        return False
    for part in _parts(repository, digest, RegistryOrigin(crane)):
        # What a clean-up has broken already cannot be kept.
        with ignoring(FailureCause.NOT_FOUND):
            tags.keep(repository, part)
    return True


def _mended(transfer: Transfer, image: ImageSelection, origin: ImageOrigin, tags: TargetTags) -> ImageOutcome:
    """Completes an image that the target has: its digest tags, and any part that a clean-up has removed."""
    crane, repository = origin.crane, transfer.target.name
    if not crane.lacks_part(f"{repository}:{digest_tag(image.digest)}"):
        return image.outcome(transfer, TransferStatus.PRESENT)
    parts = _parts(repository, image.digest, RegistryOrigin(crane))
    if _is_whole(repository, image.digest, crane):
        tags.keep(repository, *parts)
        return image.outcome(transfer, TransferStatus.PRESENT)
    # crane skips a name that exists, so each part goes to its digest tag, which does not.
    for part in parts[:-1]:
        origin.send(transfer.source.name, part, f"{repository}:{digest_tag(part)}")
    _send(transfer, image, origin, f"{repository}:{digest_tag(image.digest)}")
    return replace(_present(transfer, image, crane), status=TransferStatus.COPIED)


def verify(
    transfer: Transfer, crane: Crane, directory: LayoutOrigin | None = None, platforms: Sequence[Platform] = ()
) -> ImageOutcome:
    """Checks that the target has all of an image. No source registry is asked."""
    name = transfer.destination if transfer.is_copied else pulled_name(transfer.target)
    found = ""
    with ignoring(FailureCause.NOT_FOUND):
        found = crane.digest(name)
    if not found:
        fix = "run without --verify to copy it" if transfer.is_copied else "push it there, or mirror its own source"
        raise Failure(FailureCause.NOT_FOUND, f"{name} is not in the registry", fix)
    is_comparable = transfer.route is Route.MIRROR and not transfer.digest
    if directory and is_comparable and (expected := select(transfer, directory, platforms).digest) != found:
        detail = f"{name} is {found}, and the directory has {expected}"
        raise Failure(FailureCause.MISMATCH, detail, "run without --verify to copy it")
    # A cluster pulls by digest where there is one, wherever the tag points.
    digest = transfer.target.digest or found
    if digest != found and not _digest_at(crane, f"{transfer.target.name}@{digest}"):
        raise Failure(FailureCause.MISMATCH, f"{name} is {found}, not {digest}", "run without --verify to copy it")
    return _present(transfer, ImageSelection(digest), crane)


def save(
    transfer: Transfer, origin: RegistryOrigin, platforms: Sequence[Platform], downloads: Downloads
) -> ImageOutcome:
    image, name = select(transfer, origin, platforms), pulled_name(transfer.source)
    if transfer.target.digest not in ("", transfer.source.digest, transfer.pin):
        # An override asks for this digest, which the source's tag does not point to.
        name = f"{transfer.source.name}@{image.digest}"
    elif image.index and transfer.source.digest:
        # The name would promise a digest that the subset does not have.
        image = ImageSelection(image.whole_digest, is_pinned_whole=True)
    has_changed = downloads.save(transfer.source.name, image.digest, name, manifest=image.index)
    return image.outcome(transfer, TransferStatus.SAVED if has_changed else TransferStatus.PRESENT)


def save_archive(transfer: Transfer, downloads: Downloads) -> ImageOutcome:
    manifest, *blobs = packaged(transfer.archive)
    has_changed = downloads.save("", digest_of(manifest), pulled_name(transfer.source), manifest=manifest, blobs=blobs)
    return ImageOutcome(transfer, TransferStatus.SAVED if has_changed else TransferStatus.PRESENT, digest_of(manifest))


def moved_tag(outcome: ImageOutcome, origin: ImageOrigin) -> str:
    """Where the tag of a pinned image points now, if elsewhere. It is no failure if the source cannot say."""
    transfer = outcome.transfer
    if not transfer.pin or transfer.source.digest:
        return ""
    try:
        current = origin.resolve(transfer.source)
    except Failure:
        return ""
    return "" if current in (transfer.pin, outcome.whole_digest) else current


def _present(transfer: Transfer, image: ImageSelection, crane: Crane) -> ImageOutcome:
    """The outcome for an image whose name answers. It fails if a clean-up has removed a platform or a layer."""
    repository, digest = transfer.target.name, image.digest
    if not _is_whole(repository, digest, crane):
        fix = f"run without --verify to mend it; if that fails too, delete {repository} from the registry first"
        raise Failure(FailureCause.INCOMPLETE, f"{repository}@{digest} lacks a platform or a layer", fix)
    return image.outcome(transfer, TransferStatus.PRESENT)


def _is_whole(repository: str, digest: str, crane: Crane) -> bool:
    return not crane.lacks_part(f"{repository}@{digest}") or _has_foreign_layer(repository, digest, crane)


def _source_digests(transfer: Transfer, origin: ImageOrigin, platforms: Sequence[Platform]) -> tuple[str, ...]:
    try:
        image = select(transfer, origin, platforms)
    except Failure:
        return ()
    return image.digest, image.whole_digest


def _digest_at(crane: Crane, name: str) -> str:
    """The digest under a name, or nothing. Many registries say "denied" of a repository that does not exist yet."""
    with ignoring(FailureCause.NOT_FOUND, FailureCause.DENIED):
        return crane.digest(name)
    return ""


def _has_foreign_layer(repository: str, digest: str, crane: Crane) -> bool:
    with ignoring(FailureCause.NOT_FOUND):
        root = describe(digest, crane.manifest(f"{repository}@{digest}"))
        parts = list(walk(root, lambda manifest: crane.manifest(f"{repository}@{manifest.digest}")))
        return any(part.is_foreign for part in parts)
    return False
