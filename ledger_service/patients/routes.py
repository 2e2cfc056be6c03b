from enum import Enum
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from ledger_service.consents import questions
from ledger_service.consents.book import Book, open_book
from ledger_service.consents.requests import PatientNumber, When
from ledger_service.consents.routes import Writer
from ledger_service.exchange.dates import DateReader
from ledger_service.identity.permissions import Permission, needs
from ledger_service.patients import lifecycle
from ledger_service.patients.numbers import format_pid, parse_pid
from ledger_service.patients.reports import ErasureReport, NamedConsent, Pseudonym
from ledger_service.runs.retention import expire_archives
from ledger_service.web import Body, CurrentSite

router = APIRouter()
_TAGS: list[str | Enum] = ["patients"]


class OnePatient(Body):
    patient: PatientNumber


class NewPatient(OnePatient):
    form: str
    name: Annotated[str | None, Field(max_length=200)] = None
    born_on: When = None


class NewMerge(OnePatient):
    duplicate: PatientNumber


class NewDeath(OnePatient):
    died_on: str = Field(examples=["2024-03-10"])


class OnePid(Body):
    pid: str


@router.post("/patients", tags=_TAGS, openapi_extra=needs(Permission.REGISTER_PATIENTS))
async def register_patient(body: NewPatient, site: CurrentSite, writer: Writer) -> Pseudonym:
    """Give a patient a pseudonym under a form. It permits nothing. Asking again gives the same."""
    form = site.forms.newest(body.form)
    born_on = DateReader(site.zone).signing(body.born_on).day if body.born_on else None

    def register(book: Book) -> Pseudonym:
        patient = book.patient(body.patient, register=True)
        lifecycle.describe(book, patient, body.name, born_on)
        return Pseudonym(pid=format_pid(book.consent(patient, form).pid), form=form.name)

    return await writer.write(body.patient, register)


@router.post("/patients/find", tags=_TAGS, openapi_extra=needs(Permission.MANAGE_PATIENTS))
def find_patient(body: OnePid, site: CurrentSite) -> NamedConsent:
    """The patient behind a pseudonym. Changes nothing."""
    return questions.holder_of(site, parse_pid(body.pid))


@router.post(
    "/patients/merges", status_code=204, tags=_TAGS, openapi_extra=needs(Permission.MANAGE_PATIENTS)
)
def merge_patients(body: NewMerge, site: CurrentSite) -> None:
    """Make two numbers one patient, for good. Their statements then count together."""
    lifecycle.merge(site, body.patient, body.duplicate)


@router.post(
    "/patients/deaths", status_code=204, tags=_TAGS, openapi_extra=needs(Permission.MANAGE_PATIENTS)
)
def record_death(body: NewDeath, site: CurrentSite) -> None:
    """Record a death. Each form says whether its consents outlive the patient."""
    died_on = DateReader(site.zone).signing(body.died_on).day
    with open_book(site, [body.patient]) as book:
        lifecycle.record_death(book, body.patient, died_on)


@router.post("/patients/erasures", tags=_TAGS, openapi_extra=needs(Permission.ERASE))
def erase_patient(body: OnePatient, site: CurrentSite) -> ErasureReport:
    """Destroy a patient's identity, consents and rows, for good. Says which archives stay."""
    from ledger_service.patients.erasure import erase

    return erase(site, body.patient)


@router.post("/archives/expirations", tags=["studies"], openapi_extra=needs(Permission.OPERATE))
def end_retention(site: CurrentSite) -> list[str]:
    """Destroy the archives whose retention is over. Answers with their studies."""
    return expire_archives(site)
