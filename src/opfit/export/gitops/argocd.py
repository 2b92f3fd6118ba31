"""What a source of an Application needs to deploy fitted, and how that is written into the object that declares it."""

from itertools import zip_longest
from typing import Any

from msgspec import Struct

from opfit.data.paths import Path, lookup
from opfit.objects.resource import Body
from opfit.repository.argocd.helm_source import inline_documents, remote_chart
from opfit.repository.argocd.model import AppSource
from opfit.repository.argocd.record import unfitted, with_strings_opened, written_values
from opfit.repository.argocd.templates import BRACES, with_texts
from opfit.repository.charts import address_of
from opfit.repository.record import with_derived_values
from opfit.sources.chart_address import mirrored_address
from opfit.sources.given_values import merged_values
from opfit.sources.values import leaves
from opfit.system.errors import InputError


class SourceEdit(Struct, frozen=True):
    """What is merged into one source."""

    # Inline values for a chart, and the lists that the chart saw at their keys before.
    values: dict[str, Any] = {}
    upstream: dict[str, Any] = {}
    # Other fields, such as `repoURL` or `kustomize`.
    fields: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self.values or self.fields)

    def as_template(self, source: AppSource) -> "SourceEdit":
        """The edit for an ApplicationSet's template: what it repeats of a parameter is that parameter again."""
        written = source.declared.editable
        if not (written and source.declared.is_set and self):
            return self
        is_go = lookup(written.body, "spec", "goTemplate") is True
        body = unfitted(written)
        inline = (next(iter(inline_documents(source.spec)), {}), written_values(body, source.declared_path))
        return SourceEdit(
            _templated(self.values, *inline, is_go) if self.values else {},
            _templated(self.upstream, *inline, is_go),
            _templated(self.fields, source.spec, lookup(body, *source.declared_path), is_go),
        )

    def written_into(self, body: Body, path: Path) -> Body:
        """The Application or ApplicationSet with this edit in the source at `path`, and with its record."""
        own = lookup(body, *path)
        if not isinstance(own, dict):
            raise InputError("its source is not written in its own file")
        body = with_derived_values(body, path, self.fields, own)
        has_object, text = lookup(own, "helm", "valuesObject") is not None, str(lookup(own, "helm", "values") or "")
        # A client-side apply drops each null from a `valuesObject`, and so does an ApplicationSet.
        has_null = any(lookup(self.values, *key) is None for key in leaves(self.values))
        if has_object and has_null:
            raise InputError("it needs a null, which only helm.values keeps, and valuesObject hides that")
        # A string with nothing but comments can be hidden.
        has_string = any(line.strip() and not line.lstrip().startswith("#") for line in text.splitlines())
        if not self.values or has_object or not (has_string or has_null):
            return with_derived_values(body, (*path, "helm", "valuesObject"), self.values, self.upstream)
        string = (*path, "helm", "values")
        return with_strings_opened(
            body, [string], lambda opened: with_derived_values(opened, string, self.values, self.upstream)
        )

    def as_override(self, source: AppSource) -> dict[str, Any]:
        """What an `.argocd-source` file has to hold. It must hide nothing that the Application has of its own."""
        own = lookup(source.application.body, *source.path)
        hidden = [f"kustomize.{key}" for key in self.fields.get("kustomize", ()) if lookup(own, "kustomize", key)]
        if self.values and lookup(own, "helm", "values") and lookup(own, "helm", "valuesObject") is None:
            hidden.append("helm.values")
        if hidden:
            raise InputError(f"a file of its own in {source.directory} would hide its {hidden[0]}")
        return self.fields | ({"helm": {"valuesObject": self.values}} if self.values else {})

    def has_arrived(self, before: AppSource, after: AppSource) -> bool:
        """Whether Argo CD sees this edit in the source, and all the inline values that it saw before."""
        old, new = ([*inline_documents(each.spec), {}] for each in (before, after))
        has_values = (
            not self.values
            or merged_values(old[0], self.values).items() <= _over_same_keys(new[0], old[0], self.values).items()
        )
        return bool(has_values and merged_values(after.spec, self.fields) == after.spec)


def mirror_fields(source: AppSource, mirror: str) -> dict[str, str]:
    """The fields that point a source's remote chart at `charts.mirror`."""
    if not (mirror and (chart := remote_chart(source)) and chart.location):
        return {}
    address = mirrored_address(mirror, address_of(chart))
    if source.spec["repoURL"].startswith("oci://"):
        fields = {"repoURL": address}
    else:
        # Argo CD takes a chart's repository for an OCI one if its URL has no scheme.
        name = source.spec["chart"] if address.endswith(f"/{source.spec['chart']}") else address.rpartition("/")[2]
        fields = {"repoURL": address.removeprefix("oci://").removesuffix(f"/{name}"), "chart": name}
    return {key: value for key, value in fields.items() if source.spec[key] != value}


def _over_same_keys(values: dict[str, Any], *models: dict[str, Any]) -> dict[str, Any]:
    """The values without the keys that none of the models has, such as those for a template's other Applications."""
    kept = {}
    for key, value in values.items():
        inner = [model[key] for model in models if key in model]
        if inner:
            is_mapping = isinstance(value, dict) and isinstance(inner[-1], dict)
            kept[key] = _over_same_keys(value, *(e for e in inner if isinstance(e, dict))) if is_mapping else value
    return kept


def _templated(new: Any, filled: Any, template: Any, is_go: bool) -> Any:
    """`new`, with `template` in place of each part that is `filled`, which is what that template gave."""
    if new == filled and template is not None and not isinstance(new, dict):
        return template
    if isinstance(new, dict):
        return {key: _templated(item, lookup(filled, key), lookup(template, key), is_go) for key, item in new.items()}
    if (
        isinstance(new, list)
        and isinstance(filled, list)
        and isinstance(template, list)
        and len(filled) == len(template)
    ):
        pairs = list(zip(filled, template, strict=True))
        items = []
        for item, pair in zip_longest(new, pairs[: len(new)]):
            was_filled, its_template = next((each for each in pairs if each[0] == item), pair or (None, None))
            items.append(_templated(item, was_filled, its_template, is_go))
        return items
    if isinstance(new, str) and isinstance(template, str) and "{{" in template and filled and str(filled) in new:
        before, _, after = new.rpartition(str(filled))
        return f"{_literal(before, is_go)}{template}{_literal(after, is_go)}"
    return _literal(new, is_go)


def _literal(value: Any, is_go: bool) -> Any:
    return with_texts(value, lambda text: text.replace("{{", BRACES)) if is_go else value
