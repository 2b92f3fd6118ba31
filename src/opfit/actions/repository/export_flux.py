"""`export flux --path`: one cluster of a Flux repository, fitted by overlays in a directory of its own."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from opfit.actions.release import Release
from opfit.actions.repository.edits import is_empty
from opfit.actions.repository.flux_patches import ClusterOptions, PatchMaker, cluster_edits
from opfit.cache.entries import forget_inputs
from opfit.export.gitops.overlay_tree import overlay_name, overlay_tree
from opfit.output.record import RECORD, actual_record, record_of
from opfit.output.secrets import SecretOrigin
from opfit.output.writer import writing
from opfit.repository.flux.reader import FluxCluster, read_flux
from opfit.repository.flux.restore import original_of, restoring_edits
from opfit.repository.flux.sources import flux_tree
from opfit.repository.model import Declaration
from opfit.repository.tree import Tree, is_inside, joined, work_tree_of
from opfit.results.codes import Code
from opfit.results.findings import Finding
from opfit.system.activity import activity
from opfit.system.errors import InputError

_SECRET_VARIABLE = SecretOrigin("what a variable from a Secret stands for", "take that variable from a ConfigMap")


class EditedFile(Struct, frozen=True):
    """A file of the cluster's directory. Either text is None where it does not exist."""

    as_read: str | None
    text: str | None


class ClusterExport(Struct, frozen=True):
    """The files that fit one cluster. With an error among the findings, write none of them."""

    root: str
    out: str
    # By their paths in `out`.
    overlays: dict[str, str]
    secrets: dict[str, SecretOrigin]
    # By their paths on this machine.
    edited: dict[str, EditedFile]
    # The files whose content would change.
    stale: list[str]
    # "fitted", "unchanged", "skipped" or "unopened", for each release.
    releases: dict[Declaration, str]
    findings: list[Finding]

    def write(self, *, write_secrets: bool = False) -> None:
        if not self.stale:
            return
        with writing(self.root, write_secrets=write_secrets) as writer:
            if self.overlays:
                writer.put_directory(self.out, self.overlays, self.secrets)
            elif os.path.exists(self.out):
                writer.remove_directory(self.out)
            for path, file in self.edited.items():
                if file.text is None:
                    writer.remove_file(path, as_read=file.as_read or "")
                else:
                    writer.put_file(path, file.text, as_read=file.as_read, is_new=file.as_read is None)


def export_cluster(given: Release, options: ClusterOptions) -> ClusterExport:
    """Works out the files for the profile and the recipes of `given`, and writes none yet."""
    if given.profile.namespace_moves:
        raise InputError("an overlay cannot move a namespace, since Flux would delete the old one: move it in Git")
    forget_inputs()
    actual = flux_tree(work_tree_of(options.path))
    directory, out = actual.path_of(options.path), actual.path_of(options.out)
    _refuse_bad_out(actual, directory, out, options.out)
    as_read = {each: actual.read(each) for each in actual.files_under(directory) if not is_inside(each, out)}
    # An edit that is saved from now on is noticed when the files are written.
    actual = actual.edited({path: text.decode() for path, text in as_read.items() if _is_utf8_yaml(path, text)})
    restored = restoring_edits(actual, directory)
    with activity(f"reading {options.path}"):
        cluster = read_flux(actual.edited({**restored, out: None}), directory, upstream=True)
    maker = PatchMaker(cluster, cluster_edits(cluster, given, options), given.profile, actual, out)
    with activity("confirming the overlays"):
        texts, refusals = overlay_tree(cluster, maker.changes(), out)
    findings = [*maker.findings, *refusals]
    if not is_empty(given.profile):
        findings += _dropped_overlays(cluster, actual, out)
    overlays = {os.path.relpath(path, out): text for path, text in sorted(texts.items()) if is_inside(path, out)}
    edits = restored | {path: text for path, text in texts.items() if not is_inside(path, out)}
    edited = {
        actual.shown(path): EditedFile(old, text)
        for path, text in sorted(edits.items())
        if text != (old := actual.text(path) if actual.is_file(path) else None)
    }
    stale = [*edited, *(os.path.join(options.out, each) for each in _stale(options.out, overlays))]
    secrets = {name: _SECRET_VARIABLE for name in overlays if os.path.basename(name) in maker.with_secrets}
    return ClusterExport(actual.root, options.out, overlays, secrets, edited, stale, maker.outcomes, findings)


def _is_utf8_yaml(path: str, content: bytes) -> bool:
    return (
        path.endswith((".yaml", ".yml"))
        and content.decode(errors="replace").encode() == content
        and b"\0" not in content
    )


def _refuse_bad_out(tree: Tree, directory: str, out: str, shown: str) -> None:
    if is_inside(out, "..") or is_inside(directory, out):
        raise InputError(f"--out {shown} has to be a directory of its own in the repository, such as fitted/CLUSTER")
    if tree.is_ignored(joined(out, "overlay/kustomization.yaml")):
        raise InputError(
            f".sourceignore keeps {shown} from Flux: choose another --out, or add !/{out.split('/')[0]}/ to it"
        )
    if (original := original_of(tree, out)) and original.cluster != directory and tree.is_directory(original.cluster):
        raise InputError(f"{shown} has the overlays of {original.cluster}: give each cluster its own --out")


def _stale(out: str, overlays: dict[str, str]) -> list[str]:
    """The files of `out` that differ from these."""
    wanted, actual = (set(record.splitlines()) for record in (record_of(overlays), actual_record(Path(out))))
    names = sorted({os.fsdecode(line.partition(b"  ")[2]) for line in wanted ^ actual})
    return names or ([RECORD] if bool(overlays) != Path(out, RECORD).is_file() else [])


def _dropped_overlays(cluster: FluxCluster, actual: Tree, out: str) -> Iterator[Finding]:
    """An error for each Kustomization that fails now, and so would lose its overlay and those of all below it."""
    for declaration in cluster.unopened:
        if declaration.kind == "Kustomization" and actual.is_directory(joined(out, overlay_name(declaration))):
            message = f"{declaration.key} cannot be opened now, and would lose the overlay that fits it"
            yield declaration.error(Code.RELEASE_UNOPENED, message, "mend that first")
