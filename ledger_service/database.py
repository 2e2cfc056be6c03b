"""The site's database: one writer at a time, durable at each commit, migrated when opened."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ledger_core.errors import BadInputError

SCHEMA_REVISION = "0004"
_BUSY_SECONDS = 120
_IDS_PER_QUERY = 10_000
_ROWS_PER_INSERT = 500

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)
# In SQLite only a plain INTEGER key is the row's own id, and so needs no index.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(name: str, *arguments: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *arguments, nullable=False, **options)


class Database:
    def __init__(self, path: Path) -> None:
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
            hide_parameters=True,
            max_overflow=-1,
            pool_use_lifo=True,  # the connection used last has the warm cache
        )
        sa.event.listen(self._engine, "connect", _configure)
        self._writer = threading.Lock()
        self._migrate()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One snapshot. It never waits for a writer."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, alone among all threads and processes, and on disk when it ends."""
        with self._writer, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        with self.reading() as connection:
            versioned = sa.inspect(connection).has_table("alembic_version")
            revision = versioned and connection.scalar(sa.text("SELECT * FROM alembic_version"))
        if revision == SCHEMA_REVISION:
            return
        if revision and revision > SCHEMA_REVISION:
            raise BadInputError("a newer release wrote this database; upgrade consent-ledger")

        from alembic import command, config  # slow to import, and rarely needed

        settings = config.Config()
        scripts = str(files("ledger_service") / "migrations")
        settings.set_main_option("script_location", scripts.replace("%", "%%"))
        with self.writing() as settings.attributes["connection"]:
            command.upgrade(settings, "head")


def _configure(connection: Any, _record: object) -> None:
    for pragma in (
        "page_size = 8192",
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = ON",
        "cache_size = -131072",
        "journal_size_limit = 67108864",
    ):
        connection.execute(f"PRAGMA {pragma}")


def insert_rows(connection: sa.Connection, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
    """Insert tuples that hold every column, in order. They skip SQLAlchemy's work for each row."""
    columns = ", ".join(table.c.keys())
    placeholders = f"({', '.join('?' * len(table.c))})"
    for start in range(0, len(rows), _ROWS_PER_INSERT):
        part = rows[start : start + _ROWS_PER_INSERT]
        values = ", ".join([placeholders] * len(part))
        statement = f"INSERT INTO {table.name} ({columns}) VALUES {values}"
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(part)))


def rows_among(
    connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], keys: Sequence[object]
) -> Iterable[sa.Row[*tuple[Any, ...]]]:
    """Run a query that filters on `AMONG` for any number of keys."""
    for start in range(0, len(keys), _IDS_PER_QUERY):
        yield from connection.execute(query, {"keys": keys[start : start + _IDS_PER_QUERY]}).all()


AMONG: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True, type_=sa.types.NullType())


@cache
def _highest(column: sa.Column[int]) -> sa.Select[int]:
    return sa.select(sa.func.coalesce(sa.func.max(column), -1))


def next_number(connection: sa.Connection, column: sa.Column[int]) -> int:
    """One more than the column's highest value, or 0."""
    return connection.execute(_highest(column)).scalar_one() + 1
