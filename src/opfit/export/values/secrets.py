"""Which derived values repeat a secret."""

from collections.abc import Iterable
from typing import Any

from opfit.data.paths import Path, lookup
from opfit.export.values.facts import with_data_opened
from opfit.export.values.renderer import Values
from opfit.objects.resource import Resource
from opfit.objects.secrets import is_secret
from opfit.sources.options import ValuesText
from opfit.sources.values import scalars_in, secret_entries


def keys_with_secrets(
    values: Values, keys: Iterable[Path], given: Iterable[str | ValuesText], objects: Iterable[Resource], profile: Any
) -> list[Path]:
    """Those of `keys` that are made from a secret among the `given` values, or hold what a Secret in `objects` does."""
    secrets = list(secret_entries(given))
    bodies = (with_data_opened(each).body for each in objects if is_secret(each))
    # A chart may also have put a secret into an entry of its own, which a derived list then has to repeat.
    texts = _texts([[value for _, value in secrets], *([e.get("data"), e.get("stringData")] for e in bodies)])
    texts -= _texts(profile)

    def holds_one(key: Path) -> bool:
        value = lookup(values, *key)
        is_derived_from_one = any(path[: len(key)] == key for path, _ in secrets)
        return is_derived_from_one or (isinstance(value, list) and not texts.isdisjoint(_texts(value)))

    return list(filter(holds_one, keys))


def _texts(value: Any) -> set[str]:
    return {each for each in scalars_in(value) if isinstance(each, str) and each}
