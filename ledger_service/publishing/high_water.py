"""Notices an older database that was put back by hand, before it answers a single check."""

from contextlib import suppress

import sqlalchemy as sa

from ledger_core.files import write_whole
from ledger_service.database import Database
from ledger_service.folder import SiteFolder
from ledger_service.publishing.tables import IS_UNSETTLED, log_size, mark_restored


def note_published(folder: SiteFolder, size: int) -> None:
    write_whole(folder.high_water, str(size).encode())


def notice_older_database(folder: SiteFolder, database: Database) -> None:
    with suppress(FileNotFoundError, ValueError):
        published = int(folder.high_water.read_bytes())
        with database.reading() as connection:
            is_older = log_size(connection) < published
        if is_older:
            distrust(database)


def distrust(database: Database) -> None:
    with database.writing() as connection:
        if not connection.scalar(sa.select(IS_UNSETTLED)):
            mark_restored(connection)
