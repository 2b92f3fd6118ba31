"""Turns placements into the new texts of a repository's files, with all that an earlier export wrote taken out."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, partial
from typing import NamedTuple

from opfit.actions.export_argocd.plan import CONTROLLER_FIX, PlacedEdit, cannot_carry
from opfit.data.patch import differences
from opfit.data.paths import Path, assign, format_path
from opfit.export.gitops.patches import inline_patch
from opfit.objects.resource import Body, Resource
from opfit.output.secrets import SecretOrigin
from opfit.repository.argocd.checkout import Checkout
from opfit.repository.argocd.model import GROUP, AppSource, Declared
from opfit.repository.argocd.originals import (
    RECORD,
    EditableFile,
    FieldEdit,
    field_edits,
    name_of,
    record_text,
    recorded_edits,
)
from opfit.repository.argocd.plain_sources import is_manifest
from opfit.repository.argocd.reader import ArgoCluster, override_name
from opfit.repository.argocd.record import unfitted
from opfit.repository.tree import joined
from opfit.results.findings import Finding
from opfit.sources.given_values import merged_values
from opfit.system.errors import InputError

_OUT_FIX = "give the root of the repository as --out"
_SHARED_FIX = "export them together, or give each cluster a Kustomize directory of its own"


class _Refused(InputError):
    def __init__(self, reason: str, fix: str) -> None:
        super().__init__(reason)
        self.fix = fix


class _Step(NamedTuple):
    """A change to one object of one file."""

    file: str
    name: str
    change: Callable[[Body], Body]
    # Its owner in the record beside the file. None for a change that the object's own annotation records.
    owner: str | None = ""


class FileEditor:
    """The files after some placements. Only those that `may_edit` allows, by their paths in the tree, change.

    `kept` has the declaring objects to restore, each with the paths of its sources that stay as they are.
    """

    def __init__(
        self,
        actual: Checkout,
        cluster: ArgoCluster,
        current: Collection[AppSource],
        kept: Mapping[Declared, set[Path]],
        may_edit: Callable[[str], bool],
    ) -> None:
        self._actual, self._cluster, self._may_edit = actual, cluster, may_edit
        self.secrets: dict[str, SecretOrigin] = {}
        self._files: dict[str, EditableFile] = {}
        # The record of each directory.
        self._records: dict[str, list[FieldEdit]] = {}
        plain = {file for source in current for file in _own_files(source)} | {each.overlay for each in kept}
        self._restore(set(filter(may_edit, plain - {""})), kept)
        by_object: dict[tuple[str, str], list[Declared]] = {}
        for each in cluster.declared:
            if each.written and may_edit(each.file):
                by_object.setdefault((each.file, name_of(each.written.body)), []).append(each)
        for (file, name), users in by_object.items():
            if all(each in kept for each in users):
                self._file(file).change(name, partial(_unfitted, kept={path for each in users for path in kept[each]}))

    def place(self, placement: PlacedEdit) -> Finding | None:
        """Makes the placement's edit, or none of it and gives the reason."""
        steps_of = {"declaration": self._declaration, "override": self._override, "manifests": self._manifests}
        drafts: dict[str, EditableFile] = {}
        edits: list[tuple[str, FieldEdit]] = []

        def recording(step: _Step, body: Body) -> Body:
            new = step.change(body)
            if step.owner is not None:
                edits.extend((step.file, each) for each in field_edits(step.file, body, new, step.owner))
            return new

        try:
            for step in steps_of[placement.place](placement):
                self._require(step.file)
                draft = drafts.setdefault(step.file, self._file(step.file).copy())
                draft.change(step.name, partial(recording, step))
                draft.check(step.name)
        except InputError as error:
            sources = [each for each, edit in placement.sources.items() if edit or placement.bodies]
            return cannot_carry(sources, str(error), error.fix if isinstance(error, _Refused) else CONTROLLER_FIX)
        self._files |= drafts
        for file, edit in edits:
            self._record(os.path.dirname(file)).append(edit)
        if placement.secret:
            # The record repeats what was written.
            records = (joined(os.path.dirname(file), RECORD) for file, _ in edits)
            self.secrets |= dict.fromkeys([*drafts, *records], placement.secret)
        return None

    def texts(self) -> dict[str, str | None]:
        """The text of each file that was looked at, and of the records. None stands for no file."""
        records = {joined(directory, RECORD): record_text(edits) for directory, edits in self._records.items()}
        return {path: each.text() for path, each in self._files.items()} | records

    def _restore(self, files: set[str], kept: Mapping[Declared, set[Path]]) -> None:
        """Undoes the recorded edits of these plain files, except an overlay's patches for sources that stay."""
        whole = {(each.overlay, each.resource.label) for each in self._cluster.declared if each not in kept}
        staying = {(each.overlay, _owner(each, path)) for each, paths in kept.items() for path in paths}
        for directory in set(map(os.path.dirname, files)):
            record, self._records[directory] = self._record(directory), []
            for edit in reversed(record):
                file = joined(directory, edit.file)
                if file not in files or (file, edit.owner) in staying or (file, edit.owner.partition(" ")[0]) in whole:
                    self._records[directory].insert(0, edit)
                else:
                    self._file(file).change(edit.object, edit.undone)

    def _declaration(self, placement: PlacedEdit) -> Iterator[_Step]:
        declared, path = placement.source.declared, placement.source.declared_path
        if not declared.overlay:
            assert declared.written
            yield _Step(
                declared.file, name_of(declared.written.body), partial(placement.edit.written_into, path=path), None
            )
            return
        old = declared.resource
        new = old.with_body(old.body | {"spec": placement.edit.written_into(old.body, path)["spec"]})
        # A target also matches the name that an object had before it got a prefix.
        target = {"group": GROUP, "kind": old.kind, "name": (declared.written or old).name.replace(".", r"\.")}
        patch = {"target": target, "patch": inline_patch(old, new)}
        owner = _owner(declared, path)
        yield _Step(declared.overlay, "", lambda body: body | {"patches": [*(body.get("patches") or ()), patch]}, owner)

    def _override(self, placement: PlacedEdit) -> Iterator[_Step]:
        source = placement.source
        override = placement.edit.as_override(source)
        self._refuse_shared(source)
        yield _Step(
            joined(source.directory, override_name(source)), "", lambda body: merged_values(body or {}, override)
        )

    def _manifests(self, placement: PlacedEdit) -> Iterator[_Step]:
        self._refuse_shared(placement.source)
        for position, fitted in placement.bodies.items():
            built = placement.source.objects[position]
            old = built.resource.body
            yield _Step(built.file, name_of(old), partial(_with_differences, old=old, new=fitted))

    def _file(self, path: str) -> EditableFile:
        if path not in self._files:
            tree = self._actual.tree
            self._files[path] = EditableFile(tree.text(path) if tree.is_file(path) else None, self._actual.shown(path))
        return self._files[path]

    def _record(self, directory: str) -> list[FieldEdit]:
        if directory not in self._records:
            self._records[directory] = recorded_edits(self._actual.tree, directory)
        return self._records[directory]

    def _require(self, file: str) -> None:
        if not self._may_edit(file):
            raise _Refused(f"that needs an edit of {self._actual.shown(file)}, which is outside --out", _OUT_FIX)

    def _refuse_shared(self, source: AppSource) -> None:
        """Raises _Refused if an edit in the source's directory would also reach a cluster that is not exported."""
        named = re.compile(rf"""\bpath"?: *["']?(?:\./|/)?{re.escape(source.directory)}/?["']?\s*(?:[,}}#]|$)""", re.M)
        for file, text in self._other_declarations.items():
            if named.search(text) and (source.type == "directory" or source.application.name in text):
                reason = f"{self._actual.shown(file)} deploys {source.directory} too, and is not in this export"
                raise _Refused(reason, _SHARED_FIX)

    @cached_property
    def _other_declarations(self) -> dict[str, str]:
        reached = {each.file for each in self._cluster.declared}
        charts = tuple(f"{each.directory}/" for each in self._cluster.sources if each.type == "helm")
        files = (each for each in self._actual.files if is_manifest(each) and not each.startswith(charts))
        texts = {each: self._actual.tree.read(each).decode(errors="replace") for each in files if each not in reached}
        return {file: text for file, text in texts.items() if GROUP in text}


def _own_files(source: AppSource) -> list[str]:
    """The plain files that an export may have edited for this source."""
    manifests = [each.file for each in source.objects] if source.type == "directory" else []
    return [*manifests, joined(source.directory, override_name(source))] if source.directory else []


def _owner(declared: Declared, path: Path) -> str:
    return f"{declared.resource.label} {format_path(path)}"


def _unfitted(body: Body, kept: set[Path]) -> Body:
    return unfitted(Resource(body), kept)


def _with_differences(body: Body, old: Body, new: Body) -> Body:
    """The body with the changes that lead from `old` to `new`. Two Applications may have one directory."""
    if body.get("spec") not in (old.get("spec"), new.get("spec")) and GROUP not in str(body.get("apiVersion")):
        raise _Refused(f"another Application needs other changes in {Resource(body).label}", _SHARED_FIX)
    for path, _, value in differences(old, new):
        body = assign(body, path, value)
    return body
