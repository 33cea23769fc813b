"""Make a CA and serving certificates. The time is always an argument."""

import ipaddress
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from webhook.errors import BerthError
from webhook.model.paths import show
from webhook.tls import CA_LIFETIME, LEAF_LIFETIME

BACKDATE = timedelta(minutes=5)  # for clocks that lag ours

_CA_NAME = "berth CA "  # followed by the start of its key's id
_HOST = re.compile(r"(\*\.)?[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*").fullmatch


class Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self) -> bytes:
        encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        return self.key.private_bytes(encoding, form, serialization.NoEncryption())


def load_pair(certificates_pem: bytes, key_pem: bytes) -> Pair:
    """The key with whichever of the certificates is its own. Raises ValueError."""
    try:
        key = serialization.load_pem_private_key(key_pem, None)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise ValueError("the key is not an unencrypted PEM private key") from None
    if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey):
        raise ValueError("the key is neither ECDSA nor RSA")
    for certificate in x509.load_pem_x509_certificates(certificates_pem):
        if certificate.public_key() == key.public_key():
            return Pair(certificate, key)
    raise ValueError("the key does not belong to the certificate")


def new_ca(now: datetime, lifetime: timedelta = CA_LIFETIME) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    # Old and new CA stand in one bundle, where equal names would confuse some verifiers.
    name = _name(f"{_CA_NAME}{x509.SubjectKeyIdentifier.from_public_key(key.public_key()).digest.hex()[:12]}")
    builder = (
        _builder(name, name, key, now, now + lifetime)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_usage(signs_certificates=True), critical=True)
    )
    return Pair(builder.sign(key, hashes.SHA256()), key)


def holds_own_ca(bundle_pem: bytes) -> bool:
    """Whether one of the certificates is a CA that `new_ca` made."""
    try:
        certificates = x509.load_pem_x509_certificates(bundle_pem)
    except ValueError:
        return False
    return any(certificate.subject.rfc4514_string().startswith(f"CN={_CA_NAME}") for certificate in certificates)


def new_leaf(ca: Pair, hosts: Sequence[str], now: datetime, lifetime: timedelta = LEAF_LIFETIME) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    until = min(now + lifetime, ca.certificate.not_valid_after_utc)
    builder = (
        _builder(_name("berth"), ca.certificate.subject, key, now, until)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage(signs_certificates=False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(alternative_names(hosts)), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key()), critical=False)
    )
    return Pair(builder.sign(ca.key, hashes.SHA256()), key)


def alternative_names(hosts: Sequence[str]) -> list[x509.GeneralName]:
    names: list[x509.GeneralName] = []
    for host in dict.fromkeys(hosts):
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(host)))
        except ValueError:
            if len(host) > 253 or not _HOST(host):
                raise BerthError(
                    f"{show(host)} is neither a DNS name nor an IP address; give no scheme or port"
                ) from None
            names.append(x509.DNSName(host))
    return names


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, until: datetime
) -> x509.CertificateBuilder:
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(now - BACKDATE).not_valid_after(until)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
