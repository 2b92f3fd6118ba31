"""Remote sources: fetched once, held to the lock, and kept by digest so that later commands need no network."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from opfit.cache.store import cache_directory, put
from opfit.cluster import parallel
from opfit.fleet.fleet import Fleet, Member
from opfit.fleet.lock import Lock, Pin, Remote, read_lock, remote_of
from opfit.objects.reader import read_resources
from opfit.sources.chart_address import mirrored_address
from opfit.sources.charts import chart_version, pull_chart
from opfit.sources.download import download, shown_url
from opfit.sources.options import Chart, Manifests, Source
from opfit.system.activity import activity
from opfit.system.errors import InputError
from opfit.system.files import decode, scratch_directory

# The folder of an image directory that holds the sources.
_CARRIED = "sources"
_UNTAGGED_OCI = re.compile(r"oci://.*/([^/:@]+)")


def remotes_of(members: Iterable[Member]) -> dict[Remote, Member]:
    """Each remote source, with a release that has it."""
    return {remote: member for member in members for remote in map(remote_of, member.release.sources) if remote}


def fetch_all(remotes: Iterable[Remote]) -> list[Pin]:
    """Downloads these sources into the cache, and pins them as they are now."""
    with activity("fetching the remote sources"):
        return parallel.each(_fetch, remotes)


def resolved(fleet: Fleet, from_dir: str | None = None) -> Fleet:
    """The fleet with its lock applied. `from_dir` is a directory that `carry` wrote."""
    return with_lock(fleet, obtained(fleet, from_dir))


def obtained(fleet: Fleet, from_dir: str | None = None) -> Lock:
    """The fleet's lock, once the cache holds its sources. Without a lock file, it pins them as they are now."""
    lock, remotes = read_lock(fleet), remotes_of(fleet.members)
    if lock is None:
        return Lock(fetch_all(remotes))
    pins = {pin.source: pin for pin in lock.sources}
    unlocked = [
        f"{member.place.file}:{member.place.line}: {remote} is not in {fleet.lock_file}\nfix: opfit fleet update"
        for remote, member in remotes.items()
        if remote not in pins
    ]
    if unlocked:
        raise InputError(*unlocked)
    obtain_all((pins[remote] for remote in remotes), fleet, from_dir)
    return lock


def obtain_all(pins: Iterable[Pin], fleet: Fleet, from_dir: str | None = None) -> None:
    """Brings each pinned source into the cache. One that has to be fetched is refused if it differs from its pin."""
    mirrors = sorted({member.release.profile.chart_mirror for member in fleet.members} - {""})
    with activity("fetching the remote sources"):
        parallel.each(lambda pin: _obtain(pin, fleet.lock_file, from_dir, mirrors), pins)


def refuse_moved_tags(pins: Iterable[Pin], lock_file: str) -> None:
    """Raises InputError if the tag of a chart in a registry no longer leads to the archive that was locked."""
    for pin in pins:
        if pin.address.startswith("oci://") and "@" not in pin.address:
            version = pin.tag if _UNTAGGED_OCI.fullmatch(pin.address) else ""
            _refuse_changed(pin, _digest(_chart(Chart(pin.address, version=version))[0]), lock_file)


def with_lock(fleet: Fleet, lock: Lock) -> Fleet:
    """The fleet with each remote source replaced by its copy in the cache, and the images' pins in each profile."""
    pins = {pin.source: pin for pin in lock.sources}

    def locked(member: Member) -> Member:
        profile = member.release.profile
        if lock.images:
            own = profile.images
            users = {name: user for name, user in lock.users.items() if name not in own.digests} | own.users
            profile = profile.then({"images": {"digests": lock.images | own.digests, "users": users}})
        sources = [_local(source, pins) for source in member.release.sources]
        return replace(member, release=replace(member.release, sources=sources, profile=profile))

    return fleet.with_members(locked)


