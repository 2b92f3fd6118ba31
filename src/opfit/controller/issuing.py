"""The webhook's certificates, as the data of a Secret: a lasting authority, and a short-lived certificate from it."""

import datetime
from collections.abc import Iterable

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Pems = dict[str, bytes]
PrivateKey = ec.EllipticCurvePrivateKey
Signer = tuple[x509.Certificate, PrivateKey]

_AUTHORITY_LIFETIME = datetime.timedelta(days=3650)
# For an API server whose clock is behind ours.
_BACKDATING = datetime.timedelta(minutes=5)


def renewed(data: Pems, host: str, lifetime: datetime.timedelta) -> Pems:
    """Renews the certificates. Returns `data` itself while they are valid and have a third of their life left."""
    authority = _usable(data, "ca", _AUTHORITY_LIFETIME / 3)
    if authority is None:
        data = _issue("ca", f"{host} authority", _AUTHORITY_LIFETIME, None)
        authority = _usable(data, "ca", datetime.timedelta())
        assert authority
    own = _usable(data, "tls", lifetime / 3)
    try:
        if own and own[0].subject == _name(host):
            own[0].verify_directly_issued_by(authority[0])
            return data
    except (ValueError, TypeError, InvalidSignature):
        pass
    return data | _issue("tls", host, lifetime, authority)


def expiry(certificate: bytes) -> float:
    return x509.load_pem_x509_certificate(certificate).not_valid_after_utc.timestamp()


def _usable(data: Pems, stem: str, margin: datetime.timedelta) -> Signer | None:
    try:
        certificate = x509.load_pem_x509_certificate(data[f"{stem}.crt"])
        key = serialization.load_pem_private_key(data[f"{stem}.key"], None)
    except (KeyError, ValueError, TypeError):
        return None
    is_fresh = certificate.not_valid_after_utc - margin > datetime.datetime.now(datetime.UTC)
    if isinstance(key, PrivateKey) and is_fresh and key.public_key() == certificate.public_key():
        return certificate, key
    return None


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text[-64:])])


def _issue(stem: str, subject: str, lifetime: datetime.timedelta, authority: Signer | None) -> Pems:
    extensions: list[x509.ExtensionType] = []
    if authority:
        hosts = x509.SubjectAlternativeName([x509.DNSName(subject)])
        extensions = [hosts, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])]
    certificate, key = as_pems(new_certificate(subject, lifetime, authority, extensions))
    return {f"{stem}.crt": certificate, f"{stem}.key": key}


def new_certificate(
    subject: str,
    lifetime: datetime.timedelta,
    authority: Signer | None = None,
    extensions: Iterable[x509.ExtensionType] = (),
    *,
    key_identifiers: bool = True,
) -> Signer:
    """A certificate and its new key. Without an `authority` to sign it, it is one itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    signer = authority[1] if authority else key
    usage = x509.KeyUsage(True, False, False, False, False, authority is None, False, False, False)
    builder = (
        x509.CertificateBuilder()
        .subject_name(_name(subject))
        .issuer_name(authority[0].subject if authority else _name(subject))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATING)
        .not_valid_after(now + lifetime)
        .add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
        .add_extension(usage, critical=True)
    )
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    )
    for extension in (*identifiers, *extensions) if key_identifiers else extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(signer, hashes.SHA256()), key


def as_pems(pair: Signer) -> tuple[bytes, bytes]:
    """The certificate and the key as PEM. The API server reads its ServiceAccount key only in this older form."""
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return pair[0].public_bytes(pem), pair[1].private_bytes(pem, form, serialization.NoEncryption())
