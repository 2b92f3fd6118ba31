"""Lock files: a Profile that holds only each image's digest and user, so that `-p` is all it takes to use one."""

import os
from collections.abc import Iterable, Sequence

from opfit.codec.emitter import dump
from opfit.output.writer import writing
from opfit.profile.load import load_profile
from opfit.profile.profile import ImageSettings, Profile
from opfit.registry.transfers import ImageOutcome
from opfit.system.errors import InputError


def read_lock(path: str) -> ImageSettings:
    return replaceable_images(path, "--lock", "a lock", ("digests", "users"))


def replaceable_images(path: str, flag: str, noun: str, fields: Sequence[str]) -> ImageSettings:
    """The content of a file that is about to be written. One with more than these fields of `images` is refused."""
    if os.path.isdir(path):
        raise InputError(f"{flag} {path}: this is a directory: name a file")
    if not os.path.isfile(path) or not os.path.getsize(path):
        return ImageSettings()
    advice = f"{flag} {path}: this file is not {noun}, and would be lost: name another"
    try:
        profile = load_profile([path])
    except InputError as error:
        raise InputError(*error.problems, advice) from None
    images = profile.images
    if profile.spec.keys() - {"images"} or images != ImageSettings(**{name: getattr(images, name) for name in fields}):
        raise InputError(advice)
    return images


def update_lock(path: str, outcomes: Iterable[ImageOutcome]) -> None:
    """Adds these images to the lock. It is read again here, since another run may have added its own."""
    is_special = os.path.exists(path) and not os.path.isfile(path)
    with writing("." if is_special else os.path.dirname(os.path.realpath(path))) as writer:
        former = read_lock(path)
        digests, users = dict(former.digests), dict(former.users)
        for outcome in outcomes:
            transfer, name = outcome.transfer, outcome.transfer.source.normal
            if not outcome.digest or outcome.foreign or transfer.is_chart:
                continue
            # A reference with a digest of its own, or an override's, needs no pin.
            if not transfer.source.digest and transfer.target.digest in ("", transfer.pin):
                digests[name] = outcome.digest
            if outcome.user is not None:
                users[name] = outcome.user
            elif digests.get(name) != former.digests.get(name):
                users.pop(name, None)
        images = {"digests": dict(sorted(digests.items())), "users": dict(sorted(users.items()))}
        if not users:
            del images["users"]
        writer.put_file(path, dump(Profile({"images": images}).as_document("lock")))
