"""The tree that `fleet render` writes: DIR/CLUSTER/RELEASE. Nothing else in DIR is touched."""

import re
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opfit.export.directory import RECORD, actual_record, record_of, refuse_foreign, write_files
from opfit.fleet.fleet import Member
from opfit.fleet.generated import with_earlier_values
from opfit.fleet.render import RenderedFleet, RenderedRelease
from opfit.system.errors import OperationError
from opfit.system.files import write_file

_STAGING = ".opfit-staging"
_INDEX = ".opfit-fleet-"
_KEY = re.compile(r"^[a-z0-9][\w.-]*/[a-z0-9][\w-]*$", re.MULTILINE)


def written_releases(directory: str, fleet_name: str) -> list[str]:
    """The CLUSTER/RELEASE directories that this fleet has written there."""
    index = _index(directory, fleet_name)
    return _KEY.findall(index.read_text(errors="replace")) if index.is_file() else []


def stale_releases(rendered: RenderedFleet, directory: str) -> dict[str, str]:
    """What a write would do to each CLUSTER/RELEASE: created, updated or removed. Nothing is written."""
    changes = {}
    for member, release in rendered.releases.items():
        target = Path(directory, member.key)
        record = record_of(files_beside(release, target)) if release.generated else release.record
        if not (target / RECORD).is_file() or actual_record(target) != record:
            changes[member.key] = "updated" if target.exists() else "created"
    wanted = {member.key for member in rendered.releases}
    for key in written_releases(directory, rendered.fleet.name):
        if key not in wanted and rendered.selection.covers(*key.split("/")) and Path(directory, key).exists():
            changes[key] = "removed"
    return changes


def write_tree(rendered: RenderedFleet, directory: str) -> dict[str, str]:
    """Gives what was done, as `stale_releases` does. All is staged first, and then moved into place."""
    if not rendered.ok:
        raise OperationError(f"{directory} is not written, because the fleet has errors")
    root, members = Path(directory), {member.key: member for member in rendered.releases}
    try:
        _recover(root)
        changes = stale_releases(rendered, directory)
        _refuse_other_fleets(directory, rendered.fleet.name, {*changes, *members})
        for key in changes:
            refuse_foreign(root / key, str(root / key))
        written = {*written_releases(directory, rendered.fleet.name), *members}
        if changes:
            _stage(root, {members[key]: rendered.releases[members[key]] for key in changes if key in members})
            with _uninterrupted():
                _write_index(directory, rendered.fleet.name, written)
                _swap(root, list(changes))
        _write_index(directory, rendered.fleet.name, {key for key in written if (root / key).exists()})
    except OSError as error:
        raise OperationError(f"cannot write {directory}: {(error.strerror or 'failed').lower()}") from None
    finally:
        with suppress(OSError):
            _recover(root)
    return changes


def files_beside(release: RenderedRelease, target: Path) -> dict[str, str]:
    """The release's files, with the generated values that `target` has."""
    return with_earlier_values(release.files(), release.generated, target) if release.generated else release.files()


def _refuse_other_fleets(directory: str, fleet_name: str, keys: set[str]) -> None:
    for index in Path(directory).glob(f"{_INDEX}*"):
        other = index.name.removeprefix(_INDEX)
        if other != fleet_name and (taken := keys.intersection(written_releases(directory, other))):
            raise OperationError(
                f"{min(taken)} in {directory} was written by the fleet {other}\n"
                f"fix: choose another --out; if this fleet was renamed, rename {index.name} too"
            )


def _stage(root: Path, releases: dict[Member, RenderedRelease]) -> None:
    write_file(str(root / _STAGING / ".gitignore"), "*\n")
    for member, release in releases.items():
        write_files(root / _STAGING / "new" / member.key, files_beside(release, root / member.key))


def _swap(root: Path, keys: list[str]) -> None:
    for key in keys:
        new, old = root / _STAGING / "new" / key, root / _STAGING / "old" / key
        if (root / key).exists():
            old.parent.mkdir(parents=True, exist_ok=True)
            (root / key).rename(old)
        if new.exists():
            (root / key).parent.mkdir(exist_ok=True)
            new.rename(root / key)
        elif not any((root / key).parent.iterdir()):
            (root / key).parent.rmdir()


def _recover(root: Path) -> None:
    """After a kill between two renames, a release's directory is still in the staging area. It is put back."""
    staging = root / _STAGING
    for old in staging.glob("old/*/*"):
        key = old.relative_to(staging / "old")
        if (staging / "new" / key).exists() and not (root / key).exists():
            old.rename(root / key)
    if staging.exists():
        shutil.rmtree(staging)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _index(directory: str, fleet_name: str) -> Path:
    return Path(directory, _INDEX + fleet_name)


def _write_index(directory: str, fleet_name: str, keys: set[str]) -> None:
    if keys != set(written_releases(directory, fleet_name)):
        write_file(str(_index(directory, fleet_name)), "".join(f"{key}\n" for key in sorted(keys)))
