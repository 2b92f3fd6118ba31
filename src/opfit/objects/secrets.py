"""A Secret's data, as the API server stores it."""

import base64
from typing import Any

from opfit.objects.resource import Body


def stored_data(secret: Body) -> Any:
    """`data`, with what `stringData` adds to it."""
    data, texts = secret.get("data"), secret.get("stringData")
    if not isinstance(texts, dict):
        return data
    encoded = {key: base64.b64encode(str(text or "").encode()).decode() for key, text in texts.items()}
    return (data if isinstance(data, dict) else {}) | encoded
