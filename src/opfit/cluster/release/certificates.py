"""Which generated keys and certificates only work together."""

import contextlib
import itertools
from collections.abc import Iterable


def groups_of(together: Iterable[set[str]]) -> list[set[str]]:
    """Joins sets of PEM texts that share one, or of which one holds the issuer of a certificate in another."""
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature

    sets = list(together)
    certificates = {}
    for text in set().union(*sets):
        with contextlib.suppress(ValueError):
            certificates[text] = x509.load_pem_x509_certificate(text.encode())
    for leaf, issuer in itertools.permutations(certificates, 2):
        with contextlib.suppress(ValueError, TypeError, InvalidSignature):
            certificates[leaf].verify_directly_issued_by(certificates[issuer])
            sets.append({leaf, issuer})
    groups: list[set[str]] = []
    for each in sets:
        joined = each.union(*(group for group in groups if group & each))
        groups = [*(group for group in groups if not group & each), joined]
    return groups
