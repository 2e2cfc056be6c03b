"""Stores an intake. A patient's statements share a transaction, so a killed import is safe."""

from collections.abc import Iterator
from contextlib import closing

from ledger_core.progress import Progress, unreported
from ledger_core.rules.constraints import Use
from ledger_core.rules.evaluator import Evaluator
from ledger_core.rules.forms import Form
from ledger_core.rules.records import Statement, read_record
from ledger_service.consents.book import PATIENTS_PER_BOOK, Book, in_books
from ledger_service.consents.histories import Consent
from ledger_service.exchange.aliases import store_aliases
from ledger_service.exchange.denies import is_deny
from ledger_service.exchange.intake import Intake
from ledger_service.exchange.repeats import unknown_records
from ledger_service.exchange.reports import ConsentImport, ImportOptions, Reconciled
from ledger_service.publishing.meanwhile import published_meanwhile
from ledger_service.site import Site


def store(
    site: Site, intake: Intake, form: Form, options: ImportOptions, progress: Progress
) -> ConsentImport:
    everyone = list(intake.records | intake.aliases)
    if options.dry_run:
        books = _rehearsed(site, everyone, progress)
    else:
        books = published_meanwhile(site, in_books(site, everyone, "Storing", progress))
    lines: list[Reconciled] | None = [] if options.reconcile else None
    new_patients = stored = read = unmatched = 0
    for book, numbers in books:
        aliases: set[tuple[bytes, int]] = set()
        for number in numbers:
            is_new = number not in book.known
            if number in book.erased and not _keep_after_erasure(intake, number, book, is_new):
                continue
            patient = book.patient(number, register=True)
            if number in intake.aliases:
                aliases.update((alias, patient.id) for alias in intake.aliases[number])
            if not (records := intake.records.get(number)):
                continue
            consent = book.consent(patient, form)
            before = "" if lines is None else _answer(site, consent)
            unmatched += len(consent.versions) == 1 and all(map(is_deny, records))
            unknown = unknown_records(consent, records)
            for record in unknown:
                book.append(consent, record)
            new_patients += is_new
            stored += len(unknown)
            read += len(records)
            if lines is not None:
                lines.append(
                    Reconciled(
                        patient_id=number,
                        new_patient=is_new,
                        statements_stored=len(unknown),
                        statements_known=len(records) - len(unknown),
                        answer_before=before,
                        answer_after=_answer(site, consent),
                        same_person_as=" ".join(
                            n for n in intake.same_person.get(number, ()) if n != number
                        ),
                    )
                )
        store_aliases(book.connection, aliases)
    return ConsentImport(
        patients=len(intake.records),
        new_patients=new_patients,
        statements_stored=stored,
        statements_known=read - stored,
        denies_without_grant=unmatched,
        unread_columns=intake.unread_columns,
        files=intake.files,
        notes=intake.notes,
        dry_run=options.dry_run,
        reconciliation=lines,
    )


def _keep_after_erasure(intake: Intake, number: str, book: Book, is_new: bool) -> bool:
    """Drops what was signed before the erasure. Returns whether there is a patient to store."""
    erased_on, _ = book.erased[number]
    records = intake.records.get(number, [])

    def is_newer(packed: bytes) -> bool:
        record = read_record(packed)
        if not isinstance(record, Statement) or (record.signed_on == erased_on and is_deny(packed)):
            return not is_new  # in doubt it limits the patient who has returned
        return record.signed_on > erased_on

    newer = list(filter(is_newer, records))
    if len(newer) < len(records):
        intake.notes["erased patients, whose earlier statements were passed over"] += 1
        intake.records[number] = newer
    return bool(newer) or not is_new


def _rehearsed(
    site: Site, numbers: list[str], progress: Progress
) -> Iterator[tuple[Book, list[str]]]:
    """Real books, each dropped before it is committed."""
    for start in range(0, len(numbers), PATIENTS_PER_BOOK):
        progress("Trying", start, len(numbers))
        books = in_books(site, numbers[start : start + PATIENTS_PER_BOOK], "", unreported)
        with closing(books):  # type: ignore[type-var]
            yield next(books)


def _answer(site: Site, consent: Consent) -> str:
    evaluator = Evaluator(consent.history(), site.forms.by_hash, Use(), site.today())
    return evaluator.decide().reason.label
