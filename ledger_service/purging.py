"""Clears deleted rows out of the database's files, where a key could still open them."""

import sqlalchemy as sa

from ledger_service.database import Database


def purge(database: Database, *tables: sa.Table) -> None:
    with database.reading() as connection:
        engine = connection.engine
    with engine.connect() as connection:  # neither statement may run inside a transaction
        if engine.dialect.name == "sqlite":
            # `secure_delete` has zeroed the rows, but the log still has the pages from before.
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        else:
            connection.exec_driver_sql(f"VACUUM FULL {', '.join(each.name for each in tables)}")
            connection.commit()
