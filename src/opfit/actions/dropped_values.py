"""Finding what a value that is no longer given did to a chart's Secrets, by rendering the chart with it again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from opfit.data.paths import Path, assign
from opfit.generated.given import SecretData, ValueChange, affected_keys, dropped_values
from opfit.generated.texts import texts_in
from opfit.objects.reader import read_resources
from opfit.objects.resource import Resource
from opfit.objects.secrets import is_secret, stored_data
from opfit.sources.charts import as_local
from opfit.sources.options import Chart
from opfit.sources.values import secret_values
from opfit.system.errors import InputError


class ChartValues(NamedTuple):
    """A chart, with the values that it was last given and those that it is given now."""

    chart: Chart
    earlier: Any
    now: Any


def value_change(charts: Sequence[ChartValues], render: Callable[[Chart], str]) -> ValueChange:
    """Compares the values of a release's charts. A chart is only rendered if some of its values are gone."""

    def secrets_with(chart: Chart, values: Any) -> dict[str, SecretData]:
        resources = read_resources(render(replace(chart, values=[secret_values("the earlier values", values)])))
        return {each.name: data_of(each) for each in resources if is_secret(each)}

    dropped, affected, is_uncertain = dict[Path, Any](), dict[str, set[str]](), False
    for chart, earlier, now in charts:
        own = dict(dropped_values(earlier, now))
        if not (texts := texts_in(own)):
            continue
        dropped |= own
        restored = now
        for path, value in own.items():
            restored = assign(restored, path, value)
        try:
            with as_local(replace(chart, values=(), sets=(), skips_schema=True)) as local:
                renders = [secrets_with(local, each) for each in (now, restored, restored)]
            affected |= affected_keys(renders, texts, now)
        except InputError:
            is_uncertain = True
    return ValueChange([each.now for each in charts], dropped, affected, is_uncertain)


def data_of(secret: Resource) -> SecretData:
    """A Secret's values as the server would store them."""
    data = stored_data(secret.body)
    return {str(key): str(value or "") for key, value in data.items()} if isinstance(data, dict) else {}
