"""`merge_affinity` in CEL."""

from typing import Any

from opfit.data.paths import lookup
from opfit.export.policy.cel import bind, literal, union
from opfit.settings.affinity import NODE_TERMS, TERM_FIELDS, UNITED_LISTS

# Whether the requirement `have` implies `need`, whose values are `had` and `needed`.
_IMPLIES_BY_VALUES = """
  have.operator == "In" && need.operator == "In" ? had.all(v, v in needed) :
  have.operator == "In" && need.operator == "NotIn" ? !had.exists(v, v in needed) :
  have.operator == "NotIn" && need.operator == "NotIn" ? needed.all(v, v in had) :
  have.operator in ["In", "Gt", "Lt"] && need.operator == "Exists"
  || have.operator == "DoesNotExist" && need.operator == "NotIn"
  || have.operator == need.operator && had.all(v, v in needed) && needed.all(v, v in had)"""
_IMPLIES = "have.key == need.key && " + bind(
    "had", "have.?values.orValue([])", bind("needed", "need.?values.orValue([])", _IMPLIES_BY_VALUES)
)


def merged_affinity(wanted: dict[str, Any]) -> str:
    """The affinity `present`, made to hold only where `wanted` does too."""
    merges: dict[tuple[str, ...], str] = {}
    if terms := lookup(wanted, *NODE_TERMS):
        merges[NODE_TERMS] = _both(terms)
    for path in UNITED_LISTS:
        if items := lookup(wanted, *path):
            merges[path] = f"present + {literal(items)}.filter(item, !(item in present))"
    return _nested(merges)


def _nested(merges: dict[tuple[str, ...], str]) -> str:
    """`present`, with the list at each path replaced by its expression, in which `present` is that list."""
    if () in merges:
        return merges[()]
    fields = []
    for key in dict.fromkeys(path[0] for path in merges):
        below = {path[1:]: merge for path, merge in merges.items() if path[0] == key}
        value = bind("present", f"dyn(present.?{key}.orValue({'[]' if () in below else '{}'}))", _nested(below))
        fields.append(f'"{key}": dyn(\n{value})')
    return union("present", "{" + ", ".join(fields) + "}")


def _both(wanted: list[dict[str, Any]]) -> str:
    """The pod's terms, each narrowed by each of ours unless it matches nothing or implies one of ours."""
    count = len(wanted)
    missing = [
        f"other.?{field}.orValue([]).filter(need, !term.?{field}.orValue([]).exists(have, {_IMPLIES}))"
        for field in TERM_FIELDS
    ]
    narrowed = ", ".join(
        f'"{field}": dyn(term.?{field}.orValue([]) + {rest})' for field, rest in zip(TERM_FIELDS, missing, strict=True)
    )

    def size(term: str) -> str:
        return " + ".join(f"{term}.?{field}.orValue([]).size()" for field in TERM_FIELDS)

    stays = f"{size('term')} == 0 || all.exists(each, {size('each')} == {size('term')})"
    alternatives = f"{literal(wanted)}.map(other, dyn({{{narrowed}}}))"
    groups = f"present.map(term, {bind('all', alternatives, f'{stays} ? [dyn(term)] : all')})"
    # CEL has no `flatten` here, so a list with room for every pair is filtered by its indexes.
    slots = " + ".join(["groups"] * count)
    flat = (
        f"({slots}).transformList(n, slot, n % {count} < groups[n / {count}].size(), groups[n / {count}][n % {count}])"
    )
    return f"present.size() == 0 ? dyn({literal(wanted)}) : dyn({bind('groups', groups, flat)})"
