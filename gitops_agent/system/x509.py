"""Issues and reads certificates. Keys are ECDSA P-256, which every TLS client takes and which cost no time to make."""

import contextlib
import ipaddress
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gitops_agent.model.certificate import Certificate
from gitops_agent.system.redaction import conceal

# A client's clock may be behind ours.
_BACKDATED = timedelta(minutes=5)
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion, x509.DuplicateExtension)


def new_authority(now: datetime, expires: datetime) -> Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    # Some clients pick a CA from a bundle by its name alone.
    name = _name(f"gitops-agent CA {x509.SubjectKeyIdentifier.from_public_key(key.public_key()).digest.hex()[:16]}")
    builder = _builder(name, name, key, now, expires, is_ca=True)
    return _described(builder.sign(key, hashes.SHA256()), _key_pem(key))


def new_serving(authority: Certificate, names: Collection[str], now: datetime, expires: datetime) -> Certificate:
    key, signer = ec.generate_private_key(ec.SECP256R1()), _load_key(authority.key)
    assert signer
    issuer = x509.load_pem_x509_certificate(authority.pem.encode()).subject
    builder = (
        _builder(_name(min(names, key=len)[:64]), issuer, key, now, expires, is_ca=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, sorted(names))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return _described(builder.sign(signer, hashes.SHA256()), _key_pem(key), authority.pem)


def read_certificates(pem: str, keys: Iterable[str] = (), issuers: Sequence[Certificate] = ()) -> list[Certificate]:
    """Each with whichever of `keys` is its own. Text that is not certificates gives none."""
    private = [(key.public_key(), text) for text in keys if (key := _load_key(text))]
    try:
        return [
            _described(
                each,
                next((text for public, text in private if public == each.public_key()), ""),
                next((issuer.pem for issuer in issuers if _signed(each, issuer)), ""),
            )
            for each in x509.load_pem_x509_certificates(pem.encode())
        ]
    except _UNREADABLE:
        return []


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    now: datetime,
    expires: datetime,
    *,
    is_ca: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _BACKDATED)
        .not_valid_after(expires)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _described(certificate: x509.Certificate, key: str, issuer: str = "") -> Certificate:
    conceal(key)
    names: frozenset[str] = frozenset()
    with contextlib.suppress(x509.ExtensionNotFound):
        alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        names = frozenset(str(name.value) for name in alternatives)
    pem = certificate.public_bytes(serialization.Encoding.PEM).decode()
    issued = certificate.not_valid_before_utc + _BACKDATED
    return Certificate(pem, issued, certificate.not_valid_after_utc, names, issuer, key)


def _signed(certificate: x509.Certificate, issuer: Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(issuer.pem.encode()))
    except (InvalidSignature, *_UNREADABLE):
        return False
    return True


def _load_key(text: str) -> ec.EllipticCurvePrivateKey | None:
    try:
        key = serialization.load_pem_private_key(text.encode(), None)
    except _UNREADABLE:
        return None
    return key if isinstance(key, ec.EllipticCurvePrivateKey) else None


def _key_pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)
