"""The defaults in a CRD's schemas, which become the fields of its resources."""

import re
from typing import Any

from opfit.fitting.embedded import Leaf, tree_of
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource

_DEFAULT = re.compile(r"default: *([^\n]*)")
_IMAGE_WORD = re.compile(r"(?:image|img)(?!_?pull)|repo(?!rt)|registry|\bhub:", re.IGNORECASE)
_REFERENCE = re.compile(r"[a-z0-9]/[a-z0-9][\w./-]*[:@]\w|\.[a-z]+(?::\d+)?/[a-z0-9._-]+/")


def default_trees(crd: Resource) -> list[Any]:
    """For each version, its defaults in the shape of a resource."""
    if (text := crd.unparsed_text) and not _may_default_an_image(text):
        return []
    spec = Cursor.of(crd, ("spec",))
    holders = [spec / "validation", *(version / "schema" for version in (spec / "versions").items())]
    return [_defaults(holder / "openAPIV3Schema") for holder in holders]


def _defaults(schema: Cursor) -> Any:
    found: list[Any] = []
    if "default" in schema.mapping:
        found.append(tree_of(schema / "default"))
    if fields := {name: tree for name, field in (schema / "properties").fields() if (tree := _defaults(field))}:
        # A field for the tag shows that a default beside it is a repository, even if it has no default itself.
        tags = {name: Leaf("", field) for name, field in (schema / "properties").fields() if name in ("tag", "version")}
        found.append(tags | fields)
    for keyword in ("items", "additionalProperties"):
        if keyword in schema.mapping and (tree := _defaults(schema / keyword)):
            found.append(tree)
    return found[0] if len(found) == 1 else found


def _may_default_an_image(text: str) -> bool:
    """Schemas are most of an operator's YAML and few have such a default, so the text is searched first."""
    if '"default":' in text:
        return True
    for match in _DEFAULT.finditer(text):
        value = match[1].strip()
        if value in ('""', "{}", "[]", "false", "true") or value.isdecimal():
            continue
        line_start = text.rfind("\n", 0, match.start()) + 1
        indent = match.start() - line_start
        # The value goes on for as long as lines are indented further, or are items of its list.
        following = re.compile(rf"\n(?! {{{indent}}}[ -])").search(text, match.end())
        value = text[match.start(1) : following.start() if following else len(text)]
        if _REFERENCE.search(value) or _IMAGE_WORD.search(f"{_parent_lines(text, line_start, indent)} {value}"):
            return True
    return False


def _parent_lines(text: str, end: int, indent: int) -> str:
    """The line of the property that has this default, and for a `name` or an `items`, of the one above it."""
    while end > 0:
        start = text.rfind("\n", 0, end - 1) + 1
        line = text[start:end]
        key = line.lstrip(" ")
        if key.strip() and len(line) - len(key) < indent:
            if not key.startswith(("name:", "items:", "properties:")):
                return key
            indent = len(line) - len(key)
        end = start
    return ""
