"""Single checks, which come by the thousand. Those that arrive together share one read."""

from functools import partial

from starlette.requests import Request

from ledger_service.batches import Batches
from ledger_service.consents.histories import Patient, load_patients
from ledger_service.site import Site


async def read_patient(request: Request, number: str) -> Patient | None:
    state = request.app.state
    try:
        reads: Batches[str, Patient | None] = state.patient_reads
    except AttributeError:
        reads = state.patient_reads = Batches(partial(_read, state.site), in_thread=False)
    return await reads.submit(number)


def _read(site: Site, numbers: list[str]) -> list[Patient | None]:
    with site.database.reading() as connection:
        return list(map(load_patients(connection, site.vault, numbers).get, numbers))
