from datetime import datetime

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, Field

from ledger_core.errors import BadInputError, NotFoundError
from ledger_service.identity.access_log import read_blocks, verify_log
from ledger_service.identity.permissions import Permission, needs
from ledger_service.identity.requests import LogQuery
from ledger_service.identity.roles import PERMISSIONS
from ledger_service.identity.subjects import id_of, merged_with
from ledger_service.site import Site
from ledger_service.web import CurrentSite

router = APIRouter(prefix="/access-log", tags=["access"])

ENTRIES_PER_PAGE = 1000  # a page ends with the block that reaches this
_SEARCHED_PER_PAGE = 500_000


class LogEntry(BaseModel):
    at: datetime
    who: str = Field(description="Empty for a caller who proved no identity.")
    role: str
    credential: str
    address: str
    method: str
    path: str
    status: int
    patient_ids: list[int]
    about: str


class LogPage(BaseModel):
    entries: list[LogEntry] = []
    next: int | None = Field(default=None, description="Null at the end of the log.")


class Verification(BaseModel):
    faults: list[str]


@router.post("/search", openapi_extra=needs(Permission.READ_ACCESS_LOG))
def search_log(request: Request, body: LogQuery, site: CurrentSite) -> LogPage:
    """Who read or changed what, oldest first. Changes nothing."""
    patient_id, page, searched = _wanted_patient(request, site, body), LogPage(), 0
    wanted = None if patient_id is None else merged_with(site, patient_id)
    for number, entries in read_blocks(site, body.start):
        if len(page.entries) >= ENTRIES_PER_PAGE or searched >= _SEARCHED_PER_PAGE:
            page.next = number
            break
        searched += len(entries)
        page.entries += [
            LogEntry.model_validate(entry, from_attributes=True)
            for entry in entries
            if wanted is None or not wanted.isdisjoint(entry.patient_ids)
        ]
    return page


@router.get("/verification", openapi_extra=needs(Permission.READ_ACCESS_LOG))
def verify(site: CurrentSite) -> Verification:
    """Look for entries that were changed, removed or cut off."""
    return Verification(faults=verify_log(site))


def _wanted_patient(request: Request, site: Site, query: LogQuery) -> int | None:
    if query.patient is None:
        return query.patient_id
    if Permission.READ_CONSENTS not in PERMISSIONS[request.user.holder.role]:
        raise HTTPException(403, "this role may not look up a patient's number; use patient_id")
    if query.patient_id is not None:
        raise BadInputError("name the patient by number or by id, not both")
    if (found := id_of(site, query.patient)) is None:
        raise NotFoundError("no patient has this number; after an erasure, search by id")
    return found
