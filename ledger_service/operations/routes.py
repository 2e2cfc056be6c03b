"""The logic is imported where it is used, so that a check's command stays quick to start."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from ledger_service.identity.permissions import Permission, needs
from ledger_service.operations import tables  # noqa: F401  (declares them)
from ledger_service.web import CurrentSite

router = APIRouter(tags=["operations"])


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=needs(Permission.OPERATE))
def read_metrics(site: CurrentSite) -> Response:
    """Metrics in Prometheus's text format, for all workers together."""
    from ledger_service.operations.metrics import exposition

    return Response(exposition(site), media_type="text/plain; version=0.0.4")
