"""What a tree remembers of a release's values, so that a Secret does not lose one that is no longer given.

An inventory holds the values themselves. A tree is for Git, so it only has their paths and types.
"""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec

from opfit.actions.dropped_values import ChartValues, data_of, value_change
from opfit.codec.documents import split_documents
from opfit.fleet.fleet import Member
from opfit.generated.given import HeldPaths, held_paths
from opfit.objects.resource import Resource
from opfit.objects.secrets import is_encrypted, is_secret
from opfit.results.findings import Finding
from opfit.sources.charts import render_chart
from opfit.sources.given_values import merged_values
from opfit.sources.options import Chart
from opfit.sources.values import read_values

GIVEN_FILE = ".opfit-given"


class _GivenRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    # Each chart's values, with a stand-in for every text and number.
    values: list[Any] = []
    # By a Secret's name, where it shows them.
    held: dict[str, HeldPaths] = {}


def given_record(secrets: Sequence[Resource], charts: Sequence[Chart]) -> str:
    """The text of `GIVEN_FILE`. `secrets` are those that hold more than their charts' defaults."""
    values = list(map(_values_of, charts)) if secrets else []
    held = {each.name: paths for each in secrets if (paths := held_paths(data_of(each), values))}
    record = _GivenRecord(1, list(map(_stand_in, values)), dict[str, HeldPaths](held))
    return msgspec.json.format(msgspec.json.encode(record, order="sorted")).decode() + "\n"


def lost_value_findings(
    member: Member, directory: Path, earlier: Sequence[Resource], now: Sequence[Resource], accepted: Set[str]
) -> Iterator[Finding]:
    """An error for each of the `earlier` Secrets in a release's directory that would lose a given value."""
    secrets = [e for e in earlier if is_secret(e) and not is_encrypted(e) and e.label.lower() not in accepted]
    if not (secrets and member.charts):
        return
    record, release = _read_record(directory), member.release
    values: list[Any] = [*(record.values if record else ()), *({} for _ in member.charts)]
    charts = [ChartValues(chart, own, _values_of(chart)) for chart, own in zip(member.charts, values, strict=False)]
    change = value_change(charts, lambda chart: render_chart(chart, release.name, release.namespace))
    for secret in secrets:
        old, held = data_of(secret), record.held.get(secret.name, {}) if record else None
        # A Secret that moves to another namespace keeps its name.
        namesakes = [each for each in now if is_secret(each) and each.name == secret.name]
        if successor := min(namesakes, key=lambda each: each.ref != secret.ref, default=None):
            keys = [] if is_encrypted(successor) else change.lost_keys(secret.name, old, data_of(successor), held)
        else:
            keys = list(old) if change.is_only_copy(secret.name, old, held) else []
        if keys:
            yield change.refusal(secret, keys, held)


def _read_record(directory: Path) -> _GivenRecord | None:
    """The record in a release's directory. An opfit before 0.2 wrote none."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((directory / GIVEN_FILE).read_bytes(), type=_GivenRecord)
    return None


def _values_of(chart: Chart) -> Any:
    texts = map(read_values, chart.values)
    documents = (document.value for each in texts for document in split_documents(each.text, each.name))
    return reduce(merged_values, filter(None, documents), {})


def _stand_in(value: Any) -> Any:
    """A value of the same shape that says nothing of this one. Switches and blanks stay."""
    if isinstance(value, dict):
        return {str(key): _stand_in(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_stand_in, value))
    if value in (None, "") or isinstance(value, bool):
        return value
    # The text is valid as a name and as base64, and a chart may loop as often as a number says.
    return "redacted" if isinstance(value, str) else 7
