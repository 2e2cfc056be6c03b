"""Reads the FHIR files of one import. Who is who is known only when all of them are read."""

import re
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ledger_core.encoding import pack
from ledger_core.errors import BadInputError
from ledger_core.rules.forms import Form
from ledger_core.rules.records import Hold, Provision, Statement
from ledger_service.exchange.dates import DateReader
from ledger_service.exchange.fhir.documents import Broken, Found, read_resources
from ledger_service.exchange.fhir.model import MAX_DEPTH, Concept, Person, convert, read_consent
from ledger_service.exchange.fhir.people import People
from ledger_service.exchange.fhir.statements import ENDED, StatementReader, combined, is_other_scope
from ledger_service.exchange.intake import Intake
from ledger_service.exchange.mapping import Mapping
from ledger_service.exchange.reports import FileReport, ImportOptions
from ledger_service.exchange.upload import Upload
from ledger_service.site import Site

# For text that cannot be parsed, in JSON and XML alike.
_REFERENCE = re.compile(r"""["']([^"'\s]*Patient[/?][^"'\s]+)["']""")
_SIGNED = re.compile(r"""dateTime\W+(?:value\W+)?([0-9][^"']*)["']""")
_WORD = re.compile(r"""["']([a-z-]+)["']""")


class FhirReader:
    def __init__(
        self,
        site: Site,
        form: Form,
        mapping: Mapping,
        options: ImportOptions,
        dates: DateReader,
        intake: Intake,
    ) -> None:
        self._intake, self._dates, self._encoding = intake, dates, options.encoding
        self._people = People(site, options.id_system, mapping.numbers)
        self._statements = StatementReader(site, form, mapping.fhir, dates, intake.notes)
        self._places: dict[str, str] = {}  # where each subject was first met
        self._records: list[tuple[str, bytes]] = []
        self._signatures: dict[tuple[str, str, Statement], list[Provision]] = {}
        self._events: list[tuple[str, bytes]] = []
        self._holds: list[tuple[str, Hold]] = []
        self._files_of_patients: list[str] = []

    def read(self, upload: Upload) -> None:
        problems = self._intake.problems
        consents, people, problems_before = 0, 0, len(problems)
        for found in read_resources(upload, self._encoding):
            place = upload.name + found.place
            if isinstance(found, Broken):
                self._refuse(place, found.cause, *self._guess(found.text))
            elif found.type == "Consent":
                consents += 1
                self._read_consent(found, place)
            else:
                people += 1
                try:
                    person = convert(found.resource, Person)
                    self._people.meet(person, found.full_url, is_patient=found.type == "Patient")
                except BadInputError as error:
                    self._refuse(place, error.message)
        if not consents and len(problems) == problems_before:
            # A bulk export brings the Patient resources in a file of their own.
            (self._files_of_patients if people else problems).append(
                f"{upload.name} holds no Consent resource"
            )
        self._intake.files.append(FileReport(name=upload.name, format="FHIR", entries=consents))

    def _read_consent(self, found: Found, place: str) -> None:
        subject = None
        try:
            subject = self._people.subject_of(found.resource)
            if found.resource.keys().isdisjoint(["id", "identifier"]) and found.full_url:
                found.resource["id"] = re.split("[/:]", found.full_url)[-1]
            records, signature = self._statements.read(read_consent(found.resource))
        except BadInputError as error:
            self._refuse(place, error.message, subject, self._hold_for(found.resource))
            return
        for record in records:
            self._places.setdefault(subject, place)
            if not isinstance(record, Statement):
                self._events.append((subject, pack(record)))
            elif signature is None:
                self._records.append((subject, pack(record)))
            else:
                key = subject, signature, replace(record, provisions=())
                self._signatures.setdefault(key, []).extend(record.provisions)

    def _refuse(
        self, place: str, cause: str, subject: str | None = None, hold: Hold | None = None
    ) -> None:
        if subject and hold:
            self._places.setdefault(subject, place)
            self._holds.append((subject, hold))
            cause += ". The patient is on hold"
        self._intake.problems.append(f"{place}: {cause}")

    def _hold_for(self, resource: dict[str, Any]) -> Hold | None:
        """A bad resource is held unless it is plainly a grant, or plainly not about research."""
        with suppress(BadInputError):
            if is_other_scope(convert(resource.get("scope"), Concept)):
                return None
        rule = resource.get("provision")
        if resource.get("status") not in ENDED and _only_permits(rule, is_root=True):
            return None
        is_bare = isinstance(rule, dict) and rule.keys() <= {"type", "period"}
        is_refusal = is_bare and resource["provision"].get("type") == "deny"
        return Hold(self._day(resource.get("dateTime") or resource.get("date")), is_refusal)

    def _guess(self, broken: bytes) -> tuple[str | None, Hold | None]:
        """The hold for text that cannot be parsed, if it names one patient and may deny."""
        text = broken.decode(errors="replace")
        references, words = set(_REFERENCE.findall(text)), _WORD.findall(text)
        is_grant = "permit" in words and words.count("deny") < 2 and set(ENDED).isdisjoint(words)
        if len(references) == 1 and not is_grant:
            with suppress(BadInputError):
                subject = self._people.subject_of({"patient": {"reference": references.pop()}})
                days = set(map(self._day, _SIGNED.findall(text)))
                return subject, Hold(days.pop() if len(days) == 1 else None)
        return None, None

    def _day(self, signed: object) -> int | None:
        with suppress(BadInputError):
            return self._dates.signing(str(signed)).day
        return None

    def finish(self) -> None:
        intake, people = self._intake, self._people
        if not any(file.entries for file in intake.files if file.format == "FHIR"):
            intake.problems += self._files_of_patients
        people.resolve(self._places, intake)
        for subject, (cause, _) in people.unplaced.items():
            intake.problems.append(f"{self._places[subject]}: {cause}")

        def numbers(subject: str) -> set[str]:
            """Several only in an import that is refused, where each is then put on hold."""
            number = people.numbers.get(subject)
            return {number} if number else people.unplaced[subject][1]

        signed = [
            (subject, pack(replace(statement, provisions=combined(provisions))))
            for (subject, _, statement), provisions in self._signatures.items()
        ]
        for subject, record in (*self._records, *signed, *self._events):
            for number in numbers(subject):
                intake.add(number, record)
        for subject, hold in self._holds:
            for number in numbers(subject):
                intake.hold(number, hold)


def _only_permits(rule: Any, *, is_root: bool = False, depth: int = 0) -> bool:
    if not isinstance(rule, dict) or depth > MAX_DEPTH:
        return False
    children = rule.get("provision") or []
    is_default = is_root and children and "code" not in rule
    return (
        bool(is_default or rule.get("type") == "permit")
        and isinstance(children, list)
        and all(_only_permits(child, depth=depth + 1) for child in children)
    )
