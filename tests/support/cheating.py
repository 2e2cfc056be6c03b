"""The means by which a test's site lies. It makes real transactions and well-formed evidence."""

import json
from hashlib import sha256

import cbor2
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec.structs import replace
from webauthn.helpers import bytes_to_base64url

from auditor.keys import load_key
from ledger_core.commitments.entries import Assertion, challenge
from ledger_core.encoding import pack
from ledger_core.evidence.bundle import compress, decompress, read_bundle, write_bundle
from ledger_core.evidence.rows import DecodedRows
from ledger_core.evidence.run import RunHeader, Shard
from ledger_core.rules.records import KeyAdded
from ledger_core.workflows.cohort import ShardRows
from ledger_service.consents.book import open_book
from ledger_service.consents.histories import load_patients
from ledger_service.exchange.upload import Upload
from ledger_service.runs.attempt import Attempt
from ledger_service.runs.selection import Selection
from ledger_service.studies import registry
from tests.support.commands import study_text


def consent_of(site, number):
    with site.database.reading() as connection:
        return load_patients(connection, site.vault, [number])[number].consents["research"]


def append(hospital, number, record, passkey=None):
    """Store any record, and with a passkey have it signed."""
    with hospital.open() as site, open_book(site, [number]) as book:
        consent, packed = book.patient(number).consents["research"], pack(record)
        assertion = passkey and passkey.sign(challenge(consent.versions[-1].next_tag, packed))
        book._add(consent, packed, assertion)


def run_with(hospital, attempt=Attempt, text=None):
    with hospital.open() as site:
        registered = registry.register_study(site, Upload("s", (text or study_text()).encode()))
        registry.accept_study(site, registered)
        attempt(site, registered).run()


def doctoring(number, change):
    """A site that rewrites one patient's evidence, and commits to and computes on the lie.

    `change` gets the honest evidence and the stored patient.
    """

    class Doctoring(Attempt):
        def select(self, patients):
            tag = consent_of(self.site, number).first_tag
            shard = [
                change(evidence, stored) if stored.first_tag == tag else evidence
                for evidence, stored in zip(super().select(patients).shard, patients, strict=True)
            ]
            unsealed = ShardRows(self.dataset.schema, shard).unsealed
            rows = [row for opening in unsealed for row in opening.rows]
            return Selection(shard, DecodedRows(self.dataset.schema, rows))

        def confirm(self, size, until):
            return {}

    return Doctoring


def rewritten(hospital, header=None, shards=None, study="bp"):
    """An honest bundle, edited after the run and sealed again."""
    key = load_key(hospital.folder / "auditor.key")
    with hospital.export(study).open("rb") as file:
        first, *rest = read_bundle(file, key)
    honest, content = decompress(first, RunHeader), [decompress(part, Shard) for part in rest]
    parts = [replace(honest, **header(honest)) if header else honest]
    parts += shards(content) if shards else content
    bundle = write_bundle(key.public_key(), len(parts), map(compress, parts))
    return hospital.file("rewritten.evidence", b"".join(bundle))


class Passkey:
    """An authenticator in software."""

    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        point = self._key.public_key().public_numbers()
        cose = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
        self.added = KeyAdded(cbor2.dumps(cose), "localhost", "https://localhost")

    def sign(self, signed):
        fields = {"type": "webauthn.get", "challenge": bytes_to_base64url(signed)}
        client_data = json.dumps(fields | {"origin": self.added.origin}).encode()
        data = sha256(b"localhost").digest() + b"\x05" + bytes(4)
        signature = self._key.sign(data + sha256(client_data).digest(), ec.ECDSA(hashes.SHA256()))
        return Assertion(data, client_data, signature)
