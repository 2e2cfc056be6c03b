"""FHIR search for Consent. A page's links hold pseudonyms, and never a patient number."""

from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Annotated, Literal
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from ledger_core.errors import BadInputError
from ledger_service.consents.histories import load_patients
from ledger_service.exchange.fhir.exporting import Selection, selected
from ledger_service.exchange.fhir.model import NUMBER_SYSTEM, PID_SYSTEM
from ledger_service.exchange.fhir.writing import Resource
from ledger_service.patients.numbers import format_pid, parse_pid, patient_number
from ledger_service.site import Site

MAX_COUNT = 1000
_Patients = Annotated[str | None, Field(max_length=4000)]


class Search(BaseModel, extra="forbid"):
    """An unknown parameter is an error. Ignoring it would pass off all consents as a match."""

    patient: _Patients = Field(None, description="PIDs, with commas between them.")
    identifier: _Patients = Field(None, alias="patient:identifier")
    form: str | None = None
    status: Literal["active", "inactive"] | None = None
    count: int = Field(100, alias="_count", ge=1)
    cursor: str = Field("0.0", alias="_cursor", pattern=r"^[0-9]{1,15}\.[0-9]{1,9}$")
    format: Literal["json", "application/json", "application/fhir+json"] | None = Field(
        None, alias="_format"
    )


def search(site: Site, query: Search, base: str, *, may_name_numbers: bool) -> Resource:
    pids = None
    for named in (query.patient, query.identifier):
        if named is not None:
            own = {pid for each in named.split(",") for pid in _pids(site, each, may_name_numbers)}
            pids = own if pids is None else pids & own
    form = None if query.form is None else site.forms.newest(query.form).name
    count = min(query.count, MAX_COUNT)
    matches = _matches(site, Selection(form, pids), query)
    page = list(islice(matches, count + 1))

    def link(relation: str, cursor: str) -> dict[str, str]:
        patient = pids and ",".join(map(format_pid, sorted(pids)))
        given = {"patient": patient, "form": form, "status": query.status, "_count": count}
        parameters = {name: value for name, value in given.items() if value}
        return {"relation": relation, "url": f"{base}?{urlencode(parameters)}&_cursor={cursor}"}

    bundle: Resource = {"resourceType": "Bundle", "type": "searchset"}
    if len(page) <= count and query.cursor == "0.0":
        bundle["total"] = len(page)
    if pids is None or pids:  # no URL can repeat a search for a number that nobody has
        following = [link("next", cursor) for cursor, _ in page[count:]]
        bundle["link"] = [link("self", query.cursor), *following]
    if page:
        bundle["entry"] = [
            {"fullUrl": f"{base}/{each['id']}", "resource": each, "search": {"mode": "match"}}
            for _, each in page[:count]
        ]
    return bundle


def _matches(site: Site, selection: Selection, query: Search) -> Iterator[tuple[str, Resource]]:
    """Each with the cursor of the page that would begin with it."""
    first, skipped = map(int, query.cursor.split("."))
    for consent_id, own in groupby(selected(site, selection, first), itemgetter(0)):
        for number, (_, resource) in enumerate(own):
            is_due = consent_id > first or number >= skipped
            if is_due and query.status in (None, resource["status"]):
                yield f"{consent_id}.{number}", resource


def _pids(site: Site, named: str, may_name_numbers: bool) -> list[int]:
    system, _, value = named.rpartition("|")
    if system in ("", PID_SYSTEM):
        return [parse_pid(value.removeprefix("Patient/"))]
    if system != NUMBER_SYSTEM:
        raise BadInputError(f"the identifier's system must be {PID_SYSTEM} or {NUMBER_SYSTEM}")
    if not may_name_numbers:
        raise BadInputError("a patient number must not be in a URL; POST it to Consent/_search")
    with site.database.reading() as connection:
        found = load_patients(connection, site.vault, [patient_number(value)], with_versions=False)
    return [consent.pid for patient in found.values() for consent in patient.consents.values()]
