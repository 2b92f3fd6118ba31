"""Keys that a YAML mapping has twice. Finding them parses the schemas of CRDs too, which only `check` pays for."""

from collections.abc import Iterable, Iterator

from opfit.data.paths import format_path
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning


def check_repeated_keys(resources: Iterable[Resource]) -> Iterator[Finding]:
    for resource in resources:
        if resource.origin is None:
            continue
        start = len(resource.origin.path)
        for path in resource.origin.document.repeated_keys:
            if path[:start] == resource.origin.path:
                message = f"{resource.label} has {format_path(path[start:])} more than once, and only the last counts"
                fix = "remove or merge the others; Kustomize refuses a repeated key"
                yield warning(Code.KEY_DUPLICATE, Cursor(resource, path[start:], None), message, fix)
