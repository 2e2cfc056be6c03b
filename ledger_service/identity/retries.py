"""Idempotency for a write that spans transactions: claim the key, run, then store the answer."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256

import sqlalchemy as sa
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger_core.errors import BadInputError
from ledger_service.identity.idempotency import Answer, Attempt, Memory, forget
from ledger_service.identity.subjects import Named, ids_of
from ledger_service.identity.tables import idempotency_keys
from ledger_service.patients.tables import patients
from ledger_service.site import Site

CLAIM_SECONDS = 60  # renewed while the request runs, so only a dead server's claim lapses
MAX_ANSWER_BYTES = 16 * 2**20


def upload_hash(content_type: bytes, chunks: Iterable[bytes]) -> bytes:
    """Leaves out an upload's boundary, because a client draws a new one for each try."""
    digest = sha256()
    boundary = parse_options_header(content_type)[1].get(b"boundary", b"")

    def add(data: bytes, start: int, end: int) -> None:
        digest.update(data[start:end])

    def end_part() -> None:
        digest.update(digest.digest())

    try:
        parser = MultipartParser(
            boundary, {"on_header_value": add, "on_part_data": add, "on_part_end": end_part}
        )
        for chunk in chunks:
            parser.write(chunk)
    except FormParserError:
        raise BadInputError("the upload is not valid multipart/form-data") from None
    return digest.digest()


class Once:
    """Runs `app` unless this attempt has run. A request that fails leaves its key free."""

    def __init__(self, app: ASGIApp, site: Site, attempt: Attempt) -> None:
        self._app, self._site, self._attempt = app, site, attempt

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if earlier := await asyncio.to_thread(self._claim):
            return await earlier(scope, receive, send)
        messages: list[Message] = []

        async def hold_back(message: Message) -> None:
            messages.append(message)

        renewing = asyncio.create_task(self._keep_claim())
        try:
            await self._app(scope, receive, hold_back)
        finally:
            renewing.cancel()
            await asyncio.to_thread(self._settle, messages, scope["visit"].named)
        for message in messages:
            await send(message)
        return None

    def _claim(self) -> Response | None:
        with self._site.database.writing() as connection:
            memory = Memory(connection, [self._attempt])
            if earlier := memory.replay(self._attempt):
                return earlier
            memory.claim(self._attempt, CLAIM_SECONDS)
            memory.flush()
        return None

    async def _keep_claim(self) -> None:
        while True:
            await asyncio.sleep(CLAIM_SECONDS / 4)
            with suppress(sa.exc.OperationalError):
                await asyncio.to_thread(self._renew)

    def _renew(self) -> None:
        keys = idempotency_keys.c
        change = idempotency_keys.update().where(keys.lookup == self._attempt.lookup, ~keys.is_done)
        with self._site.database.writing() as connection:
            connection.execute(change.values(expires_at=int(time.time()) + CLAIM_SECONDS))

    def _settle(self, messages: list[Message], named: Named) -> None:
        (ids,) = ids_of(self._site, [named])
        with self._site.database.writing() as connection:
            forget(connection, self._attempt)
            if not messages or messages[0]["status"] >= 400:
                return
            body = b"".join(message.get("body", b"") for message in messages)
            content_type = Headers(raw=messages[0]["headers"]).get("content-type")
            answer = Answer(messages[0]["status"], content_type, body)
            still_there = sa.select(patients.c.id).where(patients.c.id.in_(ids))
            patient_id = connection.scalar(still_there) if len(ids) == 1 else None
            memory = Memory(connection, ())
            memory.keep(
                self._attempt, answer if len(body) <= MAX_ANSWER_BYTES else None, patient_id
            )
            memory.flush()
