"""The Python API: load, fit, check. `import opfit` offers all of it."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opfit.checks import engine as checks
from opfit.checks.engine import Placement, Report
from opfit.checks.facts import Facts
from opfit.checks.nodes_file import read_nodes
from opfit.data.paths import ABSENT, format_path
from opfit.fitting import engine as fitting
from opfit.fitting.context import Context
from opfit.objects.resource import Resource
from opfit.objects.writer import write_resources
from opfit.profile.load import load_profile, profile_from_objects
from opfit.recipes.library import load_recipes
from opfit.results.findings import Finding, has_errors
from opfit.sources.load import load_sources, with_options
from opfit.system.errors import InputError, OperationError, OpfitError

__all__ = [
    "Change",
    "Finding",
    "InputError",
    "OperationError",
    "OpfitError",
    "Placement",
    "Report",
    "Resource",
    "Result",
    "check",
    "fit",
    "load",
]

File = str | os.PathLike[str]
Objects = Iterable[Resource | Mapping[str, Any]]
ProfileSource = File | Mapping[str, Any] | Sequence[File] | None


@dataclass(frozen=True)
class Change:
    """`old` is None for an insertion, and `new` for a removal."""

    object: str
    path: str
    old: Any
    new: Any
    setting: str


@dataclass(frozen=True)
class Result:
    """Fitted objects. Unless it is `ok`, they are incomplete."""

    changes: list[Change]
    findings: list[Finding]
    _fitted: fitting.Fitted = field(repr=False)

    @property
    def ok(self) -> bool:
        return not has_errors(self.findings)

    @property
    def objects(self) -> list[dict[str, Any]]:
        """They share parts with the input, so copy one before you edit it."""
        return [resource.body for resource in self._fitted.resources]

    def to_yaml(self) -> str:
        return write_resources(self._fitted.resources)


def load(
    *sources: File,
    namespace: str = "",
    values: Sequence[File] = (),
    sets: Sequence[str] = (),
    without_olm: bool = False,
) -> list[Resource]:
    """Read any SOURCE that the commands take. Each resource's `body` is its plain data. Raises InputError."""
    chart = {"values": _names(values), "sets": sets} if values or sets else {}
    return load_sources(with_options(_names(sources), chart, {}), namespace=namespace, without_olm=without_olm)


def fit(objects: Objects, profile: ProfileSource = None, *, recipes: Sequence[File] = ()) -> Result:
    """`profile` is a file, several files to layer, or a Profile or its spec as a dict. The input is not changed."""
    if isinstance(profile, Mapping):
        wanted = profile_from_objects([profile if "spec" in profile else {"spec": dict(profile)}])
    else:
        wanted = load_profile(_names([profile] if isinstance(profile, str | os.PathLike) else profile or ()))
    resources = [each if isinstance(each, Resource) else Resource(dict(each)) for each in objects]
    fitted = fitting.fit(resources, wanted, Context(recipes=load_recipes(_names(recipes))))
    changes = [
        Change(
            each.site.resource.label, format_path(each.site.path), _plain(each.old), _plain(each.new), str(each.cause)
        )
        for each in fitted.changes
    ]
    return Result(changes, fitted.findings, fitted)


def check(
    objects: Result | Objects,
    *,
    nodes: File | Iterable[Mapping[str, Any]] | None = None,
    node_port_range: range | None = None,
) -> Report:
    """Check the result of `fit`, or objects as they are. `nodes` is a file, or Node objects."""
    if isinstance(nodes, str | os.PathLike):
        facts = read_nodes(os.fspath(nodes))
    else:
        facts = Facts(nodes=None if nodes is None else list(map(dict, nodes)))
    result = objects if isinstance(objects, Result) else fit(objects)
    return checks.check(result._fitted, dataclasses.replace(facts, node_port_range=node_port_range))


def _names(files: Iterable[File]) -> list[str]:
    return [os.fspath(file) for file in files]


def _plain(value: Any) -> Any:
    return None if value is ABSENT else value
