"""How operators spell a setting, to and from Kubernetes' own shape. Both ways raise ValueError with a reason."""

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
    items = [written] if encoding == "name" else written
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("it holds something other than text")
    return [_from_taint(item) if encoding == "taints" else {"name": item} for item in items]


def encode(encoding: str, value: Any) -> Any:
    if encoding == "yaml":
        return dump(value)
    if encoding == "taints":
        return list(dict.fromkeys(text for toleration in value for text in _as_taints(toleration)))
    if encoding == "name" and len(value) > 1:
        raise ValueError("it has room for one name")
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
    flag = TOLERATION
    if not (match := re.fullmatch(flag.pattern, text)):
        raise ValueError(f"{text!r} is not {flag.form}")
    return flag.build(*match.groups())[0]


def _as_taints(toleration: dict[str, Any]) -> list[str]:
    if not toleration.get("key"):
        raise ValueError("it cannot express a toleration without a key")
    value = "" if toleration.get("operator") == "Exists" else f"={toleration.get('value', '')}"
    seconds = f":{max(toleration['tolerationSeconds'], 0)}" if "tolerationSeconds" in toleration else ""
    effects = [toleration["effect"]] if toleration.get("effect") else _EFFECTS
    return [f"{toleration['key']}{value}:{effect}{seconds}" for effect in effects]
