"""Copying what refers to an image: cosign's tags and OCI referrers. opfit does not judge whether they are valid."""

import threading
from collections import defaultdict
from dataclasses import replace

import msgspec

from opfit.registry.download import Downloads
from opfit.registry.failures import Failure, FailureCause
from opfit.registry.oci import Attachment, digest_of, digest_tag, listed_manifests, parse_manifest
from opfit.registry.origins import ImageOrigin, LayoutOrigin, RegistryOrigin
from opfit.registry.transfers import ImageOutcome, Transfer, TransferStatus


def find_attachments(origin: ImageOrigin, repository: str, image: bytes) -> list[Attachment]:
    """The attachments of an image and of its platforms, and then theirs, as a bill of materials may be signed.

    `image` is the manifest of the copy, since a subset of platforms does not exist at the source.
    """
    subjects = [digest_of(image), *(each.digest for each in listed_manifests(image))]
    found: list[Attachment] = []
    visited: set[str] = set()
    while subjects:
        if (subject := subjects.pop(0)) not in visited:
            visited.add(subject)
            attachments = origin.attachments(repository, subject)
            found += attachments
            subjects += (each.digest for each in attachments)
    return found


def save_signatures(outcome: ImageOutcome, origin: RegistryOrigin, downloads: Downloads) -> ImageOutcome:
    repository, status = outcome.transfer.source.name, outcome.status
    image = LayoutOrigin(origin.crane, downloads.layout).manifest(repository, outcome.digest)
    attachments = find_attachments(origin, repository, image)
    for each in attachments:
        name = f"{repository}:{each.tag}" if each.tag else f"{repository}@{each.digest}"
        if downloads.save(repository, each.digest, name, subject=each.subject):
            status = TransferStatus.SAVED
    return replace(outcome, status=status, signatures=len(attachments))


def verify_signatures(outcome: ImageOutcome, target: RegistryOrigin, directory: LayoutOrigin | None) -> ImageOutcome:
    """Checks that the target has the directory's signatures. Without a directory, they are only counted."""
    transfer = outcome.transfer
    image = target.manifest(transfer.target.name, outcome.digest)
    present = find_attachments(target, transfer.target.name, image)
    if directory:
        for each in find_attachments(directory, transfer.source.name, image):
            if each in present:
                continue
            other, ours = _under_same_tag(each, present), _entries(directory, transfer.source.name, each.digest)
            if not (other and ours <= _entries(target, transfer.target.name, other)):
                raise Failure(FailureCause.NOT_FOUND, _absent(transfer, each), "run without --verify to copy it")
    return replace(outcome, signatures=len(present))


class SignatureCopier:
    """Copies attachments, and never over signatures that only the target has."""

    def __init__(self, origin: ImageOrigin, target: RegistryOrigin) -> None:
        self._origin, self._target = origin, target
        # crane reads, extends and writes a repository's list of referrers, so two at once would lose entries.
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def copy(self, outcome: ImageOutcome) -> ImageOutcome:
        transfer = outcome.transfer
        image = self._target.manifest(transfer.target.name, outcome.digest)
        attachments = find_attachments(self._origin, transfer.source.name, image)
        with self._locks[transfer.target.name]:
            for attachment in attachments:
                present = self._target.attachments(transfer.target.name, attachment.subject)
                if attachment not in present:
                    outcome = self._copy_one(outcome, attachment, present)
        return replace(outcome, signatures=len(attachments))

    def _copy_one(self, outcome: ImageOutcome, attachment: Attachment, present: list[Attachment]) -> ImageOutcome:
        transfer, origin, target = outcome.transfer, self._origin, self._target
        if other := _under_same_tag(attachment, present):
            ours = _entries(origin, transfer.source.name, attachment.digest)
            theirs = _entries(target, transfer.target.name, other)
            if ours <= theirs:
                return outcome
            # One tag holds all of an image's signatures, and some there may be the user's own.
            if theirs - ours:
                return replace(outcome, kept_tags=(*outcome.kept_tags, attachment.tag))
        destination = f"{transfer.target.name}:{attachment.tag or digest_tag(attachment.digest)}"
        origin.send(transfer.source.name, attachment.digest, destination)
        if attachment not in target.attachments(transfer.target.name, attachment.subject):
            fix = f"delete {destination}, and run again; if that fails too, the registry does not keep referrers"
            raise Failure(FailureCause.INCOMPLETE, _absent(transfer, attachment), fix)
        return replace(outcome, status=TransferStatus.COPIED)


def _under_same_tag(attachment: Attachment, present: list[Attachment]) -> str:
    return next((each.digest for each in present if attachment.tag and each.tag == attachment.tag), "")


def _entries(origin: ImageOrigin, repository: str, digest: str) -> set[bytes]:
    """The signatures in a manifest. cosign gives each a layer, and tells them apart by its annotations."""
    layers = parse_manifest(origin.manifest(repository, digest)).layers or ()
    return {msgspec.json.encode(layer, order="sorted") for layer in layers}


def _absent(transfer: Transfer, attachment: Attachment) -> str:
    return f"{transfer.target.name} lacks {attachment.tag or attachment.digest}, which refers to {attachment.subject}"
