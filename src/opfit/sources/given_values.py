"""The values that a chart is rendered with, and how Helm merges them."""

from typing import Any

from opfit.codec.documents import split_documents
from opfit.sources.charts import helm
from opfit.sources.options import Chart
from opfit.sources.user_values import user_values
from opfit.system.programs import program_output


def given_values(chart: Chart) -> list[Any]:
    """The user's values for a local chart, and then its own defaults."""
    defaults = program_output([helm(), "show", "values", "--", chart.location], chart.name)
    return [user_values(chart), *(each.value for each in split_documents(defaults, chart.name))]


def merged_values(lower: Any, upper: Any) -> Any:
    """Two layers of values as Helm merges them."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: merged_values(lower.get(key), value) for key, value in upper.items()}
