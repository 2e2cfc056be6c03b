"""Reads the files of one import and stores them: all, or none."""

import re
from collections.abc import Sequence

from ledger_core.errors import BadInputError
from ledger_core.progress import Progress
from ledger_core.rules.forms import Form
from ledger_service.exchange.consent_csv import read_consent_table
from ledger_service.exchange.dates import DateReader
from ledger_service.exchange.denies import hold_denies, share_denies
from ledger_service.exchange.fhir.documents import is_fhir
from ledger_service.exchange.fhir.reading import FhirReader
from ledger_service.exchange.intake import Intake
from ledger_service.exchange.mapping import read_mapping
from ledger_service.exchange.redcap import read_redcap
from ledger_service.exchange.reports import ConsentImport, ImportOptions
from ledger_service.exchange.storing import store
from ledger_service.exchange.upload import Upload
from ledger_service.site import Site

_REDCAP_HEADER = re.compile(rb"(?!.*signed.?on).*\bredcap_", re.IGNORECASE)


def import_consents(
    site: Site,
    uploads: Sequence[Upload],
    mappings: Sequence[Upload],
    options: ImportOptions,
    progress: Progress,
) -> ConsentImport:
    form = site.forms.newest(options.form)
    intake = read_files(site, uploads, mappings, form, options, progress)
    share_denies(site, intake, form)
    if intake.problems and options.dry_run:
        raise BadInputError("this dry run stored nothing, and put nobody on hold", intake.problems)
    if intake.problems:
        held = hold_denies(site, intake, form, progress)
        outcome = f", and {held} patient(s) are on hold until their rows are" if held else ""
        raise BadInputError(f"nothing was imported{outcome}", intake.problems)
    return store(site, intake, form, options, progress)


def read_files(
    site: Site,
    uploads: Sequence[Upload],
    mappings: Sequence[Upload],
    form: Form,
    options: ImportOptions,
    progress: Progress,
) -> Intake:
    intake, dates = Intake(), DateReader(site.zone, options.date_order)
    mapping = read_mapping(mappings, form, options.encoding)
    fhir = FhirReader(site, form, mapping, options, dates, intake)
    for done, upload in enumerate(uploads):
        progress("Reading", done, len(uploads))
        try:
            if is_fhir(upload):
                fhir.read(upload)
            elif mapping.redcap:
                read_redcap(upload, form, mapping, dates, options.encoding, intake)
            elif _REDCAP_HEADER.match(upload.head(2**16)):
                raise BadInputError(f"{upload.name} is a REDCap export, which needs a --mapping")
            else:
                read_consent_table(upload, form, dates, options.encoding, intake)
        except BadInputError as error:
            intake.problems.append(str(error))
    fhir.finish()
    return intake
