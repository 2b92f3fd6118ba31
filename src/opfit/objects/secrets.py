"""A Secret's data, and objects that SOPS has encrypted."""

import base64
from typing import Any

from opfit.data.paths import lookup
from opfit.objects.resource import Body, Resource

SOPS_CIPHERTEXT = "ENC[AES256_GCM,"


def is_secret(resource: Resource) -> bool:
    return (resource.group, resource.kind) == ("", "Secret")


def is_sops_document(value: Any) -> bool:
    return str(lookup(value, "sops", "mac")).startswith(SOPS_CIPHERTEXT)


def is_encrypted(resource: Resource) -> bool:
    """Whether SOPS has encrypted this object. Any change to it would break its checksum."""
    return "sops" in resource.outline and is_sops_document(resource.outline)


def stored_data(secret: Body) -> Any:
    """A Secret's `data`, with what `stringData` adds to it."""
    data, texts = secret.get("data"), secret.get("stringData")
    if not isinstance(texts, dict):
        return data
    encoded = {key: base64.b64encode(str(text or "").encode()).decode() for key, text in texts.items()}
    return (data if isinstance(data, dict) else {}) | encoded
