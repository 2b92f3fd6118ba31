"""The Applications that an ApplicationSet generates. This follows Argo CD's `applicationset/generators`."""

import base64
import json
import os
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from opfit.codec.documents import split_documents
from opfit.data.paths import ABSENT, assign, lookup
from opfit.objects.resource import Resource
from opfit.objects.secrets import stored_data
from opfit.objects.selectors import selects
from opfit.repository.argocd.checkout import Checkout
from opfit.repository.argocd.templates import Parameters, TemplateEngine, normalized
from opfit.repository.fields import NOUNS, field
from opfit.sources.given_values import merged_values
from opfit.sources.sops import decrypted_resources
from opfit.system.errors import InputError

_IN_CLUSTER = "https://kubernetes.default.svc"


def is_cluster_secret(resource: Resource) -> bool:
    label = lookup(resource.outline, "metadata", "labels", "argocd.argoproj.io/secret-type")
    return resource.kind == "Secret" and label == "cluster"


def merge_patched(value: Any, patch: Any) -> Any:
    """The value after a JSON merge patch, in which null removes a key."""
    if not isinstance(patch, dict):
        return patch
    result = value if isinstance(value, dict) else {}
    for key, item in patch.items():
        result = assign(result, (key,), ABSENT if item is None else merge_patched(result.get(key), item))
    return result


class Generators:
    """The generators of one ApplicationSet. Each method raises InputError for what it cannot generate."""

    def __init__(self, holder: Resource, checkout: Checkout, clusters: list[Resource]) -> None:
        self._holder, self._checkout, self._clusters = holder, checkout, clusters
        is_strict = "missingkey=error" in field(holder, ("spec", "goTemplateOptions"), list)
        self._engine = TemplateEngine(lookup(holder.body, "spec", "goTemplate") is True, is_strict)

    def applications(self, generator: Any) -> list[Resource]:
        """The Applications of one item of `spec.generators`."""
        holder, rows = self._holder, self._parameters(generator, {})
        own = _get(generator[_kind_of(generator)], "template", dict)
        template = _over(field(holder, ("spec", "template"), dict), own)
        # Filling a template drops each null, also from `valuesObject`.
        both = [_without_nulls(template), field(holder, ("spec", "templatePatch"), str)]
        applications = []
        for body, patch in self._engine.filled([(both, row) for row in rows]):
            for document in split_documents(patch, "its templatePatch"):
                body = merge_patched(body, document.value or {})
            body = {"apiVersion": holder.api_version, "kind": "Application", **body}
            applications.append(Resource(assign(body, ("metadata", "namespace"), holder.namespace or ABSENT)))
        return applications

    def _parameters(self, generator: Any, inherited: Parameters) -> list[Parameters]:
        """A generator's rows. `inherited` is the row of a matrix's first generator, which its second may use."""
        kind = _kind_of(generator)
        readers: dict[str, Callable[[Any], list[Parameters]]] = {
            "list": self._list,
            "clusters": self._cluster_rows,
            "git": self._git,
            "matrix": self._matrix,
            "merge": self._merge,
        }
        if kind not in readers:
            raise InputError(f"its {kind} generator needs a server")
        spec, values = _get(generator, kind, dict), _get(generator[kind], "values", dict)
        if inherited:
            [spec] = self._engine.filled(
                [({key: spec[key] for key in spec if key not in ("values", "template")}, inherited)]
            )
        rows = readers[kind](spec)
        if values:
            filled = self._engine.filled([(values, merged_values(row, inherited)) for row in rows])
            rows = [row | self._shaped({"values": own}) for row, own in zip(rows, filled, strict=True)]
        if spec.get("flatList"):
            rows = [{"clusters": rows}]
        selector = _get(generator, "selector", dict)
        return [row for row in rows if selects(selector, dict(_flattened(row)))]

    def _shaped(self, row: Parameters) -> Parameters:
        return row if self._engine.is_go else dict(_flattened(row))

    def _list(self, spec: Any) -> list[Parameters]:
        listed = [each.value for each in split_documents(_get(spec, "elementsYaml", str), "its elementsYaml")]
        elements = [*_get(spec, "elements", list), *_rows(listed[0] if listed else [], "its elementsYaml")]
        return [self._shaped(row) for row in _rows(elements, "its list")]

    def _cluster_rows(self, spec: Any) -> list[Parameters]:
        selector = _get(spec, "selector", dict)
        has_selector = bool(selector.get("matchLabels") or selector.get("matchExpressions"))
        if has_selector and not self._clusters:
            raise InputError("it selects clusters, and no cluster Secret is among the files")
        rows = {}
        for secret in self._clusters:
            metadata = {
                key: own for key in ("annotations", "labels") if (own := field(secret, ("metadata", key), dict))
            }
            if selects(selector, metadata["labels"]):
                data = stored_data(decrypted_resources([secret])[0].body)
                name, server, project = (_text_in(data, key, secret) for key in ("name", "server", "project"))
                rows[name] = _cluster(name, server, project) | {"metadata": metadata}
        if not has_selector and all(row["server"] != _IN_CLUSTER for row in rows.values()):
            rows["in-cluster"] = _cluster("in-cluster", _IN_CLUSTER, "")
        return [self._shaped(rows[name]) for name in sorted(rows)]

    def _git(self, spec: Any) -> list[Parameters]:
        checkout, directories = self._checkout, _get(spec, "directories", list)
        items = directories or _get(spec, "files", list)
        patterns = [(_get(each, "path", str), lookup(each, "exclude") is True) for each in items]
        for pattern, _ in patterns[:1]:
            start = "/".join(step for step in pattern.split("/")[:1] if not set(step) & set("*?["))
            checkout.require(_get(spec, "repoURL", str), _get(spec, "revision", str), start)
        matches = _matches_directory if directories else _matches_file
        rows = []
        for path in checkout.directories() if directories else sorted(checkout.files):
            if {is_excluded for pattern, is_excluded in patterns if matches(path, pattern)} != {False}:
                continue
            own = self._path_parameters(
                path if directories else os.path.dirname(path) or ".", "" if directories else path
            )
            if prefix := _get(spec, "pathParamPrefix", str):
                own = {prefix: own}
            documents = [] if directories else split_documents(checkout.tree.text(path), checkout.shown(path))
            content = (documents[0].value if documents else None) or {}
            listed = _rows(content if isinstance(content, list) else [content], checkout.shown(path))
            rows += [self._shaped(row | own) for row in listed]
        return rows

    def _path_parameters(self, directory: str, file: str) -> Parameters:
        names = {"basename": os.path.basename(directory)} | ({"filename": os.path.basename(file)} if file else {})
        names |= {f"{key}Normalized": normalized(name) for key, name in names.items()}
        segments = directory.split("/")
        if self._engine.is_go:
            return {"path": names | {"path": directory, "segments": segments}}
        steps = {f"path[{at}]": segment for at, segment in enumerate(segments)}
        return {"path": directory} | {f"path.{key}": name for key, name in names.items()} | steps

    def _matrix(self, spec: Any) -> list[Parameters]:
        if len(generators := _get(spec, "generators", list)) != 2:
            raise InputError("its matrix needs exactly two generators")
        rows = []
        for first in self._parameters(generators[0], {}):
            for second in self._parameters(generators[1], first):
                clashes = [key for key in first if second.get(key, first[key]) != first[key]]
                if clashes and not self._engine.is_go:
                    raise InputError(f"both generators of its matrix give {clashes[0]}")
                rows.append(merged_values(second, first))
        return rows

    def _merge(self, spec: Any) -> list[Parameters]:
        keys, generators = list(map(str, _get(spec, "mergeKeys", list))), _get(spec, "generators", list)
        if len(generators) < 2 or not keys:
            raise InputError("its merge needs mergeKeys, and at least two generators")

        def by_key(generator: Any) -> dict[str, Parameters]:
            rows = self._parameters(generator, {})
            keyed = {json.dumps([row.get(key) for key in keys]): row for row in rows}
            if len(keyed) < len(rows):
                raise InputError("its mergeKeys do not tell the parameters of a generator apart")
            return keyed

        base, *others = map(by_key, generators)
        for other in others:
            base = {key: merged_values(row, other.get(key, {})) for key, row in base.items()}
        return list(base.values())


