"""Keys that a YAML mapping has twice. Finding them takes a second parse, which only `check` pays for."""

from collections.abc import Iterable, Iterator
from functools import cache

from opfit.codec.marks import repeated_keys
from opfit.data.paths import format_path
from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource
from opfit.results.codes import Code
from opfit.results.findings import Finding, warning


def check_repeated_keys(resources: Iterable[Resource]) -> Iterator[Finding]:
    # The items of a List share a document.
    paths_in = cache(lambda document: list(repeated_keys(document.marks)))
    for resource in resources:
        if resource.origin is None:
            continue
        start = len(resource.origin.path)
        for path in paths_in(resource.origin.document):
            if path[:start] == resource.origin.path:
                message = f"{resource.label} has {format_path(path[start:])} more than once, and only the last counts"
                fix = "remove or merge the others; Kustomize refuses a repeated key"
                yield warning(Code.KEY_DUPLICATE, Cursor(resource, path[start:], None), message, fix)
