"""Single checks, which come by the thousand. Those that arrive together share one read."""

from functools import partial

from starlette.requests import Request

from ledger_service.batches import Batches
from ledger_service.consents.histories import Patient, load_patients
from ledger_service.consents.questions import Answer, _decide, _ground
from ledger_service.consents.requests import Check
from ledger_service.exchange.dates import DateReader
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


def answer(site: Site, patient: Patient | None, asked: Check) -> Answer:
    """An unknown patient gets the same answer as one who has not consented."""
    dates = DateReader(site.zone)
    day = dates.moment(asked.at).day if asked.at else site.today()
    form, record_day = site.forms.newest(asked.form), dates.optional_day(asked.data_date)
    decision = _decide(site, patient, form, asked.use(), day, record_day)
    return Answer(
        permitted=decision.permitted,
        reason=decision.reason.label,
        explanation=decision.reason.explanation,
        basis=list(map(_ground, decision.basis)),
    )
