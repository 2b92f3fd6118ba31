"""The values of a release's last install, and the live Secrets that would lose one of them."""

from collections.abc import Iterator, Sequence
from typing import Any

from opfit.cluster.release.inventory import InstalledChart, Inventory, Stored
from opfit.cluster.release.steps import Step
from opfit.data.paths import lookup
from opfit.generated.detection import generated_keys
from opfit.generated.given import HeldPaths, ValueChange, held_paths
from opfit.objects.resource import Body
from opfit.objects.secrets import is_secret
from opfit.results.findings import Finding


def earlier_values(inventory: Inventory, chart: InstalledChart) -> dict[str, Any]:
    """The values that a chart had in the last install. A release's only chart may have been renamed since."""
    charts = inventory.charts or []
    found = [each.values for each in charts if each.name == chart.name or len(charts) == 1]
    return found[0] if found else inventory.values


def held_in(live: Body, stored: Stored) -> HeldPaths | None:
    """Where a live Secret shows the values of the last install. None if those were not recorded, or are lost."""
    if not stored.version or stored.inventory.charts is None:
        return None
    return held_paths(live.get("data") or {}, [each.values for each in stored.inventory.charts])


def lost_value_findings(steps: Sequence[Step], stored: Stored, change: ValueChange) -> Iterator[Finding]:
    """An error for each Secret that would lose a value which no input holds any longer."""
    # The inventory no longer has the values of a Secret that has left its source and stayed.
    left = {item.id for item in stored.inventory.items if item.kept and item.generated}
    for step in steps:
        desired, name = step.desired, step.desired.id.name
        if not (is_secret(desired.resource) and desired.context.charts) or desired.may_recreate:
            continue
        # An uninstalled release only keeps its values while its data remains, which the same ones have to open.
        if step.live is None and stored.inventory.status == "uninstalled" and name in change.affected:
            yield change.refusal(desired.resource, sorted(change.affected[name]), None)
        if step.live is None or step.after is None or step.action == "adopted":
            continue
        # A generated key that no dropped value sets only changes on purpose, as a hash follows its password.
        exempt = generated_keys(desired.body, desired.second_render or desired.body) - change.affected.get(name, set())
        exempt |= set(desired.generated_keys if desired.context.options.regenerate else ())
        old = {key: value for key, value in (step.live.get("data") or {}).items() if key not in exempt}
        held = None if desired.id in left else held_in(step.live, stored)
        if keys := change.lost_keys(name, old, lookup(step.after, "data") or {}, held):
            yield change.refusal(desired.resource, keys, held)
