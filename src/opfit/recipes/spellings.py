"""How operators encode a setting, to and from Kubernetes' own shape. Both ways raise ValueError with a reason."""

import re
from typing import Any

from opfit.codec.emitter import dump
from opfit.codec.loader import YamlError, load
from opfit.settings.flags import TOLERATION

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def decode(encoding: str, written: Any) -> Any:
    if not written or encoding == "native":
        return written
    if encoding == "yaml":
        return _from_yaml(written)
    if encoding == "joinedTaints":
        return [_from_joined_taint(*pair) for pair in _pairs(written)]
    if encoding == "joinedPairs":
        return dict(_pairs(written))
    if encoding == "toleration":
        return [_from_toleration(written)]
    items = [written] if encoding == "name" else written
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("it holds something other than text")
    return [_from_taint(item) if encoding == "taints" else {"name": item} for item in items]


def encode(encoding: str, value: Any) -> Any:
    if encoding == "yaml":
        return dump(value)
    if encoding == "taints":
        return list(dict.fromkeys(text for toleration in value for text in _as_taints(toleration)))
    if encoding == "joinedTaints":
        return ";".join(map(_as_joined_taint, value))
    if encoding == "joinedPairs":
        return ";".join(f"{key}:{text}" for key, text in value.items())
    if encoding in ("name", "toleration") and len(value) > 1:
        raise ValueError(f"it has room for one {encoding}")
    if encoding == "toleration":
        return value[0] if value else {}
    if encoding == "name":
        return value[0]["name"] if value else ""
    return [item["name"] for item in value] if encoding == "names" else value


def _from_yaml(written: Any) -> Any:
    try:
        value = load(written) if isinstance(written, str) else written
    except YamlError as error:
        raise ValueError(error.problem) from None
    if value is not None and not isinstance(value, dict | list):
        raise ValueError("it holds neither a list nor a mapping")
    return value


def _from_taint(text: str) -> Any:
    if not (match := re.fullmatch(TOLERATION.pattern, text)):
        raise ValueError(f"{text!r} is not {TOLERATION.form}")
    return TOLERATION.build(*match.groups())[0]


def _as_taints(toleration: dict[str, Any]) -> list[str]:
    if not toleration.get("key"):
        raise ValueError("it cannot express a toleration without a key")
    value = "" if toleration.get("operator") == "Exists" else f"={toleration.get('value', '')}"
    seconds = f":{max(toleration['tolerationSeconds'], 0)}" if "tolerationSeconds" in toleration else ""
    effects = [toleration["effect"]] if toleration.get("effect") else _EFFECTS
    return [f"{toleration['key']}{value}:{effect}{seconds}" for effect in effects]


def _from_toleration(written: Any) -> dict[str, Any]:
    """One toleration, as a mapping or as `key:a,effect:NoSchedule`."""
    fields = written if isinstance(written, dict) else dict(_pairs(written, ","))
    if toleration := {name: fields[name] for name in ("key", "operator", "value", "effect") if fields.get(name)}:
        return toleration
    raise ValueError("it is not a toleration")


def _pairs(written: Any, separator: str = ";") -> list[tuple[str, str]]:
    """The items of `a:b;c:d`."""
    items = [item.split(":") for item in str(written).split(separator) if item.strip()]
    if not isinstance(written, str) or any(len(item) != 2 for item in items):
        raise ValueError(f"it is not a list of A:B joined by {'semicolons' if separator == ';' else 'commas'}")
    return [(left.strip(), right.strip()) for left, right in items]


def _from_joined_taint(taint: str, effect: str) -> dict[str, str]:
    key, equals, value = taint.partition("=")
    toleration = {"key": key, "operator": "Equal" if equals else "Exists", "value": value, "effect": effect}
    return {name: text for name, text in toleration.items() if text}


def _as_joined_taint(toleration: dict[str, Any]) -> str:
    if "tolerationSeconds" in toleration:
        raise ValueError("it cannot express tolerationSeconds")
    value = "" if toleration.get("operator") == "Exists" else f"={toleration.get('value', '')}"
    return f"{toleration.get('key', '')}{value}:{toleration.get('effect', '')}"
