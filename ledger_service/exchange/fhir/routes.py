"""A FHIR R4 server for Consent alone, to read from."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

import msgspec
from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from ledger_core.errors import BadInputError, NotFoundError
from ledger_core.rules.days import date_of
from ledger_service.exchange.fhir.exporting import Selection, selected
from ledger_service.exchange.fhir.search import Search, search
from ledger_service.identity.permissions import Permission, needs
from ledger_service.patients.numbers import parse_pid
from ledger_service.web import CurrentSite


class FhirResponse(Response):
    media_type = "application/fhir+json"

    def render(self, content: object) -> bytes:
        return msgspec.json.encode(content)


router = APIRouter(prefix="/fhir", tags=["FHIR"], default_response_class=FhirResponse)
_EXPORTING = needs(Permission.EXPORT_CONSENTS)


@router.get("/metadata", openapi_extra=needs(Permission.ANY_CALLER))
def read_capabilities(site: CurrentSite) -> Response:
    """The server's CapabilityStatement."""
    parameters = {"patient": "reference", "status": "token", "form": "token"}
    consent = {
        "type": "Consent",
        "interaction": [{"code": "read"}, {"code": "search-type"}],
        "searchParam": [{"name": name, "type": kind} for name, kind in parameters.items()],
    }
    return FhirResponse(
        {
            "resourceType": "CapabilityStatement",
            "status": "active",
            "date": date_of(site.today()),
            "kind": "instance",
            "software": {"name": "Consent Ledger", "version": version("consent-ledger")},
            "implementation": {"description": site.settings.name},
            "fhirVersion": "4.0.1",
            "format": ["json"],
            "rest": [{"mode": "server", "resource": [consent]}],
        }
    )


@router.get("/Consent", openapi_extra=_EXPORTING)
def search_consents(
    site: CurrentSite, request: Request, query: Annotated[Search, Query()]
) -> Response:
    """A page of resources. A consent's answer needs all of its resources."""
    base = _base(request, request.query_params.multi_items())
    return FhirResponse(search(site, query, base, may_name_numbers=False))


@router.post("/Consent/_search", openapi_extra=_EXPORTING)
async def search_consents_by_form(
    site: CurrentSite, request: Request, query: Annotated[Search, Form()]
) -> Response:
    """The same search. Here `patient:identifier` may also be a patient number."""
    if request.query_params:
        raise BadInputError("give this search's parameters in its body")
    base = _base(request, (await request.form()).multi_items())
    return FhirResponse(await run_in_threadpool(search, site, query, base, may_name_numbers=True))


@router.get("/Consent/{resource_id}", openapi_extra=_EXPORTING)
def read_consent(site: CurrentSite, resource_id: str) -> Response:
    """One statement. Its id begins with the consent's PID."""
    pids = []
    with suppress(BadInputError):
        pids.append(parse_pid(resource_id.partition(".")[0]))
    for _, resource in selected(site, Selection(pids=pids)):
        if resource["id"] == resource_id:
            return FhirResponse(resource)
    raise NotFoundError("no Consent has this id")


def _base(request: Request, parameters: Sequence[tuple[str, object]]) -> str:
    if len(dict(parameters)) < len(parameters):
        raise BadInputError("give each search parameter once")
    return str(request.url.replace(query="")).removesuffix("/_search")
