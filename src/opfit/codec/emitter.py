"""Plain data into YAML that kubectl, and other YAML readers too, read back as the same data."""

from typing import Any

import yaml

from opfit.codec.scalars import resolve

# Readers fold these into a newline, or drop them, unless they are escaped.
_NEEDS_ESCAPING = frozenset("\r\t\x85\u2028\u2029\ufeff")


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if resolve(text) != text or not _NEEDS_ESCAPING.isdisjoint(text):
        style = '"'
    elif "\n" in text:
        # A block that keeps trailing blank lines would swallow whatever blank lines follow it in a file.
        style = '"' if text.endswith("\n\n") or text == "\n" else "|"
    elif "${" in text:
        # Flux or envsubst may put a number in its place, which has to stay a string.
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def dump(value: Any) -> str:
    """One document in block style, with keys in their order and no line folded."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)
