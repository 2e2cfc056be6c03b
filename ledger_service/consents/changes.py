"""The changes that staff make to one patient's consent. Each returns the consents it touched."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ledger_core.encoding import pack
from ledger_core.errors import BadInputError, NotFoundError, RefusedError
from ledger_core.rules.answers import provisions_of
from ledger_core.rules.constraints import opt_out_code
from ledger_core.rules.days import LAST_DAY, MICROSECONDS, day_at
from ledger_core.rules.evaluator import open_holds
from ledger_core.rules.forms import Form, form_hash
from ledger_core.rules.records import (
    Channel,
    Constraint,
    HoldLifted,
    Period,
    Provision,
    Signer,
    Statement,
)
from ledger_service.consents.book import Book, withdrawal
from ledger_service.consents.histories import Consent
from ledger_service.exchange.dates import Moment


@dataclass(frozen=True)
class Choices:
    """A patient's answers to a form. `signed` is None if they are given now."""

    answers: Mapping[str, bool]
    signed: Moment | None = None
    valid_until: int | None = None
    limits: tuple[Constraint, ...] = ()
    comes_of_age_on: int | None = None  # set if a guardian signs


def record_choices(book: Book, number: str, form: Form, choices: Choices) -> list[Consent]:
    """A grant, a change or a refusal."""
    known = book.known.get(number)
    day, instant = choices.signed or _now(book, known.consents.values() if known else ())
    provisions = provisions_of(form, choices.answers, day, choices.valid_until, choices.limits)
    if provisions[0].permits and choices.valid_until not in (None, LAST_DAY):
        # Otherwise an older grant with a later end would come back into force.
        provisions += (Provision(False, (form.use,), Period((choices.valid_until or 0) + 1)),)
    signer, ends_on = Signer.PATIENT, None
    if choices.comes_of_age_on is not None:
        signer, ends_on = Signer.GUARDIAN, choices.comes_of_age_on - 1
        if ends_on < day:
            raise BadInputError("a guardian cannot sign for a patient who has come of age")
    channel = Channel.PAPER if choices.signed else Channel.DESK
    statement = Statement(form_hash(form), day, instant, channel, provisions, signer, ends_on)

    consent = book.consent(book.patient(number, register=True), form)
    book.append(consent, pack(statement))
    return [consent]


def withdraw(book: Book, number: str, form: Form | None, *, register: bool) -> list[Consent]:
    """With no form, from all the patient's consents, including any that are registered later."""
    patient = book.patient(number, register=register)
    forms = book.site.forms
    names = [form.name] if form else list(patient.consents) or forms.names()
    consents = [book.consent(patient, forms.newest(name)) for name in names]
    day, instant = _now(book, consents)
    for consent in consents:
        book.append(consent, pack(withdrawal(forms.newest(consent.form), day, instant)))
    if form is None:
        book.remember_general_withdrawal(patient, day, instant)
    return consents


def opt_out(book: Book, number: str, form: Form, study: str) -> list[Consent]:
    consent = book.consent(book.patient(number), form)
    day, instant = _now(book, [consent])
    deny = Provision(False, (opt_out_code(study),), Period(day))
    book.append(consent, pack(Statement(form_hash(form), day, instant, Channel.DESK, (deny,))))
    return [consent]


def lift_hold(book: Book, number: str, form: Form) -> list[Consent]:
    consent = book.patient(number).consents.get(form.name)
    if consent is None:
        raise NotFoundError(f"the patient has no consent under the form {form.name}")
    if not open_holds(consent.records()):
        raise RefusedError("this consent is not on hold")
    book.append(consent, pack(HoldLifted()))
    return [consent]


def _now(book: Book, consents: Iterable[Consent]) -> tuple[int, int]:
    """The day and instant, but after every statement so far, even if the clock has stepped back."""
    instant = time.time_ns() // 1000
    day = day_at(instant // MICROSECONDS, book.site.zone)
    for consent in consents:
        for record in consent.records():
            if isinstance(record, Statement):
                day = max(day, record.signed_on)
                instant = max(instant, (record.signed_at or 0) + 1)
    return day, instant