def _get(holder: Any, key: str, expected: type) -> Any:
    value = lookup(holder, key)
    if value is not None and not isinstance(value, expected):
        raise InputError(f"{key} in its generators must be {NOUNS[expected]}")
    return value or expected()


def _kind_of(generator: Any) -> str:
    kinds = [key for key in generator if key != "selector"] if isinstance(generator, dict) else []
    if len(kinds) != 1:
        raise InputError("each of its generators must be a mapping with one kind of generator")
    return str(kinds[0])


def _rows(value: Any, name: str) -> list[Parameters]:
    if not isinstance(value, list | None) or not all(isinstance(each, dict) for each in value or ()):
        raise InputError(f"{name} must hold mappings")
    return value or []


def _cluster(name: str, server: str, project: str) -> Parameters:
    return {"name": name, "nameNormalized": normalized(name), "server": server, "project": project}


def _text_in(data: Any, key: str, secret: Resource) -> str:
    try:
        return base64.b64decode(str(lookup(data, key) or ""), validate=True).decode()
    except ValueError:
        raise InputError(f"data.{key} of {secret.label} is no text in base64") from None


def _flattened(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(item, (*path, str(key)))
    else:
        yield ".".join(path), value if isinstance(value, str) else json.dumps(value)


def _over(base: Any, own: Any) -> Any:
    """A generator's template over the set's. Whatever it leaves empty comes from there."""
    if isinstance(base, dict) and isinstance(own, dict):
        return {key: _over(base.get(key), own.get(key)) for key in base | own}
    return own or (own if base is None else base)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _matches_directory(path: str, pattern: str) -> bool:
    steps, wanted = path.split("/"), pattern.split("/")
    return len(steps) == len(wanted) and all(map(fnmatchcase, steps, wanted))


def _matches_file(path: str, pattern: str) -> bool:
    """Whether a path matches as in `git ls-files`, where `*` also stands for slashes."""
    pattern = os.path.normpath(pattern)
    return fnmatchcase(path, pattern) or path.startswith(f"{pattern}/")
