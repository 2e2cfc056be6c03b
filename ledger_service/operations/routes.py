"""The logic is imported where it is used, so that a check's command stays quick to start."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse, StreamingResponse

from ledger_service.identity.permissions import Permission, needs
from ledger_service.operations import tables  # noqa: F401  (declares them)
from ledger_service.operations.jobs import long_job
from ledger_service.operations.reports import Examination
from ledger_service.web import CurrentSite, Reporter

router = APIRouter(tags=["operations"])


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=needs(Permission.OPERATE))
def read_metrics(site: CurrentSite) -> Response:
    """Metrics in Prometheus's text format, for all workers together."""
    from ledger_service.operations.metrics import exposition

    return Response(exposition(site), media_type="text/plain; version=0.0.4")


@router.post(
    "/backups",
    response_class=StreamingResponse,
    openapi_extra=needs(Permission.OPERATE) | long_job(),
)
def make_backup(site: CurrentSite) -> Response:
    """One snapshot of the site, encrypted under its master key. It holds none of its keys."""
    from ledger_service.operations.backups import write_backup

    return StreamingResponse(write_backup(site), media_type="application/octet-stream")


@router.post("/examinations", openapi_extra=needs(Permission.OPERATE))
def examine(site: CurrentSite, progress: Reporter) -> Examination:
    """Check the database against the chain, and the keys, certificates and archives."""
    from ledger_service.operations.doctor import examine

    return examine(site, progress)
