"""The sandbox's keys, certificates and tokens, made afresh for each run."""

import base64
import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gitops_agent.sandbox.supervisor import LOOPBACK

USERS = ("admin", "agent")
CONTROLLER_MANAGER = "system:kube-controller-manager"
NODE = "system:node:sandbox"


@dataclass(frozen=True, repr=False)
class Credentials:
    authority: str
    tokens: dict[str, str]

    def write_kubeconfig(self, path: Path, server: str, user: str) -> Path:
        cluster = {"server": server, "certificate-authority-data": base64.b64encode(self.authority.encode()).decode()}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
        }
        _write_private(path, json.dumps(config, indent=2).encode())
        return path


def issue(folder: Path) -> Credentials:
    """Write the files that the API server and the controller manager are started with."""
    authority_key, serving_key, account_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    authority = _authority(authority_key).public_bytes(Encoding.PEM)
    tokens = {user: secrets.token_hex(24) for user in (*USERS, CONTROLLER_MANAGER, NODE)}
    files = {
        "ca.crt": authority,
        "serving.crt": _serving(serving_key, authority_key).public_bytes(Encoding.PEM),
        "serving.key": _pem(serving_key),
        "accounts.key": _pem(account_key),
        "tokens.csv": "".join(f"{token},{user},{user},system:masters\n" for user, token in tokens.items()).encode(),
    }
    for name, content in files.items():
        _write_private(folder / name, content)
    return Credentials(authority.decode(), tokens)


def _write_private(path: Path, content: bytes) -> None:
    path.touch(mode=0o600)
    path.write_bytes(content)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


def _authority(key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    signs_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        _certificate("sandbox-ca", key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_certificates, critical=True)
        .sign(key, hashes.SHA256())
    )


def _serving(key: ec.EllipticCurvePrivateKey, issuer: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    names = [x509.IPAddress(ip_address(LOOPBACK)), x509.DNSName("localhost")]
    return (
        _certificate("kube-apiserver", key)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.public_key()), critical=False)
        .sign(issuer, hashes.SHA256())
    )


def _certificate(name: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=sandbox-ca"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
