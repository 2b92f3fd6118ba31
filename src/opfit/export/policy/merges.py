"""The merges of the settings table in CEL. Each gives the new value of a field whose value is `present`."""

from collections.abc import Callable
from typing import Any

from opfit.export.policy.affinity import merged_affinity
from opfit.export.policy.cel import bind, literal, union
from opfit.settings import merge
from opfit.settings.affinity import merge_affinity
from opfit.settings.egress import NO_PROXY
from opfit.settings.setting import Edit

Translation = Callable[[Any], str]

# JSON has only floats, so the API server writes a larger whole number as a string, which no pod takes.
_LARGEST_NUMBER = 2**53 - 1


def can_carry(edit: Edit) -> bool:
    has_merge = edit.replaces or edit.merge in _ADDITIONS or _translation(edit) is not None
    return has_merge and (edit.condition is None or edit.setting.name in _CONDITIONS) and _fits_json(edit.value)


def merged(edit: Edit) -> str:
    if edit.replaces:
        return literal(edit.value)
    translation = _translation(edit)
    assert translation, "can_carry was asked"
    return translation(edit.value)


def additions(edit: Edit) -> str | None:
    """The items that `present` lacks, for an edit that only appends to a list."""
    translation = None if edit.replaces else _ADDITIONS.get(edit.merge)
    return translation(edit.merge([], edit.value)) if translation else None


def condition(edit: Edit, spec: str) -> str | None:
    return _CONDITIONS[edit.setting.name](spec) if edit.condition else None


def _translation(edit: Edit) -> Translation | None:
    return _MERGES.get(edit.merge) or _OWN_MERGES.get((edit.setting.name, edit.field))


def _fits_json(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_fits_json, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, int) or abs(value) <= _LARGEST_NUMBER


def _new_items(wanted: list[Any]) -> str:
    return f"{literal(wanted)}.filter(item, !(item in present))"


def _new_tolerations(wanted: list[Any]) -> str:
    """The pod's own come from the API server, which leaves out empty fields, so ours are compared without theirs."""
    stored = [{key: value for key, value in each.items() if value != ""} for each in wanted]
    same = [f"own.?{field} == item.?{field}" for field in ("key", "value", "effect", "tolerationSeconds")]
    same.append('own.?operator.orValue("Equal") == item.?operator.orValue("Equal")')
    return f"{literal(stored)}.filter(item, !present.exists(own, {' && '.join(same)}))"


def _keyed(fields: tuple[str, ...], combined: str, wanted: str) -> str:
    """`combined` is what the pod's item `own` becomes where the profile has an `item` with the same key."""

    def key(item: str) -> str:
        return ' + " " + '.join(f"string({item}.{field})" for field in fields)

    updated = bind("item", f"wanted[keys.indexOf({key('own')})]", f"dyn({combined})")
    merged = f"\npresent.map(own, {key('own')} in keys ? {updated} : dyn(own))\n+ " + bind(
        "taken", f"present.map(own, {key('own')})", f"wanted.filter(item, !({key('item')} in taken))"
    )
    return bind("wanted", wanted, bind("keys", f"wanted.map(item, {key('item')})", merged))


def _by_fields(*fields: str, combined: str = "item") -> Translation:
    # A later item of the profile goes over an earlier one with the same key.
    unique = merge.keyed(*fields, combine=merge.replaced if combined == "item" else merge.by_key)
    return lambda wanted: _keyed(fields, combined, literal(unique([], wanted)))


def _proxy_env(wanted: list[Any]) -> str:
    """The hosts that the container exempts stay exempt, and a variable with `valueFrom` is left as it is."""
    ours = next(each["value"] for each in wanted if each["name"] in NO_PROXY).split(",")
    theirs = (
        'exempt.map(own, own.?value.orValue("")).join(",").split(",").map(host, host.trim()).filter(host, host != "")'
    )
    unique = 'hosts.transformList(at, host, hosts.indexOf(host) == at, host).join(",")'
    value = bind("hosts", f"{theirs} + {literal(ours)}", unique)
    is_taken = "exempt.exists(own, own.name == name && has(own.valueFrom))"
    variable = '{"name": name, "value": value}'
    no_proxy = bind("value", value, f"{literal(list(NO_PROXY))}.filter(name, !{is_taken}).map(name, dyn({variable}))")
    exempt = f"present.filter(own, own.name in {literal(list(NO_PROXY))})"
    urls = literal([each for each in wanted if each["name"] not in NO_PROXY])
    return _keyed(("name",), "item", f"{urls}\n+ {bind('exempt', exempt, no_proxy)}")


def _default_resources(defaults: dict[str, Any]) -> str:
    """A default that would put a limit below its request gives way to the other bound."""
    result = "present"
    for bound, other, crosses in (("limits", "requests", "isLessThan"), ("requests", "limits", "isGreaterThan")):
        if amounts := {name: str(amount) for name, amount in defaults.get(bound, {}).items()}:
            opposite = f"string(present.{other}[name])"
            is_crossed = f"name in present.?{other}.orValue({{}}) && quantity(amount).{crosses}(quantity({opposite}))"
            wanted = f"{literal(amounts)}.transformMap(name, amount, {is_crossed} ? {opposite} : amount)"
            filled = union(wanted, f"present.?{bound}.orValue({{}})")
            result = bind("present", union("present", f'{{"{bound}": {filled}}}'), f"\n{result}")
    return result


_ADDITIONS: dict[merge.Merge, Translation] = {merge.united: _new_items, merge.tolerations: _new_tolerations}
_MERGES: dict[merge.Merge, Translation] = {
    merge.replaced: literal,
    merge.by_key: lambda wanted: union("present", literal(wanted)),
    merge.where_unset: lambda wanted: union(literal(wanted), "present"),
    merge.by_name: _by_fields("name"),
    merge.volume_mounts: _by_fields("mountPath"),
    merge.spread_constraints: _by_fields("topologyKey", "whenUnsatisfiable", combined=union("own", "item")),
    merge_affinity: merged_affinity,
}
# Merges that belong to one setting, by its name and the field.
_OWN_MERGES: dict[tuple[str, str], Translation] = {
    ("proxy", "env"): _proxy_env,
    ("caBundle", "env"): _by_fields("name", combined="own"),
    ("defaultResources", "resources"): _default_resources,
}
# Whether the pod with this spec is to get the setting.
_CONDITIONS: dict[str, Callable[[str], str]] = {
    "defaultResources": lambda spec: f"{spec}.?resources.orValue({{}}).size() == 0",
}
