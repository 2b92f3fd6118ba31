"""The values that a user gives a chart, as one mapping."""

from typing import Any

from opfit.data.paths import Path
from opfit.sources.charts import evaluated
from opfit.sources.options import Chart
from opfit.sources.values import secret_entries


def user_values(chart: Chart) -> dict[str, Any]:
    """A chart's files of values and its `--set`, without its defaults. Helm merges them, for a chart that has none."""
    if not (chart.values or chart.sets):
        return {}
    values: dict[str, Any] = evaluated(".Values", chart)
    return values


def secret_paths(chart: Chart) -> list[Path]:
    """The paths of the values that were decrypted, or read from a Secret. The chart's values must have been read."""
    return [path for path, _ in secret_entries(chart.values)]
