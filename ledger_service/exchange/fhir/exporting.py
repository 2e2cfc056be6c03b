"""The site's consents as FHIR resources, read a page of patients at a time."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple
from uuid import NAMESPACE_URL, uuid5

import msgspec
import sqlalchemy as sa

from ledger_service.consents.histories import Patient, load_patients_by_id
from ledger_service.consents.tables import consents
from ledger_service.exchange.fhir.model import PID_SYSTEM
from ledger_service.exchange.fhir.writing import Resource, resources_of
from ledger_service.patients.numbers import format_pid
from ledger_service.site import Site

Layout = Literal["bundle", "ndjson"]
_CONSENTS_PER_QUERY = 500
_CHUNK_BYTES = 2**18


class Selection(NamedTuple):
    form: str | None = None
    pids: Collection[int] | None = None
    number_system: str | None = None  # names patients by their numbers, and not by their PIDs


def selected(site: Site, selection: Selection, first: int = 0) -> Iterator[tuple[int, Resource]]:
    """The resources from the consent with the id `first` on, each with its consent's id."""
    query = (
        sa.select(*consents.c["id", "patient_id", "form", "pid"])
        .where(consents.c.patient_id.is_not(None))
        .order_by(consents.c.id)
        .limit(_CONSENTS_PER_QUERY)
    )
    if selection.form:
        query = query.where(consents.c.form == selection.form)
    if selection.pids is not None:
        query = query.where(consents.c.pid.in_(selection.pids))
    while True:
        with site.database.reading() as connection:
            rows = connection.execute(query.where(consents.c.id >= first)).all()
            patients = load_patients_by_id(connection, site.vault, {row[1] for row in rows})
        for consent_id, patient_id, form, pid in rows:
            patient = patients[patient_id]
            for resource in _resources(site, patient, form, pid, selection.number_system):
                yield consent_id, resource
        if len(rows) < _CONSENTS_PER_QUERY:
            return
        first = rows[-1][0] + 1


def _resources(
    site: Site, patient: Patient, form: str, pid: int, number_system: str | None
) -> Iterator[Resource]:
    """Each of a merged patient's pseudonyms shows the whole history. A lost consent shows none."""
    for record in (patient, *patient.duplicates):
        if (own := record.consents.get(form)) and own.pid == pid:
            identifier = {
                "system": number_system or PID_SYSTEM,
                "value": record.identity.number if number_system else format_pid(pid),
            }
            history, forms = patient.consents[form].history(), site.forms.by_hash
            yield from resources_of(history, forms, site.zone, format_pid(pid), identifier)


def exported(site: Site, selection: Selection, layout: Layout) -> Iterator[bytes]:
    chunk = bytearray(b'{"resourceType":"Bundle","type":"collection"' * (layout == "bundle"))
    count = 0
    for count, (_, resource) in enumerate(selected(site, selection), 1):
        if layout == "bundle":
            chunk += b',"entry":[\n' if count == 1 else b",\n"
            full_url = f"urn:uuid:{uuid5(NAMESPACE_URL, resource['id'])}"
            chunk += msgspec.json.encode({"fullUrl": full_url, "resource": resource})
        else:
            chunk += msgspec.json.encode(resource) + b"\n"
        if len(chunk) > _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if layout == "bundle":
        chunk += b"\n]}\n" if count else b"}\n"
    yield bytes(chunk)
