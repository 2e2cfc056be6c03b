"""Reads patients and their consents back from the database."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import sqlalchemy as sa

from ledger_core.commitments.entries import TAG_SIZE, Opening
from ledger_core.encoding import Packed
from ledger_core.rules.records import Record, read_record
from ledger_service.consents.tables import consents, versions
from ledger_service.database import AMONG, rows_among
from ledger_service.patients.tables import patients
from ledger_service.vault import Cipher, Vault


class Identity(Packed, frozen=True):
    number: str
    name: str | None = None
    born_on: int | None = None
    # The day and instant of each general withdrawal, for consents that are registered later.
    withdrawals: tuple[tuple[int, int], ...] = ()


@dataclass(slots=True)
class Consent:
    id: int
    form: str
    pid: int
    cid: bytes
    first_tag: bytes
    cipher: Cipher
    versions: list[Opening]

    def records(self) -> list[Record]:
        return [read_record(version.record) for version in self.versions]


@dataclass(slots=True)
class Patient:
    id: int
    cipher: Cipher
    identity: Identity
    consents: dict[str, Consent] = field(default_factory=dict)


IDENTITY_CONTEXT = b"identity"
_read_identity = msgspec.msgpack.Decoder(Identity).decode
_read_opening = msgspec.msgpack.Decoder(Opening).decode

_PATIENTS = (
    sa.select(patients, *consents.c["id", "form", "pid", "first_tag", "sealed_secrets"])
    .join(consents)
    .where(patients.c.lookup.in_(AMONG))
)
_KEYS = (
    sa.select(consents.c.id, patients.c.lookup, patients.c.sealed_key)
    .join(patients)
    .where(consents.c.id.in_(AMONG))
)
_VERSIONS = (
    sa.select(*versions.c["consent_id", "position", "entry", "sealed_opening"])
    .where(versions.c.consent_id.in_(AMONG))
    .order_by(versions.c.consent_id, versions.c.position)
)


def load_patients(
    connection: sa.Connection, vault: Vault, numbers: Iterable[str], *, with_versions: bool = True
) -> dict[str, Patient]:
    """Those of these patients that the site knows, by number."""
    wanted = {vault.patient_lookup(number): number for number in numbers}
    found: dict[str, Patient] = {}
    by_id: dict[int, Consent] = {}
    for row in rows_among(connection, _PATIENTS, list(wanted)):
        patient_id, lookup, sealed_key, sealed_identity, id_, form, pid, first_tag, sealed = row
        if (patient := found.get(wanted[lookup])) is None:
            cipher = Cipher(vault.patients.open(sealed_key, lookup))
            identity = _read_identity(cipher.open(sealed_identity, IDENTITY_CONTEXT))
            patient = found[identity.number] = Patient(patient_id, cipher, identity)
        cid = patient.cipher.open(sealed, first_tag)[:32]
        consent = Consent(id_, form, pid, cid, first_tag, patient.cipher, [])
        patient.consents[form] = by_id[id_] = consent
    if with_versions:
        for consent_id, _, entry, sealed in rows_among(connection, _VERSIONS, list(by_id)):
            consent = by_id[consent_id]
            consent.versions.append(_read_opening(consent.cipher.open(sealed, entry[:TAG_SIZE])))
    return found


def load_versions(
    connection: sa.Connection, vault: Vault, consent_ids: Sequence[int], before: int
) -> list[list[Opening]]:
    """Each consent's versions, as they stood when the log had `before` entries."""
    ciphers = {
        consent_id: Cipher(vault.patients.open(sealed_key, lookup))
        for consent_id, lookup, sealed_key in rows_among(connection, _KEYS, consent_ids)
    }
    found: dict[int, list[Opening]] = {consent_id: [] for consent_id in consent_ids}
    for consent_id, position, entry, sealed in rows_among(connection, _VERSIONS, consent_ids):
        if position < before:
            opening = ciphers[consent_id].open(sealed, entry[:TAG_SIZE])
            found[consent_id].append(_read_opening(opening))
    return list(found.values())
