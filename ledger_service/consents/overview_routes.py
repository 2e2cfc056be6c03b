"""The routes about forms, and about many consents at once."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, UploadFile

from ledger_core.encoding import from_json
from ledger_core.evidence.receipts import Receipt
from ledger_service.consents import feed, questions, recalls
from ledger_service.consents.form_file import FormSummary, add_form, summary_of
from ledger_service.consents.reinstating import reinstate
from ledger_service.consents.requests import BulkCheck
from ledger_service.identity.permissions import Permission, needs
from ledger_service.identity.recorder import note_patients
from ledger_service.operations.jobs import long_job
from ledger_service.patients.numbers import patient_number
from ledger_service.web import CurrentSite, received

router = APIRouter()


@router.get("/forms", tags=["forms"], openapi_extra=needs(Permission.READ_FORMS))
def list_forms(site: CurrentSite) -> list[FormSummary]:
    """Every version of every form."""
    return list(map(summary_of, site.forms.all()))


@router.post(
    "/forms", status_code=201, tags=["forms"], openapi_extra=needs(Permission.MANAGE_FORMS)
)
def post_form(site: CurrentSite, file: UploadFile) -> FormSummary:
    """Add a form, or a form's next version, from a TOML file."""
    return summary_of(add_form(site, received(file)))


@router.get(
    "/forms/{form}/ask-again",
    tags=["forms"],
    openapi_extra=needs(Permission.EXPORT_CONSENTS) | long_job(),
)
def list_to_ask_again(site: CurrentSite, form: str) -> list[recalls.Recall]:
    """The patients whom a newer version, or a restore, requires the site to ask again."""
    return recalls.to_ask_again(site, site.forms.newest(form))


@router.get(
    "/forms/{form}/expiring",
    tags=["forms"],
    openapi_extra=needs(Permission.EXPORT_CONSENTS) | long_job(),
)
def list_expiring(
    site: CurrentSite, form: str, within: Annotated[int, Query(ge=0, le=36_500)] = 90
) -> list[recalls.Recall]:
    """The consents that stop permitting use or collection within so many days."""
    return recalls.expiring(site, site.forms.newest(form), within)


@router.post(
    "/consents/bulk-check", tags=["consents"], openapi_extra=needs(Permission.EXPORT_CONSENTS)
)
def check_many(body: BulkCheck, site: CurrentSite) -> list[questions.ShortAnswer]:
    """Check many patients for one use, in one snapshot. Answers in the same order."""
    return questions.check_many(site, body)


@router.get(
    "/consents/withdrawals", tags=["consents"], openapi_extra=needs(Permission.EXPORT_CONSENTS)
)
def read_feed(
    site: CurrentSite,
    cursor: Annotated[int, Query(ge=0, le=2**62)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> feed.FeedPage:
    """Withdrawals, and all else that may take a permission away, since the cursor."""
    return feed.read_feed(site, cursor, limit)


@router.post(
    "/consents/reinstatements", tags=["consents"], openapi_extra=needs(Permission.MANAGE_PATIENTS)
)
def post_reinstatement(
    request: Request, site: CurrentSite, patient: Annotated[str, Form()], receipt: UploadFile
) -> dict[str, int]:
    """Store again the withdrawal on a patient's receipt, after a restore has lost it."""
    upload = received(receipt)
    signed = from_json(upload.content, Receipt, f"{upload.name} is not a receipt")
    patient_id, count = reinstate(site, patient_number(patient), signed)
    note_patients(request, [patient_id])
    return {"reinstated": count}
