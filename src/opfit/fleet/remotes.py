"""Remote sources: fetched once, held to the lock, and kept by digest so that later commands need no network."""

import hashlib
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from opfit.fleet.cache import cache_directory, put
from opfit.fleet.fleet import Fleet, Member
from opfit.fleet.lock import Lock, Pin, Remote, read_lock, remote_of
from opfit.sources.charts import chart_version, pull_chart
from opfit.sources.download import download, shown_url
from opfit.sources.options import Chart, Manifests, Source
from opfit.system.errors import InputError

# The folder of an image directory that holds the sources.
_CARRIED = "sources"


def remotes_of(members: Iterable[Member]) -> dict[Remote, Member]:
    """Each remote source, with a release that has it."""
    return {remote: member for member in members for remote in map(remote_of, member.release.sources) if remote}


def fetch_all(remotes: Iterable[Remote]) -> list[Pin]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(_fetch, remotes))


def resolved(fleet: Fleet, from_dir: str | None = None) -> Fleet:
    """The fleet with its lock applied. `from_dir` is a directory that `carry` wrote."""
    lock, remotes = read_lock(fleet), remotes_of(fleet.members)
    if lock is None:
        return with_lock(fleet, Lock(fetch_all(remotes)))
    pins = {pin.source: pin for pin in lock.sources}
    unlocked = [
        f"{member.place.file}:{member.place.line}: {remote} is not in {fleet.lock_file}\nfix: opfit fleet lock"
        for remote, member in remotes.items()
        if remote not in pins
    ]
    if unlocked:
        raise InputError(*unlocked)
    obtain_all((pins[remote] for remote in remotes), fleet.lock_file, from_dir)
    return with_lock(fleet, lock)


def obtain_all(pins: Iterable[Pin], lock_file: str, from_dir: str | None = None) -> None:
    """Afterwards the cache holds each. One that has to be fetched is refused if it differs from its pin."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda pin: _obtain(pin, lock_file, from_dir), pins))


def with_lock(fleet: Fleet, lock: Lock) -> Fleet:
    """Each remote source becomes its copy in the cache, and each profile gains the pins of the images."""
    pins = {pin.source: pin for pin in lock.sources}

    def locked(member: Member) -> Member:
        profile = member.release.profile
        if lock.images:
            profile = profile.then({"images": {"digests": lock.images | profile.images.digests}})
        sources = [_local(source, pins) for source in member.release.sources]
        return replace(member, release=replace(member.release, sources=sources, profile=profile))

    return replace(fleet, clusters=[replace(each, members=list(map(locked, each.members))) for each in fleet.clusters])


def carry(pins: Iterable[Pin], directory: str) -> None:
    for pin in pins:
        file = Path(directory, _CARRIED, _file(pin).name)
        put(file, _file(pin).read_bytes())
        file.chmod(0o644)


def _local(source: Source | str, pins: Mapping[Remote, Pin]) -> Source | str:
    if (remote := remote_of(source)) is None:
        return source
    path, title = str(_file(pins[remote])), shown_url(remote.url or remote.chart)
    if isinstance(source, Chart):
        return replace(source, location=path, repo="", version="", title=title)
    return Manifests(path, title)


def _file(pin: Pin) -> Path:
    return cache_directory("sources") / (pin.digest.replace(":", "-") + (".tgz" if pin.source.chart else ".yaml"))


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _fetch(remote: Remote, version: str = "") -> Pin:
    """Into the cache. `version` is the one that a range has been resolved to."""
    if remote.url:
        content = download(remote.url)
    else:
        with tempfile.TemporaryDirectory(prefix="opfit-") as scratch:
            archive = pull_chart(Chart(remote.chart, repo=remote.repo, version=version or remote.version), scratch)
            content, version = Path(archive).read_bytes(), chart_version(archive)
    pin = Pin(remote, _digest(content), version)
    put(_file(pin), content)
    return pin


def _obtain(pin: Pin, lock_file: str, from_dir: str | None) -> None:
    file = _file(pin)
    for copy in (file, Path(from_dir, _CARRIED, file.name)) if from_dir else (file,):
        with suppress(OSError):
            if _digest(content := copy.read_bytes()) == pin.digest:
                if copy != file:
                    put(file, content)
                return
    if from_dir:
        raise InputError(f"{from_dir} has no sound copy of {pin.source}\nfix: run `opfit fleet mirror --to-dir` again")
    if (found := _fetch(pin.source, pin.version).digest) != pin.digest:
        raise InputError(
            f"{pin.source} has changed since it was locked: {lock_file} has {pin.digest}, and it is now {found}\n"
            "fix: find out why; `opfit fleet lock` accepts the new content"
        )
