"""Which of a release's values must stay out of Git: those that end in a Secret, and those that look like a secret."""

import dataclasses
from collections.abc import Iterable
from functools import reduce
from typing import Any

from msgspec.structs import replace

from opfit.codec.loader import load
from opfit.data.paths import ABSENT, Path, assign, lookup
from opfit.fleet.init.found import FoundRelease, Values
from opfit.fleet.init.secret_shapes import looks_secret
from opfit.generated.given import SHORTEST_INSIDE, held_texts, outside_lists
from opfit.generated.texts import leaves, texts_in
from opfit.objects.reader import read_resources
from opfit.objects.resource import Body
from opfit.objects.secrets import is_secret, stored_data
from opfit.sources.charts import render_chart
from opfit.sources.options import Chart
from opfit.sources.values import plain_values, secret_values
from opfit.system.errors import InputError


def secret_paths(release: FoundRelease, chart: Chart) -> list[Path]:
    """The paths of the release's secret values. Raises InputError if its chart does not render."""
    given = dict(leaves(release.values))
    if not given:
        return []
    held = _in_secrets(release, chart)
    shown = {text for each in held | release.in_secrets for text in held_texts(each, given.values())}
    evident = [
        path
        for path, text in given.items()
        if path in release.secret_paths or text in shown or looks_secret(release.values, path, text)
    ]
    others = [path for path in given if path not in evident]
    if not (held and others):
        return evident
    stable = held & _in_secrets(release, chart)
    decoys = load(secret_values("", release.values).decoy)
    return [*evident, *_changing_secrets(release, chart, stable, decoys, others)]


def passwords_of(release: FoundRelease) -> set[str]:
    """The values that are secret wherever else they stand: those that look so, and those from a store of secrets."""
    return {
        text
        for path, text in leaves(release.values)
        if len(text) >= SHORTEST_INSIDE and (path in release.secret_paths or looks_secret(release.values, path, text))
    }


def with_copies_of(release: FoundRelease, passwords: set[str]) -> FoundRelease:
    """The release in which each value and patch that holds one of the passwords is secret too."""
    paths = [path for path, text in leaves(release.values) if any(each in text for each in passwords)]
    patches = [
        patch
        for patch in release.patches
        if _is_secret_patch(patch) or any(each in patch["patch"] for each in passwords)
    ]
    return dataclasses.replace(
        release, secret_paths=[*release.secret_paths, *paths], secret_patches=[*release.secret_patches, *patches]
    )


def _is_secret_patch(patch: Body) -> bool:
    body = load(patch["patch"])
    is_of_secret = lookup(patch, "target", "kind") == "Secret"
    return is_of_secret or any(looks_secret(body, path, text) for path, text in leaves(body))


def split(values: Values, secret: Iterable[Path]) -> tuple[Values, Values]:
    """The values without the secret ones, and those alone. Helm replaces a list whole, so one is never split."""
    public, private = values, Values()
    for path in secret:
        whole = outside_lists(path)
        public, private = assign(public, whole, ABSENT), assign(private, whole, lookup(values, *whole))
        for depth in range(len(whole) - 1, 0, -1):
            if not lookup(public, *whole[:depth]):
                public = assign(public, whole[:depth], ABSENT)
    return public, private


def _in_secrets(release: FoundRelease, chart: Chart) -> set[str]:
    """The values of the Secrets that the chart renders, in base64."""
    resources = read_resources(render_chart(chart, release.name, release.namespace), chart.name)
    return texts_in([stored_data(each.body) for each in resources if is_secret(each)])


def _changing_secrets(
    release: FoundRelease, chart: Chart, stable: set[str], decoys: Any, paths: list[Path]
) -> list[Path]:
    """Those of the values whose replacement changes a Secret, which finds one that the chart encodes or hashes."""
    values = reduce(lambda result, path: assign(result, path, lookup(decoys, *path)), paths, release.values)
    try:
        if stable <= _in_secrets(release, replace(chart, values=[plain_values("the trial values", values)])):
            return []
    except InputError:
        # A value that the chart takes only in certain forms is a choice, and no secret.
        if len(paths) == 1:
            return []
    if len(paths) == 1:
        return paths
    halves = paths[: len(paths) // 2], paths[len(paths) // 2 :]
    return [path for half in halves for path in _changing_secrets(release, chart, stable, decoys, half)]
