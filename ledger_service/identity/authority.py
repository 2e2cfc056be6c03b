"""The site's certificate authority."""

import ipaddress
from collections.abc import Iterable
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

from ledger_core.certificates import draft, key_pem, new_key
from ledger_core.files import write_whole
from ledger_service.folder import SiteFolder

_CA_DAYS = 35 * 365  # longer than the longest usual consent
CLIENT_DAYS = 365
_SERVER_DAYS = 825  # the most that Apple's systems accept


class Authority:
    def __init__(self, folder: SiteFolder) -> None:
        key = load_pem_private_key(folder.ca_key.read_bytes(), None)
        self._key = cast(ec.EllipticCurvePrivateKey, key)
        self._certificate = x509.load_pem_x509_certificate(folder.ca_certificate.read_bytes())
        self.fingerprint = self._certificate.fingerprint(hashes.SHA256())

    @classmethod
    def create(cls, folder: SiteFolder, site_name: str) -> "Authority":
        key = new_key()
        unsigned = draft(f"CA of {site_name}", key.public_key(), _CA_DAYS)
        write_whole(folder.ca_key, key_pem(key))
        write_whole(folder.ca_certificate, _signed(unsigned, key, is_ca=True))
        return cls(folder)

    def issue_client(self, name: str, days: int = CLIENT_DAYS) -> bytes:
        """A new key and its certificate, in one PEM file."""
        return self._issue(name, days, x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def issue_server(self, hosts: Iterable[str]) -> bytes:
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        return self._issue("Consent Ledger", _SERVER_DAYS, usage, names)

    def _issue(self, name: str, days: int, *extensions: x509.ExtensionType) -> bytes:
        key = new_key()
        unsigned = draft(name, key.public_key(), days, self._certificate.subject)
        for extension in extensions:
            unsigned = unsigned.add_extension(extension, critical=False)
        return key_pem(key) + _signed(unsigned, self._key, is_ca=False)


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _signed(
    unsigned: x509.CertificateBuilder, ca_key: ec.EllipticCurvePrivateKey, *, is_ca: bool
) -> bytes:
    usage = x509.KeyUsage(
        digital_signature=not is_ca,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
    return (
        unsigned.add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(authority, critical=False)
        .sign(ca_key, hashes.SHA256())
        .public_bytes(Encoding.PEM)
    )
