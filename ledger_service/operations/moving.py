"""A site is founded on SQLite. This moves a new one into PostgreSQL."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ledger_core.files import write_whole
from ledger_service.database import SCHEMA_REVISION, Database, explained_database_errors
from ledger_service.folder import SiteFolder
from ledger_service.operations.copying import read_rows, require_empty, write_rows


@contextmanager
def moved_to_postgres(folder: SiteFolder, url: str) -> Iterator[None]:
    """The block founds the site, once the database has answered. A failure leaves nothing."""
    is_new = not folder.path.exists()
    with explained_database_errors(), closing(Database(url, migrated=False)) as target:
        with target.reading() as connection:
            require_empty(connection)
        yield
        try:
            with (
                closing(Database(folder.database)) as source,
                source.reading() as old,
                target.writing() as new,
            ):
                write_rows(new, SCHEMA_REVISION, read_rows(old))
                write_whole(folder.database_url, url.encode())
        except BaseException:
            for made in [folder.path] if is_new else list(folder.path.iterdir()):
                shutil.rmtree(made) if made.is_dir() else made.unlink()
            raise
    remove_sqlite(folder.database)


def remove_sqlite(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
