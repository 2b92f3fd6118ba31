"""A throwaway certificate authority, for a throwaway cluster's servers and users."""

import datetime
import ipaddress
from collections.abc import Iterable
from functools import partial

from cryptography import x509

from opfit.controller.issuing import as_pems, new_certificate

_LIFETIME = datetime.timedelta(days=365)


class Authority:
    """An authority with a new key. Without `key_identifiers`, it is like those of older clusters."""

    def __init__(self, key_identifiers: bool = True) -> None:
        self._new = partial(new_certificate, lifetime=_LIFETIME, key_identifiers=key_identifiers)
        self._signer = self._new("opfit throwaway CA")
        self.pem = as_pems(self._signer)[0]

    def issue(self, common_name: str, hosts: Iterable[str] = ()) -> tuple[bytes, bytes]:
        """A certificate and its key as PEM, for a client of that name, or a server on `hosts` or 127.0.0.1."""
        names = x509.SubjectAlternativeName(map(_general_name, ["127.0.0.1", *hosts]))
        return as_pems(self._new(common_name, authority=self._signer, extensions=[names]))


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
