"""The string formats that the API server checks. It ignores any other."""

import base64
import datetime
import ipaddress
import re
from collections.abc import Callable

from opfit.objects.quantities import quantity

UNCHECKED = frozenset(
    "bsonobjectid email hostname mac isbn isbn10 isbn13 creditcard ssn hexcolor rgbcolor uuid3 uuid4 uuid5".split()
)


def _matches(pattern: str) -> Callable[[str], object]:
    return lambda text: re.fullmatch(pattern, text)


def _moment(text: str) -> object:
    shape = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)"
    return re.fullmatch(shape, text.upper()) and datetime.datetime.fromisoformat(text.upper())


_CHECKS: dict[str, Callable[[str], object]] = {
    "byte": lambda text: [base64.b64decode(re.sub(r"[\r\n]", "", text), validate=True)],
    "cidr": lambda text: "/" in text and ipaddress.ip_network(text, strict=False),
    "date": datetime.date.fromisoformat,
    "date-time": _moment,
    "duration": _matches(r"0|.*[0-9] *[A-Za-zµ].*"),
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "quantity": lambda text: quantity(text) is not None,
    "uri": _matches(r"[A-Za-z][A-Za-z0-9+.-]*:.*|/.*|\*"),
    "uuid": _matches(r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"),
}


def has_format(text: str, name: str) -> bool:
    try:
        return name not in _CHECKS or bool(_CHECKS[name](text))
    except ValueError:
        return False
