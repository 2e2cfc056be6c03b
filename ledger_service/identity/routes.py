from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel

from ledger_service.identity import tokens
from ledger_service.identity.permissions import Permission, needs
from ledger_service.web import CurrentSite

router = APIRouter(tags=["identity"])


class Token(BaseModel):
    access_token: str
    token_type: str = "Bearer"
    expires_in: int = tokens.LIFETIME


@router.post("/tokens", openapi_extra=needs(Permission.ANY_CALLER))
async def exchange_certificate(request: Request, site: CurrentSite) -> Token:
    """Get a bearer token in return for a client certificate. A token cannot renew itself."""
    if not request.user.has_certificate:
        raise HTTPException(403, "only a client certificate can be exchanged for a token")
    return Token(access_token=tokens.issue_token(site, request.user.name))
