"""The Services that the API server itself calls."""

from collections.abc import Iterator

from opfit.objects.cursor import Cursor
from opfit.objects.resource import Resource


def service_references(resource: Resource) -> Iterator[Cursor]:
    """Where the API server is told of a Service: each has `name`, `namespace`, and a `port` that defaults to 443."""
    if resource.kind.endswith("WebhookConfiguration"):
        yield from (hook / "clientConfig" / "service" for hook in Cursor.of(resource, ("webhooks",)).items())
    elif resource.kind == "APIService":
        yield Cursor.of(resource, ("spec", "service"))
    elif resource.kind == "CustomResourceDefinition":
        conversion = Cursor(resource, (), resource.outline) / "spec" / "conversion"
        yield from (conversion / "webhook" / "clientConfig" / "service", conversion / "webhookClientConfig" / "service")
