"""The readers are imported where they are used, because polars is slow to load."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, UploadFile
from fastapi.responses import StreamingResponse

from ledger_service.exchange import tables  # noqa: F401
from ledger_service.exchange.fhir import routes as fhir
from ledger_service.exchange.fhir.exporting import Layout, Selection, exported
from ledger_service.exchange.fhir.model import NUMBER_SYSTEM
from ledger_service.exchange.reports import ConsentImport, ImportOptions, PatientImport
from ledger_service.identity.permissions import Permission, needs
from ledger_service.operations.jobs import long_job
from ledger_service.web import CurrentSite, Reporter, received

router = APIRouter(tags=["exchange"])
router.include_router(fhir.router)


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


@router.post("/consents/exports", openapi_extra=needs(Permission.EXPORT_CONSENTS) | long_job())
def export_consents(
    site: CurrentSite,
    form: str,
    layout: Layout = "bundle",
    id_system: Annotated[str, Query(pattern=r"^[^\s|]+$", max_length=500)] = NUMBER_SYSTEM,
    pseudonyms: bool = False,
) -> StreamingResponse:
    """Every statement under a form as FHIR R4 Consent, by patient number or by pseudonym."""
    selection = Selection(site.forms.newest(form).name, None, None if pseudonyms else id_system)
    media_type = "application/fhir+json" if layout == "bundle" else "application/fhir+ndjson"
    return StreamingResponse(exported(site, selection, layout), media_type=media_type)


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
