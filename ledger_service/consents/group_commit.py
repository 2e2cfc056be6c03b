"""Lets the requests that arrive during one commit share the next, and so its wait for the disk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.responses import Response

from ledger_core.errors import LedgerError
from ledger_service.batches import Batches
from ledger_service.consents.book import Book, open_book
from ledger_service.identity.idempotency import Answer, Attempt, Memory
from ledger_service.site import Site

T = TypeVar("T")


@dataclass(slots=True)
class _Waiting:
    number: str
    change: Callable[[Book], Any]
    attempt: Attempt | None = None


class GroupCommit:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._batches = Batches[_Waiting, Any](self._commit, in_thread=True)

    async def write(self, number: str, change: Callable[[Book], T]) -> T:
        """Returns once the change is on disk. A change that refuses must do so before it writes."""
        outcome: T = await self._batches.submit(_Waiting(number, change))
        return outcome

    async def write_once(
        self, number: str, change: Callable[[Book], Response], attempt: Attempt | None
    ) -> Response:
        """The answer for an idempotency key is stored in the same transaction as the change."""
        response: Response = await self._batches.submit(_Waiting(number, change, attempt))
        return response

    def _commit(self, group: list[_Waiting]) -> list[Any]:
        outcomes = []
        with open_book(self._site, {waiting.number for waiting in group}) as book:
            memory = Memory(book.connection, [each.attempt for each in group if each.attempt])
            for waiting in group:
                try:
                    outcomes.append(_carry_out(waiting, book, memory))
                except (LedgerError, HTTPException) as refusal:
                    outcomes.append(refusal)
            memory.flush()
        return outcomes


def _carry_out(waiting: _Waiting, book: Book, memory: Memory) -> Any:
    if waiting.attempt is None:
        return waiting.change(book)
    if earlier := memory.replay(waiting.attempt):
        return earlier
    response = waiting.change(book)
    answer = Answer(response.status_code, response.media_type, response.body)
    memory.keep(waiting.attempt, answer, book.known[waiting.number].id)
    return response