def local_copy(chart: Chart) -> Chart:
    """The chart on this machine. A remote one is fetched into the cache as it is now."""
    remote = remote_of(chart)
    return _from_cache(chart, _fetch(remote)) if remote else chart


def carry(pins: Iterable[Pin], directory: str) -> None:
    """Copies these sources from the cache into a directory of images."""
    for pin in pins:
        file = Path(directory, _CARRIED, cached_file(pin).name)
        put(file, cached_file(pin).read_bytes())
        file.chmod(0o644)


def _local(source: Source | str, pins: Mapping[Remote, Pin]) -> Source | str:
    if (remote := remote_of(source)) is None:
        return source
    if isinstance(source, Chart):
        return _from_cache(source, pins[remote])
    return Manifests(str(cached_file(pins[remote])), shown_url(remote.url))


def _from_cache(chart: Chart, pin: Pin) -> Chart:
    return replace(chart, location=str(cached_file(pin)), repo="", version="", title=shown_url(pin.source.chart))


def cached_file(pin: Pin) -> Path:
    return cache_directory("sources") / (pin.digest.replace(":", "-") + (".tgz" if pin.source.chart else ".yaml"))


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def _fetch(remote: Remote, version: str | None = None) -> Pin:
    """Downloads a source into the cache. `version` takes the place of the remote's own."""
    if remote.url:
        content, found = _manifests(remote.url), ""
    else:
        content, found = _chart(
            Chart(remote.chart, repo=remote.repo, version=remote.version if version is None else version)
        )
    pin = Pin(remote, _digest(content), found)
    put(cached_file(pin), content)
    return pin


def _manifests(url: str) -> bytes:
    """The file at a URL. What holds no objects, such as a login page, is refused."""
    content, title = download(url), shown_url(url)
    if not read_resources(decode(content, title), title):
        raise InputError(f"{title}: is empty: it holds no Kubernetes object")
    return content


def _chart(chart: Chart) -> tuple[bytes, str]:
    """A chart's archive, and the version to ask for to get it again."""
    with scratch_directory() as scratch:
        archive = Path(pull_chart(chart, scratch))
        content, version = archive.read_bytes(), chart_version(str(archive))
    # A registry goes by its tag, which need not be the chart's version. Helm names the file after the tag.
    if (address := _UNTAGGED_OCI.fullmatch(chart.location)) and archive.stem.startswith(f"{address[1]}-"):
        version = archive.stem.removeprefix(f"{address[1]}-")
    return content, version


def _fetch_again(pin: Pin) -> Pin:
    """Asks for the version that was found, and else as the Fleet file does, whose address may hold a tag or digest."""
    if pin.version and pin.version != pin.source.version:
        with suppress(InputError):
            if (found := _fetch(pin.source, pin.version)).digest == pin.digest:
                return found
    return _fetch(pin.source)


def _obtain(pin: Pin, lock_file: str, from_dir: str | None, mirrors: Iterable[str]) -> None:
    file = cached_file(pin)
    for copy in (file, Path(from_dir, _CARRIED, file.name)) if from_dir else (file,):
        with suppress(OSError):
            if _digest(content := copy.read_bytes()) == pin.digest:
                if copy != file:
                    put(file, content)
                return
    if from_dir:
        raise InputError(f"{from_dir} has no sound copy of {pin.source}\nfix: run `opfit fleet mirror --to-dir` again")
    for address in [mirrored_address(mirror, pin.address) for mirror in mirrors if pin.source.chart]:
        with suppress(InputError):
            if _fetch(Remote(chart=address), pin.tag).digest == pin.digest:
                return
    _refuse_changed(pin, _fetch_again(pin).digest, lock_file)


def _refuse_changed(pin: Pin, found: str, lock_file: str) -> None:
    if found != pin.digest:
        raise InputError(
            f"{pin.source} has changed since it was locked: {lock_file} has {pin.digest}, and it is now {found}\n"
            "fix: find out why; `opfit fleet lock` accepts the new content"
        )
