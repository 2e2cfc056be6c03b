from datetime import date
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from ledger_service.consents.book import Book
from ledger_service.consents.requests import PatientNumber
from ledger_service.consents.routes import Writer
from ledger_service.identity.permissions import Permission, needs
from ledger_service.patients.numbers import format_pid
from ledger_service.web import Body, CurrentSite

router = APIRouter(tags=["patients"])


class NewPatient(Body):
    patient: PatientNumber
    form: str
    name: Annotated[str | None, Field(max_length=200)] = None
    born_on: date | None = None


class Pseudonym(BaseModel):
    pid: str
    form: str


@router.post("/patients", openapi_extra=needs(Permission.REGISTER_PATIENTS))
async def register_patient(body: NewPatient, site: CurrentSite, writer: Writer) -> Pseudonym:
    """Give a patient a pseudonym under a form. It permits nothing. Asking again gives the same."""
    form = site.forms.newest(body.form)

    def register(book: Book) -> Pseudonym:
        patient = book.patient(body.patient, register=True)
        book.describe(patient, body.name, body.born_on)
        return Pseudonym(pid=format_pid(book.consent(patient, form).pid), form=form.name)

    return await writer.write(body.patient, register)
