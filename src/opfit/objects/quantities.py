"""Kubernetes quantities, such as 500m and 1.5Gi, as exact numbers."""

import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(
    r"([-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))(?:([KMGTPE]i|[numkMGTPE])|[eE]([-+]?[0-9]{1,3}))?"
)
_SCALES = {
    **{f"{letter}i": Fraction(1024) ** (power + 1) for power, letter in enumerate("KMGTPE")},
    **{letter: Fraction(1000) ** (power - 3) for power, letter in enumerate("num kMGTPE")},
}


def quantity(value: object) -> Fraction | None:
    return _parsed(str(value).strip()) if type(value) in (str, int, float) else None


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Fraction | None:
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    return Fraction(match[1]) * _SCALES[match[2] or " "] * Fraction(10) ** int(match[3] or 0)
