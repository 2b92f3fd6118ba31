"""Lock files: a Profile that holds only `images.digests`, so that `-p` is all it takes to use one."""

import os
from collections.abc import Iterable, Mapping

from opfit.codec.emitter import dump
from opfit.profile.load import load_profile
from opfit.profile.profile import ImageSettings, Profile
from opfit.registry.transfers import Outcome
from opfit.system.errors import InputError
from opfit.system.files import write_file


def read_lock(path: str) -> dict[str, str]:
    """The pins of the file that is about to be written. Anything else there would be lost, so it is refused."""
    if os.path.isdir(path):
        raise InputError(f"--lock {path}: this is a directory: name a file")
    if not os.path.isfile(path) or not os.path.getsize(path):
        return {}
    advice = f"--lock {path}: this file is not a lock, and would be overwritten: name another"
    try:
        profile = load_profile([path])
    except InputError as error:
        raise InputError(*error.problems, advice) from None
    if profile.spec.keys() - {"images"} or profile.images != ImageSettings(digests=profile.images.digests):
        raise InputError(advice)
    return dict(profile.images.digests)


def pins_of(outcomes: Iterable[Outcome]) -> dict[str, str]:
    """By the source's normal form. A reference with a digest of its own, or an override's, needs none."""
    return {
        outcome.transfer.source.normal: outcome.digest
        for outcome in outcomes
        if outcome.digest
        and not outcome.foreign
        and not outcome.transfer.source.digest
        and outcome.transfer.target.digest in ("", outcome.transfer.pin)
    }


def write_lock(path: str, pins: Mapping[str, str]) -> None:
    write_file(path, dump(Profile({"images": {"digests": dict(sorted(pins.items()))}}).as_document("lock")))
