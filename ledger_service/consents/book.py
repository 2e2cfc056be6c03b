"""The one write path. Whatever changes a consent does so through a `Book`, in one transaction."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from operator import itemgetter
from os import urandom
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from ledger_core.commitments import hashing
from ledger_core.commitments.entries import Assertion, Opening, record_hash
from ledger_core.encoding import pack
from ledger_core.errors import NotFoundError
from ledger_core.progress import Progress
from ledger_core.rules.answers import deny_everything
from ledger_core.rules.days import day_of
from ledger_core.rules.forms import Form, form_hash
from ledger_core.rules.records import Channel, Registration, Statement
from ledger_service.consents.histories import (
    IDENTITY_CONTEXT,
    Consent,
    Identity,
    Patient,
    load_patients,
)
from ledger_service.consents.tables import consents, versions
from ledger_service.database import insert_rows, next_number
from ledger_service.patients.numbers import new_pid
from ledger_service.patients.tables import patients
from ledger_service.runs.tables import count_finished_runs
from ledger_service.site import Site
from ledger_service.vault import KEY_SIZE, Cipher

PATIENTS_PER_BOOK = 20_000  # for bulk work: large enough to be fast, and soon out of others' way


@contextmanager
def open_book(
    site: Site, numbers: Collection[str], *, with_versions: bool = True
) -> Iterator["Book"]:
    """A book of these patients. Without their versions, it can only register new consents."""
    with site.database.writing() as connection:
        known = load_patients(connection, site.vault, numbers, with_versions=with_versions)
        book = Book(site, connection, known)
        yield book
        book.flush()


def in_books(
    site: Site, numbers: list[str], stage: str, progress: Progress, *, with_versions: bool = True
) -> Iterator[tuple["Book", list[str]]]:
    """For bulk work. Each book is committed when the loop moves on, and dropped if it breaks."""
    for start in range(0, len(numbers), PATIENTS_PER_BOOK):
        progress(stage, start, len(numbers))
        part = numbers[start : start + PATIENTS_PER_BOOK]
        with open_book(site, part, with_versions=with_versions) as book:
            yield book, part


class Book:
    def __init__(self, site: Site, connection: sa.Connection, known: dict[str, Patient]) -> None:
        self.site, self.known = site, known
        self.now = time.time()
        self.runs_finished = count_finished_runs(connection)
        self._connection = connection
        self._next_patient = next_number(connection, patients.c.id)
        self._next_consent = next_number(connection, consents.c.id)
        self._new_patients: list[tuple[Patient, bytes]] = []
        self._changed_patients: dict[int, Patient] = {}
        self._new_consents: list[tuple[Any, ...]] = []
        self._new_versions: dict[int, list[tuple[int, bytes, bytes]]] = {}  # by version number

    @property
    def consents_added(self) -> int:
        return len(self._new_consents)

    def patient(self, number: str, *, register: bool = False) -> Patient:
        if patient := self.known.get(number):
            return patient
        if not register:
            raise NotFoundError("no patient has this number, so nothing was stored")
        key = urandom(KEY_SIZE)
        patient = self.known[number] = Patient(
            self._next_patient + len(self._new_patients), Cipher(key), Identity(number)
        )
        self._new_patients.append((patient, key))
        return patient

    def describe(self, patient: Patient, name: str | None, born_on: date | None) -> None:
        """Fill in what is given, and keep the rest."""
        given = {"name": name, "born_on": born_on and day_of(born_on)}
        self._change_identity(patient, **{k: v for k, v in given.items() if v is not None})

    def consent(self, patient: Patient, form: Form) -> Consent:
        """The patient's consent under this form, registered now if there is none."""
        if consent := patient.consents.get(form.name):
            return consent
        secrets = urandom(64)
        cid, number_blind = secrets[:32], secrets[32:]
        first_tag = self.site.scope.tag(cid, 0)
        consent_id = self._next_consent + len(self._new_consents)
        consent = Consent(consent_id, form.name, new_pid(), cid, first_tag, patient.cipher, [])
        patient.consents[form.name] = consent
        sealed = patient.cipher.seal(secrets, first_tag)
        self._new_consents.append(
            (consent_id, patient.id, form.name, consent.pid, first_tag, sealed)
        )

        number = patient.identity.number.encode()
        number_hash = hashing.digest(hashing.PATIENT_NUMBER, number_blind, number)
        self.append(consent, pack(Registration(form.name, number_hash)))
        for day, instant in patient.identity.withdrawals:
            self.append(consent, pack(withdrawal(form, day, instant)))
        return consent

    def append(self, consent: Consent, record: bytes, assertion: Assertion | None = None) -> None:
        number = len(consent.versions)
        tag = consent.versions[-1].next_tag if number else consent.first_tag
        scope = self.site.scope
        opening = Opening(scope.tag(consent.cid, number + 1), urandom(32), record, assertion)
        consent.versions.append(opening)
        entry = scope.entry(tag, opening.next_tag, record_hash(opening.blind, record))
        sealed = consent.cipher.seal(pack(opening), tag)
        self._new_versions.setdefault(number, []).append((consent.id, entry, sealed))

    def remember_general_withdrawal(self, patient: Patient, day: int, instant: int) -> None:
        self._change_identity(patient, withdrawals=(*patient.identity.withdrawals, (day, instant)))

    def _change_identity(self, patient: Patient, **changes: Any) -> None:
        identity = replace(patient.identity, **changes)
        if identity != patient.identity and patient.id < self._next_patient:
            self._changed_patients[patient.id] = patient
        patient.identity = identity

    def flush(self) -> None:
        connection, vault = self._connection, self.site.vault
        rows = []
        for patient, key in self._new_patients:
            lookup = vault.patient_lookup(patient.identity.number)
            rows.append((patient.id, lookup, vault.patients.seal(key, lookup), _sealed(patient)))
        insert_rows(connection, patients, rows)
        for patient in self._changed_patients.values():
            change = patients.update().where(patients.c.id == patient.id)
            connection.execute(change.values(sealed_identity=_sealed(patient)))
        insert_rows(connection, consents, self._new_consents)

        # In order of arrival, a registration and its grant would be neighbours on the chain, and
        # anyone could link them. Tags are pseudorandom, so sorting by entry shuffles each layer.
        ordered = (
            version
            for _, layer in sorted(self._new_versions.items())
            for version in sorted(layer, key=itemgetter(1))
        )
        stamp = (int(self.now), self.runs_finished)
        numbered = enumerate(ordered, next_number(connection, versions.c.position))
        insert_rows(connection, versions, [(n, *version, *stamp) for n, version in numbered])


def _sealed(patient: Patient) -> bytes:
    return patient.cipher.seal(pack(patient.identity), IDENTITY_CONTEXT)


def withdrawal(form: Form, day: int, instant: int) -> Statement:
    return Statement(form_hash(form), day, instant, Channel.DESK, deny_everything(day))
