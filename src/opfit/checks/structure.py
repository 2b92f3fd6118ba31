"""A value against a structural schema, as the API server reads one: defaults, unknown fields and list types included.

Messages never quote a string, since any may be a secret.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from opfit.checks.builtin import builtin
from opfit.checks.formats import UNCHECKED, has_format
from opfit.data.paths import Path
from opfit.objects.crds import properties
from opfit.profile.validation import nearest
from opfit.results.codes import Code
from opfit.results.findings import listing
from opfit.validation.fault import Fault

Schema = dict[str, Any]

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a mapping"),
    "array": ((list,), "a list"),
    "string": ((str,), "a string"),
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
}
_SIZES: dict[type, tuple[str, str]] = {
    str: ("Length", "characters"),
    list: ("Items", "items"),
    dict: ("Properties", "fields"),
}
_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_OBJECT_FIELDS = ("apiVersion", "kind", "metadata")
UNEVALUATED = Code.RULE_UNEVALUATED
NOT_A_CHOICE = "is not one of"


def field_schema(schema: Schema, name: str) -> Schema | None:
    found = properties(schema).get(name, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else None


def stored_form(value: Any, schema: Schema | None, *, defaults: bool) -> Any:
    """A value without the nulls that its schema does not allow, which a create drops and an apply refuses."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [stored_form(item, schema.get("items"), defaults=defaults) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, item in value.items():
        inner = field_schema(schema, name)
        if item is not None or inner is None or inner.get("nullable"):
            kept[name] = stored_form(item, inner, defaults=defaults)
    for name, inner in properties(schema).items():
        if defaults and name not in kept and isinstance(inner, dict) and "default" in inner:
            kept[name] = stored_form(inner["default"], inner, defaults=True)
    return kept


def faults(
    value: Any, schema: Schema, path: Path = (), *, native: bool = False, closed: bool = True
) -> Iterator[Fault]:
    """The faults of a value against a schema. `native` kinds take null anywhere, and "" for an unset choice."""
    if "$ref" in schema:
        schema = builtin().definitions[schema["$ref"]]
    if value is None:
        if not native and not schema.get("nullable") and "type" in schema:
            yield Fault(Code.SCHEMA_TYPE, path, f"expected {_TYPES[schema['type']][1]}, and found null", "remove it")
        return
    if fault := _wrong_type(value, schema, path):
        yield fault
        return
    if "enum" in schema and value not in schema["enum"] and not (native and value == ""):
        yield Fault(Code.SCHEMA_VALUE, path, f"{NOT_A_CHOICE} {listing(schema['enum'], 20)}")
    yield from _size_faults(value, schema, path)
    if isinstance(value, dict):
        yield from _mapping_faults(value, schema, path, native, closed)
    elif isinstance(value, list):
        if "items" in schema:
            # A list that keeps unknown fields keeps those of its items.
            items = schema["items"] | {_KEEPS_UNKNOWN: True} if schema.get(_KEEPS_UNKNOWN) else schema["items"]
            for index, item in enumerate(value):
                yield from faults(item, items, (*path, index), native=native, closed=closed)
        yield from _duplicates(value, schema, path, native)
    elif isinstance(value, str):
        yield from _text_faults(value, schema, path)
    elif not isinstance(value, bool):
        yield from _number_faults(value, schema, path, native)
    if not native:
        yield from _combination_faults(value, schema, path)


def _wrong_type(value: Any, schema: Schema, path: Path) -> Fault | None:
    names = [schema["type"]] if schema.get("type") in _TYPES else []
    if schema.get("x-kubernetes-int-or-string"):
        names = ["integer", "string"]
    elif schema.get("format") == "quantity":
        names = ["number", "string"]
    kind = int if type(value) is float and value.is_integer() else type(value)
    if not names or any(kind in _TYPES[name][0] for name in names):
        return None
    found = next(words for types, words in _TYPES.values() if kind in types)
    fix = "put it in quotes" if names == ["string"] and kind in (int, float, bool) else ""
    return Fault(Code.SCHEMA_TYPE, path, f"expected {' or '.join(_TYPES[n][1] for n in names)}, and found {found}", fix)


def _size_faults(value: Any, schema: Schema, path: Path) -> Iterator[Fault]:
    if type(value) in _SIZES:
        keyword, unit = _SIZES[type(value)]
        if len(value) < schema.get(f"min{keyword}", 0):
            yield Fault(Code.SCHEMA_VALUE, path, f"needs at least {schema[f'min{keyword}']} {unit}")
        if len(value) > schema.get(f"max{keyword}", len(value)):
            yield Fault(Code.SCHEMA_VALUE, path, f"may have at most {schema[f'max{keyword}']} {unit}")


