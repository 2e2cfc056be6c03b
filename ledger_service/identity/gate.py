"""Stands in front of every route, so that a new route cannot forget to check its caller."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

from cryptography import x509
from cryptography.x509.oid import NameOID
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from ledger_service.identity.tokens import token_subject
from ledger_service.problems import problem
from ledger_service.site import Site


@dataclass(frozen=True)
class Caller:
    name: str
    has_certificate: bool


class Gate:
    def __init__(self, app: ASGIApp, site: Site, public_paths: Collection[str]) -> None:
        self._app, self._site, self._public_paths = app, site, public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and scope["path"] not in self._public_paths:
            scope["user"] = self._identify(scope)
            if scope["user"] is None:
                app = problem(401, "show a client certificate from this site's CA, or a token")
                app.headers["WWW-Authenticate"] = "Bearer"
        await app(scope, receive, send)

    def _identify(self, scope: Scope) -> Caller | None:
        if authorization := Headers(scope=scope).get("authorization"):
            scheme, _, token = authorization.partition(" ")
            subject = scheme.lower() == "bearer" and token_subject(self._site, token.strip())
            return Caller(subject, has_certificate=False) if subject else None
        # The handshake has verified the chain. A connection may outlive the certificate, though.
        for certificate in scope.get("extensions", {}).get("tls", {}).get("client_cert_chain", ()):
            name, expires_at = _holder(certificate)
            return Caller(name, has_certificate=True) if time.time() < expires_at else None
        return None


@lru_cache(1024)
def _holder(pem: str) -> tuple[str, float]:
    certificate = x509.load_pem_x509_certificate(pem.encode())
    name = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value
    return str(name), certificate.not_valid_after_utc.timestamp()
