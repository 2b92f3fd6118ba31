"""A fitted object in the spelling that Flux substitutes: its `${VARIABLES}` stay, and no new one appears."""

import re
from typing import Any

from msgspec.structs import replace

from opfit.codec.scalars import resolve
from opfit.data.patch import differences
from opfit.data.paths import lookup
from opfit.export.gitops.helm_release import HelmEdit
from opfit.objects.resource import Body
from opfit.objects.writer import write_resources
from opfit.repository.flux.objects import Applied
from opfit.repository.flux.variables import Variables, escaped
from opfit.sources.given_values import merged_values

# A shorter value, or one with other characters, is too likely to stand in a new text by chance.
_TELLING_VALUE = re.compile(r"(?!true$|false$)[\w./:@-]{3,}")


def with_variables(applied: Applied, fitted: Body, variables: Variables) -> Body:
    """What `applied.written` has to be, so that Flux makes `fitted` of it."""
    if not variables.apply_to(applied.written):
        return fitted
    spellings = {
        value: written
        for written, value in variables.pieces(write_resources([applied.written]))
        if written.startswith("${") and (written == value or _TELLING_VALUE.fullmatch(value))
    }
    return dict(_Speller(variables, spellings).changed(applied.written.body, applied.resource.body, fitted))


def edit_with_variables(release: Applied, edit: HelmEdit, variables: Variables) -> HelmEdit:
    """An edit for a HelmRelease's own file, in the spelling that Flux substitutes."""
    spec = with_variables(release, edit.applied_to(release.resource.body, is_recorded=False), variables)["spec"]
    return replace(
        edit,
        values=_picked(spec.get("values"), edit.values),
        upstream=merged_values(edit.upstream, lookup(release.written.body, "spec", "values") or {}),
        patches=spec["postRenderers"][-1]["kustomize"]["patches"] if edit.patches else [],
    )


def _picked(values: Any, keys: Any) -> Any:
    """The part of `values` that has the shape of `keys`."""
    if isinstance(keys, dict) and keys:
        return {key: _picked(lookup(values, key), inner) for key, inner in keys.items()}
    return values


def freezes_secret(applied: Applied, respelled: Body) -> bool:
    """Whether a field that had a variable from a Secret has been given a text without it."""
    for path, _, _ in differences(applied.resource.body, applied.decoy.body):
        before, after = (str(lookup(body, *path)) for body in (applied.written.body, respelled))
        if before != after and after.count("${") < max(before.count("${"), 1):
            return True
    return False


class _Speller:
    def __init__(self, variables: Variables, spellings: dict[str, str]) -> None:
        self._variables, self._spellings = variables, spellings
        words = (
            re.escape(each) if each.startswith("$") else rf"(?<![A-Za-z0-9]){re.escape(each)}(?![A-Za-z0-9])"
            for each in sorted(spellings, key=len, reverse=True)
        )
        self._known = re.compile(f"({'|'.join(words) or '(?!)'})")

    def changed(self, written: Any, old: Any, new: Any) -> Any:
        """The spelling of `new`, where `written` was that of `old`."""
        if new == old and type(new) is type(old):
            return written
        if all(isinstance(each, dict) for each in (written, old, new)) and len(written) == len(old):
            keys = dict(zip(old, written, strict=True))
            return {
                keys.get(key, key): self.changed(written[keys[key]], old[key], item) if key in old else self.fresh(item)
                for key, item in new.items()
            }
        if all(isinstance(each, list) for each in (written, old, new)) and len(written) == len(old):
            places = [old.index(item) if item in old else at for at, item in enumerate(new)]
            return [
                self.changed(written[at], old[at], item) if at < len(old) else self.fresh(item)
                for at, item in zip(places, new, strict=True)
            ]
        return self._edited_text(written, new) if isinstance(written, str) and isinstance(new, str) else self.fresh(new)

    def fresh(self, value: Any) -> Any:
        """The spelling of a new value, which may repeat what a variable of the object stands for."""
        if isinstance(value, dict):
            return {key: self.fresh(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.fresh, value))
        # A variable alone would turn a quoted number into a number.
        if not isinstance(value, str) or resolve(value) != value:
            return value
        pieces = self._known.split(value)
        return "".join(self._spellings[each] if at % 2 else escaped(each) for at, each in enumerate(pieces))

    def _edited_text(self, written: str, new: str) -> str:
        """The pieces at either end that have not changed keep their spelling."""
        pieces, start, end = list(self._variables.pieces(written)), "", ""
        while pieces and new.endswith(pieces[-1][1]):
            spelling, value = pieces.pop()
            new, end = new.removesuffix(value), spelling + end
        while pieces and new.startswith(pieces[0][1]):
            spelling, value = pieces.pop(0)
            new, start = new.removeprefix(value), start + spelling
        return f"{start}{self.fresh(new)}{end}"
