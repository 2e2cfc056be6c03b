"""Lets the requests that arrive during one commit share the next, and so its wait for the disk."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ledger_core.errors import LedgerError
from ledger_service.consents.book import Book, open_book
from ledger_service.site import Site

T = TypeVar("T")


@dataclass(slots=True)
class _Waiting:
    number: str
    change: Callable[[Book], Any]
    answer: asyncio.Future[Any]


class GroupCommit:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._waiting: list[_Waiting] = []
        self._committer: asyncio.Task[None] | None = None

    async def write(self, number: str, change: Callable[[Book], T]) -> T:
        """Returns once the change is on disk. A change that refuses must do so before it writes."""
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(number, change, answer))
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while group := self._waiting:
            self._waiting = []
            try:
                outcomes = await asyncio.to_thread(self._commit, group)
            except Exception as error:  # noqa: BLE001  (each caller gets it)
                outcomes = [error] * len(group)
            for waiting, outcome in zip(group, outcomes, strict=True):
                if waiting.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    waiting.answer.set_exception(outcome)
                else:
                    waiting.answer.set_result(outcome)

    def _commit(self, group: list[_Waiting]) -> list[Any]:
        outcomes = []
        with open_book(self._site, {waiting.number for waiting in group}) as book:
            for waiting in group:
                try:
                    outcomes.append(waiting.change(book))
                except LedgerError as refusal:
                    outcomes.append(refusal)
        return outcomes
