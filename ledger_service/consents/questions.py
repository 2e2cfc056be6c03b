"""What the site can say about one patient's consent: a decision, a history, a receipt."""

from datetime import date

from msgspec.structs import astuple
from pydantic import BaseModel

from ledger_core.errors import NotFoundError
from ledger_core.evidence.receipts import Receipt
from ledger_core.rules.constraints import Use
from ledger_core.rules.days import date_of
from ledger_core.rules.decisions import Basis
from ledger_core.rules.evaluator import Evaluator
from ledger_core.rules.forms import Form
from ledger_core.rules.wording import describe_record
from ledger_service.consents.histories import Consent, Patient, load_patients
from ledger_service.consents.receipts import reissue_receipt
from ledger_service.patients.numbers import format_pid
from ledger_service.site import Site


class Ground(BaseModel):
    version: int
    code: str | None
    start: date | None
    end: date | None


class Answer(BaseModel):
    permitted: bool
    reason: str
    explanation: str
    basis: list[Ground]


class History(BaseModel):
    pid: str
    form: str
    versions: list[str]


def check(
    site: Site, number: str, form: Form, use: Use, day: int, record_day: int | None
) -> Answer:
    """An unknown patient gets the same answer as one who has not consented."""
    with site.database.reading() as connection:
        patient = load_patients(connection, site.vault, [number]).get(number)
    consent = patient.consents.get(form.name) if patient else None
    history = consent.records() if consent else []
    decision = Evaluator(history, site.forms.by_hash, use, day).decide(record_day)
    return Answer(
        permitted=decision.permitted,
        reason=decision.reason.label,
        explanation=decision.reason.explanation,
        basis=list(map(_ground, decision.basis)),
    )


def _ground(basis: Basis) -> Ground:
    start, end = (None if day is None else date_of(day) for day in astuple(basis.period))
    return Ground(version=basis.version, code=basis.code, start=start, end=end)


def histories(site: Site, number: str, form: Form | None) -> list[History]:
    with site.database.reading() as connection:
        found = _consents(load_patients(connection, site.vault, [number]).get(number), form)
    return [
        History(
            pid=format_pid(consent.pid),
            form=consent.form,
            versions=list(map(describe_record, consent.records())),
        )
        for consent in found
    ]


def newest_receipt(site: Site, number: str, form: Form) -> Receipt:
    with site.database.reading() as connection:
        (consent,) = _consents(load_patients(connection, site.vault, [number]).get(number), form)
        return reissue_receipt(site, connection, consent)


def _consents(patient: Patient | None, form: Form | None) -> list[Consent]:
    if patient is None:
        raise NotFoundError("no patient has this number")
    if form is None:
        return list(patient.consents.values())
    if form.name not in patient.consents:
        raise NotFoundError(f"the patient has no consent under the form {form.name}")
    return [patient.consents[form.name]]