def _mapping_faults(value: dict[str, Any], schema: Schema, path: Path, native: bool, closed: bool) -> Iterator[Fault]:
    for name in schema.get("required") or ():
        if name not in value or (native and value[name] is None):
            yield Fault(Code.SCHEMA_REQUIRED, (*path, name), "is required", f"add {name}")
    is_open = schema.get(_KEEPS_UNKNOWN) or schema.get("additionalProperties") is True
    for name, item in value.items():
        if schema.get("x-kubernetes-embedded-resource") and name in _OBJECT_FIELDS:
            continue
        if (inner := field_schema(schema, name)) is not None:
            for fault in faults(item, inner, (*path, name), native=native, closed=closed):
                # Below an open object, an apply takes an unknown field and then drops it.
                yield fault._replace(is_refused=False) if is_open and fault.code == Code.SCHEMA_UNKNOWN_FIELD else fault
        elif closed and not is_open:
            known = list(schema.get("properties") or ())
            yield Fault(
                Code.SCHEMA_UNKNOWN_FIELD, (*path, name), "is an unknown field", nearest(name, known) if known else ""
            )


def _duplicates(items: list[Any], schema: Schema, path: Path, native: bool) -> Iterator[Fault]:
    style, keys = schema.get("x-kubernetes-list-type"), schema.get("x-kubernetes-list-map-keys") or ()
    if style not in ("map", "set") or len(items) < 2:
        return
    inner = schema.get("items") or {}
    fields = (builtin().definitions[inner["$ref"]] if "$ref" in inner else inner).get("properties") or {}
    seen: dict[str, int] = {}
    for index, item in enumerate(items):
        is_keyed = style == "map" and isinstance(item, dict)
        identity = repr([item.get(key, fields.get(key, {}).get("default")) for key in keys] if is_keyed else item)
        first = seen.setdefault(identity, index)
        if first != index and native and path[-1] == "env":
            # `install` keeps only the last, which is also the one that a container would get.
            message = f"has the same name as item {first}, and the last one counts"
            yield Fault(Code.ENV_DUPLICATE, (*path, index), message, "remove one", is_refused=False)
        elif first != index:
            code = Code.PORT_DUPLICATE if path[-1] == "ports" else Code.SCHEMA_DUPLICATE
            yield Fault(
                code, (*path, index), f"has the same {' and '.join(keys) or 'value'} as item {first}", "remove one"
            )


def _text_faults(text: str, schema: Schema, path: Path) -> Iterator[Fault]:
    if name := schema.get("format"):
        if name in UNCHECKED:
            yield Fault(UNEVALUATED, path, f"opfit does not check the format {name}")
        elif not has_format(text, name):
            yield Fault(Code.SCHEMA_VALUE, path, f"is not a valid {'base64 text' if name == 'byte' else name}")
    if pattern := schema.get("pattern"):
        if (compiled := compiled_pattern(pattern)) is None:
            yield Fault(UNEVALUATED, path, f"the pattern {pattern} cannot be compiled")
        elif not compiled.search(text):
            yield Fault(Code.SCHEMA_VALUE, path, f"does not match the pattern {pattern}")


@lru_cache(maxsize=1024)
def compiled_pattern(pattern: str) -> Any:
    """A schema's pattern in RE2, which is Go's dialect, and which no pattern can make slow."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return None


def _number_faults(number: float, schema: Schema, path: Path, native: bool) -> Iterator[Fault]:
    bits = {"int32": 31, "int64": 63}.get(schema.get("format", ""))
    low, high = schema.get("minimum"), schema.get("maximum")
    excludes_low, excludes_high = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    if low is not None and (number < low or (number == low and excludes_low)):
        yield Fault(Code.SCHEMA_VALUE, path, f"{number} must be {'above' if excludes_low else 'at least'} {low}")
    elif high is not None and (number > high or (number == high and excludes_high)):
        yield Fault(Code.SCHEMA_VALUE, path, f"{number} must be {'below' if excludes_high else 'at most'} {high}")
    elif bits and not -(2**bits) <= number < 2**bits:
        # The server stores it in a custom resource, which its operator then cannot read.
        yield Fault(Code.SCHEMA_VALUE, path, f"{number} does not fit in {schema['format']}", is_refused=native)
    elif (step := schema.get("multipleOf")) and abs(number / step - round(number / step)) > 1e-9:
        yield Fault(Code.SCHEMA_VALUE, path, f"{number} must be a multiple of {step}")


def _combination_faults(value: Any, schema: Schema, path: Path) -> Iterator[Fault]:
    def holds(option: Schema) -> bool:
        return all(fault.code == UNEVALUATED for fault in faults(value, option, path, closed=False))

    for option in schema.get("allOf") or ():
        yield from faults(value, option, path, closed=False)
    if schema.get("anyOf") and not any(map(holds, schema["anyOf"])):
        yield Fault(Code.SCHEMA_VALUE, path, "matches none of the forms that the schema allows (anyOf)")
    if schema.get("oneOf") and sum(map(holds, schema["oneOf"])) != 1:
        yield Fault(Code.SCHEMA_VALUE, path, "must match exactly one of the forms that the schema allows (oneOf)")
    if "not" in schema and holds(schema["not"]):
        yield Fault(Code.SCHEMA_VALUE, path, "has a form that the schema forbids (not)")
