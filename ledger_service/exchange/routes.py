"""The readers are imported where they are used, because polars is slow to load."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from ledger_service.exchange import tables  # noqa: F401
from ledger_service.exchange.reports import ConsentImport, ImportOptions, PatientImport
from ledger_service.identity.permissions import Permission, needs
from ledger_service.web import CurrentSite, Reporter, received

router = APIRouter(tags=["imports"])


class ConsentUpload(ImportOptions, extra="forbid"):
    files: list[UploadFile]
    mapping: list[UploadFile] = []  # noqa: RUF012


@router.post("/consents/imports", openapi_extra=needs(Permission.IMPORT_CONSENTS))
def import_consents(
    site: CurrentSite,
    progress: Reporter,
    upload: Annotated[ConsentUpload, Form(media_type="multipart/form-data")],
) -> ConsentImport:
    """Import FHIR, REDCap, CSV or Excel files, each as it is or compressed with gzip.

    One bad row refuses them all, and a second import changes nothing.
    """
    from ledger_service.exchange.importing import import_consents

    files, mappings = (list(map(received, each)) for each in (upload.files, upload.mapping))
    return import_consents(site, files, mappings, upload, progress)


@router.post("/patients/imports", openapi_extra=needs(Permission.IMPORT_CONSENTS))
def import_patients(
    site: CurrentSite,
    progress: Reporter,
    file: UploadFile,
    form: Annotated[str, Form()],
    id_column: Annotated[str | None, Form()] = None,
    encoding: Annotated[str, Form()] = "utf-8",
) -> PatientImport:
    """Give each patient of a table a pseudonym under a form. Only the id column is read."""
    from ledger_service.exchange.patient_csv import import_patients

    newest = site.forms.newest(form)
    return import_patients(site, received(file), newest, id_column, encoding, progress)
