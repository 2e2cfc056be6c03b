"""Clears deleted rows out of the database's files, where a key could still open them."""

import time

import sqlalchemy as sa

from ledger_core.errors import UnavailableError
from ledger_service.database import Database

PATIENCE_SECONDS = 600
# Others queue behind a purge that waits for a long reader, so it waits briefly and tries again.
_WAIT_MILLISECONDS = 200


def purge(database: Database, *tables: sa.Table) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    with database.outside_transaction() as connection:
        while not _purged(connection, tables):
            if time.monotonic() > deadline:
                raise UnavailableError(
                    "the rows are deleted, but a long reader such as a backup keeps old copies in "
                    "the database's files; the next erasure clears them"
                )
            time.sleep(1)


def _purged(connection: sa.Connection, tables: tuple[sa.Table, ...]) -> bool:
    run = connection.exec_driver_sql
    if connection.dialect.name == "sqlite":
        # `secure_delete` has zeroed the rows, but the log still has the pages from before.
        run(f"PRAGMA busy_timeout = {_WAIT_MILLISECONDS}")
        return not run("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    try:
        run(f"SET lock_timeout = {_WAIT_MILLISECONDS}")
        run(f"VACUUM FULL {', '.join(table.name for table in tables)}")
    except sa.exc.OperationalError as error:
        if getattr(error.orig, "sqlstate", None) != "55P03":  # lock_not_available
            raise
        return False
    return True
