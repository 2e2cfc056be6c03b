from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from ledger_core.evidence.receipts import Receipt
from ledger_service.consents import changes, questions, requests
from ledger_service.consents.book import Book
from ledger_service.consents.group_commit import GroupCommit
from ledger_service.consents.histories import Consent
from ledger_service.consents.receipts import sign_receipt
from ledger_service.exchange.dates import DateReader
from ledger_service.identity.permissions import Permission, needs
from ledger_service.web import CurrentSite, as_json

router = APIRouter(prefix="/consents", tags=["consents"])


async def _writer(request: Request) -> GroupCommit:
    writer: GroupCommit = request.app.state.writer
    return writer


Writer = Annotated[GroupCommit, Depends(_writer)]


async def _with_receipt(
    writer: GroupCommit, number: str, change: Callable[[Book], list[Consent]]
) -> Response:
    def acknowledged(book: Book) -> Receipt:
        return sign_receipt(book.site, change(book), int(book.now), book.runs_finished)

    return as_json(await writer.write(number, acknowledged), 201)


@router.post("/statements", status_code=201, openapi_extra=needs(Permission.RECORD_CONSENTS))
async def record_statement(
    body: requests.NewStatement, site: CurrentSite, writer: Writer
) -> Response:
    """Record a grant, a change or a refusal. Registers a new patient. Answers with a receipt."""
    form, choices = site.forms.newest(body.form), body.choices(DateReader(site.zone))
    return await _with_receipt(
        writer, body.patient, lambda book: changes.record_choices(book, body.patient, form, choices)
    )


@router.post("/withdrawals", status_code=201, openapi_extra=needs(Permission.RECORD_CONSENTS))
async def withdraw(body: requests.NewWithdrawal, site: CurrentSite, writer: Writer) -> Response:
    """Withdraw from one form or, with none named, from all. Answers with a receipt."""
    form = None if body.form is None else site.forms.newest(body.form)
    return await _with_receipt(
        writer,
        body.patient,
        lambda book: changes.withdraw(book, body.patient, form, register=body.register_unknown),
    )


@router.post("/opt-outs", status_code=201, openapi_extra=needs(Permission.RECORD_CONSENTS))
async def opt_out(body: requests.NewOptOut, site: CurrentSite, writer: Writer) -> Response:
    """Keep a patient out of one study and its amendments. Answers with a receipt."""
    form = site.forms.newest(body.form)
    return await _with_receipt(
        writer, body.patient, lambda book: changes.opt_out(book, body.patient, form, body.study)
    )


@router.post("/resolutions", status_code=201, openapi_extra=needs(Permission.MANAGE_PATIENTS))
async def resolve_hold(body: requests.AboutConsent, site: CurrentSite, writer: Writer) -> Response:
    """Lift a hold, after entering what the patient wanted. Answers with a receipt."""
    form = site.forms.newest(body.form)
    return await _with_receipt(
        writer, body.patient, lambda book: changes.lift_hold(book, body.patient, form)
    )


@router.post("/check", openapi_extra=needs(Permission.CHECK_CONSENTS))
async def check(body: requests.Check, site: CurrentSite) -> questions.Answer:
    """May this patient's data be used? Changes nothing."""
    dates = DateReader(site.zone)
    day = dates.moment(body.at).day if body.at else site.today()
    form, record_day = site.forms.newest(body.form), dates.optional_day(body.data_date)
    return questions.check(site, body.patient, form, body.use(), day, record_day)


@router.post("/history", openapi_extra=needs(Permission.READ_CONSENTS))
def history(body: requests.AboutPatient, site: CurrentSite) -> list[questions.History]:
    """Every version of a patient's consents, from version 0 on. Changes nothing."""
    form = None if body.form is None else site.forms.newest(body.form)
    return questions.histories(site, body.patient, form)


@router.post("/receipt", openapi_extra=needs(Permission.READ_CONSENTS))
def receipt(body: requests.AboutConsent, site: CurrentSite) -> Response:
    """The receipt for a consent's newest version, imported ones too. Changes nothing."""
    return as_json(questions.newest_receipt(site, body.patient, site.forms.newest(body.form)))
