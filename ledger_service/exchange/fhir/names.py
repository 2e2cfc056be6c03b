"""The ways that FHIR names a patient, each in one spelling: `Patient/ID` or `SYSTEM|VALUE`."""

import re
from urllib.parse import unquote

from ledger_core.errors import BadInputError
from ledger_service.patients.numbers import patient_number

REFERENCE = "Patient/"
_LITERAL = re.compile(r"(?:(?:.*/)?Patient/|urn:uuid:)?([^/?#|]+)(?:/_history/[^/]+)?")
_SEARCH = re.compile(r"(?:.*/)?Patient\?identifier=([^&]+)")


def name_of(reference: str) -> str:
    reference = reference.strip()
    if match := _LITERAL.fullmatch(reference):
        return REFERENCE + patient_number(match[1])
    if match := _SEARCH.fullmatch(reference):
        reference = unquote(match[1])
    elif "|" not in reference or "?" in reference:
        raise BadInputError("the reference does not name one Patient")
    system, _, value = reference.rpartition("|")
    return identifier_name(system, value)


def identifier_name(system: str, value: str) -> str:
    return f"{plain_system(system)}|{patient_number(value)}"


def plain_system(system: str) -> str:
    return system.strip().removeprefix("urn:oid:").rstrip("/")


def is_reference(name: str) -> bool:
    return "|" not in name


def value_of(name: str) -> str:
    return name.removeprefix(REFERENCE) if is_reference(name) else name.partition("|")[2]
