"""Image references in CEL: parsing them, and the tables that say which ones the profile names.

A parsed reference is a map of `written` and `name` (as in `Reference`), `tag` with its colon and `digest` with its @.
"""

from collections.abc import Iterable

from opfit.export.policy.cel import PolicyVariables, Table, bind, literal, record
from opfit.objects.reference import DEFAULT_REGISTRY, DIGEST, HOST, PATH, TAG, Reference, parse_prefix, parse_reference
from opfit.profile.images import prefixes

_NAME = f"(?:{HOST.pattern}/)?{PATH.pattern}"
HUB = literal(f"{DEFAULT_REGISTRY}/")


def is_reference(text: str) -> str:
    return f"{text}.matches({literal(f'^{_NAME}(?::{TAG})?(?:@{DIGEST})?$')})"


def parsed(text: str) -> str:
    """`parse_reference`, for text that is a reference."""
    is_registry = f"host.matches({literal('[.:A-Z]|^localhost/$')})"
    registry = f'(host == "index.docker.io/" ? {HUB} : host.lowerAscii())'
    with_registry = bind(
        "host",
        f"written.find({literal(f'^{HOST.pattern}/')})",
        f"{is_registry} ? {registry} + written.substring(host.size()) : {HUB} + written",
    )
    is_official = f'full.startsWith({HUB}) && full.lastIndexOf("/") == {len(DEFAULT_REGISTRY)}'
    official = f"{literal(f'{DEFAULT_REGISTRY}/library')} + full.substring({len(DEFAULT_REGISTRY)})"
    fields = record(
        written="written",
        name="\n  " + bind("full", with_registry, f"{is_official} ? {official} : full"),
        tag=f'\n  {text}.substring(written.size()).find("^:[^@]*")',
        digest=f'{text}.find("@.*")',
    )
    return bind("written", f"{text}.find({literal(f'^{_NAME}')})", fields)


def as_data(reference: Reference) -> dict[str, str]:
    return {
        "written": reference.written,
        "name": reference.name,
        "tag": reference.tag and f":{reference.tag}",
        "digest": reference.digest and f"@{reference.digest}",
    }


def matches(pattern: str, image: str) -> str:
    """Whether an image has the tag and digest of a pattern of the same name. Without either, its tag is `latest`."""
    tag = f'({image}.tag + {image}.digest == "" ? ":latest" : {image}.tag)'
    return f'({pattern}.tag in ["", string({tag})] && {pattern}.digest in ["", string({image}.digest)])'


class PrefixTable:
    """Rows by registry or by a path in one."""

    def __init__(self, variables: PolicyVariables, name: str, rows: dict[str, object]) -> None:
        self.table: Table = variables.add_table(name, rows)
        self._depths = sorted({prefix.count("/") for prefix in rows if prefix}, reverse=True)

    def holding(self, name: str) -> str:
        """The list of the prefixes that hold an image's name, longest first."""
        if not self._depths:
            return "[]"
        return f"[{', '.join(self._cuts(name))}].filter(prefix, {self.table.has('prefix')})"

    def holds(self, name: str) -> str:
        return "(" + " || ".join(map(self.table.has, self._cuts(name))) + ")"

    def _cuts(self, name: str) -> list[str]:
        return [f'{name}.find("^[^/]+(?:/[^/]+){{0,{depth}}}")' for depth in self._depths]


def is_under_any(variables: PolicyVariables, table_name: str, held: Iterable[str], name: str) -> str:
    rows: dict[str, object] = dict.fromkeys(held, "")
    return PrefixTable(variables, table_name, rows).holds(name) if rows else "false"


def is_kept(variables: PolicyVariables, keep: list[str], image: str) -> str:
    """Whether `keep` holds an image. `nginx:1` is read both as a registry with a port and as an image with a tag."""
    whole = [prefix for text in keep if parse_prefix(text) for prefix in prefixes(text)]
    versions: dict[str, list[dict[str, str]]] = {}
    for reference in filter(None, map(parse_reference, keep)):
        versions.setdefault(reference.name, []).append(as_data(reference))
    condition = is_under_any(variables, "kept", whole, f"{image}.name")
    if versions:
        own = variables.add_table("keptVersions", versions).get(f"{image}.name", "[]")
        return f"({condition} || {own}.exists(kept, {matches('kept', image)}))"
    return condition
