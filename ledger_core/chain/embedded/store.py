"""py-evm's key-value store, in a SQLite file that holds no private key."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from eth.db.backends.base import BaseDB

FORMAT_VERSION = 1


class Store(BaseDB):
    def __init__(self, path: Path, mode: Literal["ro", "rw", "rwc"]) -> None:
        self._sql = sqlite3.connect(
            f"{path.resolve().as_uri()}?mode={mode}",
            uri=True,
            timeout=60,
            isolation_level=None,
            check_same_thread=False,
        )
        self._lock = threading.Lock()
        # A rollback journal, not WAL: the chain is then one file, which an auditor can copy or
        # open from a read-only folder.
        self._sql.execute("PRAGMA synchronous = EXTRA")
        if mode == "rwc":
            self._sql.execute("CREATE TABLE nodes (key BLOB PRIMARY KEY, value BLOB NOT NULL)")
            self._sql.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        elif self._sql.execute("PRAGMA user_version").fetchone() != (FORMAT_VERSION,):
            self.close()
            raise sqlite3.DatabaseError("not a chain of a format that this version reads")

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[None]:
        # py-evm is not thread-safe, so the lock covers reads too.
        with self._lock, self._sql:
            self._sql.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    def __getitem__(self, key: bytes) -> bytes:
        row = self._sql.execute("SELECT value FROM nodes WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise KeyError(key)
        return bytes(row[0])

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._sql.execute("INSERT OR REPLACE INTO nodes VALUES (?, ?)", (key, value))

    def __delitem__(self, key: bytes) -> None:
        if not self._sql.execute("DELETE FROM nodes WHERE key = ?", (key,)).rowcount:
            raise KeyError(key)
