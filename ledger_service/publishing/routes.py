from fastapi import APIRouter
from pydantic import BaseModel

from ledger_service.identity.permissions import Permission, needs
from ledger_service.publishing.publisher import backlog, publish_backlog
from ledger_service.web import CurrentSite, Reporter

router = APIRouter(prefix="/ledger", tags=["ledger"])


class LedgerStatus(BaseModel):
    stored: int
    published: int


@router.get("", openapi_extra=needs(Permission.OPERATE))
def read_status(site: CurrentSite) -> LedgerStatus:
    """How many versions are stored, and how many of them are known to be on the chain."""
    published, stored = backlog(site)
    return LedgerStatus(stored=stored, published=published.size)


@router.post("/publications", openapi_extra=needs(Permission.OPERATE))
def publish_now(site: CurrentSite, progress: Reporter) -> LedgerStatus:
    """Publish what is waiting, ahead of the timer."""
    publish_backlog(site, progress)
    return read_status(site)
