"""A server publishes on a timer, because a batch costs far less for each entry than one alone.

Once a day it also destroys the archives whose retention is over.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from ledger_core.errors import LedgerError
from ledger_service.problems import log, log_fault
from ledger_service.publishing.publisher import publish_backlog
from ledger_service.runs.retention import expire_archives
from ledger_service.site import Site

INTERVAL_SECONDS = 2


@asynccontextmanager
async def publishing_on_timer(site: Site) -> AsyncIterator[None]:
    """Publishes once more on the way out."""
    stopping = asyncio.Event()
    task = asyncio.create_task(_publish_until(site, stopping))
    try:
        yield
    finally:
        stopping.set()
        await task


async def _publish_until(site: Site, stopping: asyncio.Event) -> None:
    obstacle, expired_on = None, site.today() - 1
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), INTERVAL_SECONDS)
        is_last = stopping.is_set()
        try:
            if expired_on != (expired_on := site.today()):
                await asyncio.to_thread(expire_archives, site)
            await asyncio.to_thread(publish_backlog, site)
        except LedgerError as error:
            if obstacle != (obstacle := error.message):
                log.warning("publishing waits: %s", obstacle)
        except Exception as error:  # noqa: BLE001  (the next round must still come)
            log_fault(error)
        else:
            if obstacle:
                log.warning("publishing has resumed")
            obstacle = None
        if is_last:
            return
