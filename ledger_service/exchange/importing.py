"""Stores imported files: all of a file, or none of it."""

from collections.abc import Sequence
from functools import cache

from ledger_core.encoding import pack, unpack
from ledger_core.errors import BadInputError
from ledger_core.progress import Progress
from ledger_core.rules.evaluator import open_holds
from ledger_core.rules.forms import Form
from ledger_core.rules.records import Hold, Statement, read_record
from ledger_service.consents.book import in_books
from ledger_service.exchange.consent_csv import read_consent_table
from ledger_service.exchange.dates import DateOrder, DateReader
from ledger_service.exchange.intake import Intake
from ledger_service.exchange.reports import ConsentImport
from ledger_service.exchange.upload import Upload
from ledger_service.publishing.meanwhile import published_meanwhile
from ledger_service.site import Site


def import_consents(
    site: Site,
    uploads: Sequence[Upload],
    form: Form,
    date_order: DateOrder | None,
    encoding: str,
    progress: Progress,
) -> ConsentImport:
    """A patient's statements share a transaction and are stored once, so a rerun is safe."""
    intake, dates = Intake(), DateReader(site.zone, date_order)
    for done, upload in enumerate(uploads):
        progress("Reading", done, len(uploads))
        try:
            read_consent_table(upload, form, dates, encoding, intake)
        except BadInputError as error:
            intake.problems.append(str(error))
    if intake.problems:
        held = _hold_denies(site, intake, form, progress)
        outcome = f", and {held} patient(s) are on hold until their rows are" if held else ""
        raise BadInputError(f"nothing was imported{outcome}", intake.problems)

    is_deny = cache(_is_deny)
    new_patients = stored = rows = unmatched = 0
    books = in_books(site, list(intake.records), "Storing", progress)
    for book, numbers in published_meanwhile(site, books):
        new_patients += len(numbers) - len(book.known)
        for number in numbers:
            records = intake.records[number]
            consent = book.consent(book.patient(number, register=True), form)
            known = {version.record for version in consent.versions}
            unmatched += len(known) == 1 and all(map(is_deny, records))
            rows += len(records)
            for record in records:
                if record not in known:
                    known.add(record)
                    book.append(consent, record)
                    stored += 1
    return ConsentImport(
        patients=len(intake.records),
        new_patients=new_patients,
        statements_stored=stored,
        statements_known=rows - stored,
        denies_without_grant=unmatched,
        unread_columns=intake.unread_columns,
    )


def _is_deny(record: bytes) -> bool:
    statement = read_record(record)
    return isinstance(statement, Statement) and statement.denies_everything


def _hold_denies(site: Site, intake: Intake, form: Form, progress: Progress) -> int:
    """A deny is never dropped, not even with the file that brought it."""
    is_deny = cache(_is_deny)
    denies = {
        number: own
        for number, records in intake.records.items()
        if (own := list(filter(is_deny, records)))
    }
    held = 0
    for book, numbers in in_books(site, list(intake.holds | denies), "Holding", progress):
        for number in numbers:
            holds = intake.holds.get(number, [])
            # A readable deny can wait for the corrected file if there is no consent yet to end.
            known = book.known.get(number)
            if known and (consent := known.consents.get(form.name)):
                stored = {version.record for version in consent.versions}
                holds = holds + [
                    _hold_for(deny) for deny in denies.get(number, []) if deny not in stored
                ]
            held += bool(holds)
            for hold in holds:
                consent = book.consent(book.patient(number, register=True), form)
                if read_record(hold) not in open_holds(consent.records()).values():
                    book.append(consent, hold)
    return held


def _hold_for(deny: bytes) -> bytes:
    return pack(Hold(unpack(deny, Statement).signed_on, is_deny=True))
