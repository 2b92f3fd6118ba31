"""Label selectors and tolerations, as Kubernetes evaluates them."""

from collections.abc import Mapping
from typing import Any

from opfit.data.paths import lookup


def has_labels(wanted: Mapping[str, Any], labels: Mapping[str, Any]) -> bool:
    return all(key in labels and labels[key] == value for key, value in wanted.items())


def requirement_holds(requirement: Mapping[str, Any], labels: Mapping[str, Any]) -> bool:
    """Whether labels meet one entry of `matchExpressions`, a node selector's `Gt` and `Lt` included."""
    value, values = labels.get(str(requirement.get("key"))), requirement.get("values") or []
    match operator := requirement.get("operator"):
        case "In" | "NotIn":
            return (value is not None and value in values) is (operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) is (operator == "Exists")
        case "Gt" | "Lt":
            try:
                difference = int(str(value)) - int(values[0])
            except (ValueError, TypeError, IndexError):
                return False
            return difference > 0 if operator == "Gt" else difference < 0
    return False


def selects(selector: Any, labels: Mapping[str, Any]) -> bool:
    """Whether a LabelSelector matches labels. An absent one selects nothing, and an empty one everything."""
    if not isinstance(selector, Mapping):
        return False
    wanted, expressions = selector.get("matchLabels") or {}, selector.get("matchExpressions") or []
    if not isinstance(wanted, Mapping) or not isinstance(expressions, list):
        return False
    return has_labels(wanted, labels) and all(
        isinstance(e, Mapping) and requirement_holds(e, labels) for e in expressions
    )


def tolerates(toleration: Any, taint: Mapping[str, Any]) -> bool:
    """Whether a toleration matches a taint, or every taint that another toleration matches."""
    key, effect, value = (lookup(toleration, name) or "" for name in ("key", "effect", "value"))
    has_value = taint.get("operator") != "Exists" and value == (taint.get("value") or "")
    is_for_it = key in ("", taint.get("key")) and effect in ("", taint.get("effect"))
    return is_for_it and (has_value or lookup(toleration, "operator") == "Exists")
