"""The log of who read or changed what: a chain of sealed blocks.

A block's seal covers its number and the hash of the block before, so nobody without the site's keys
can edit, drop or move one. A sealed head names the last block. A copy of the head lies outside the
database, where putting back an older database does not reach it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sa

from ledger_core.encoding import Packed, pack, unpack
from ledger_core.errors import BadInputError
from ledger_core.files import write_whole
from ledger_service.database import next_number
from ledger_service.identity.tables import access_log, access_log_head
from ledger_service.site import Site
from ledger_service.vault import Vault

_BLOCKS_PER_QUERY = 100


class Entry(Packed, frozen=True):
    at: float
    who: str
    role: str
    credential: str
    address: str
    method: str
    path: str
    status: int
    patient_ids: Sequence[int]
    about: str


class _Head(Packed, frozen=True):
    blocks: int = 0
    last_hash: bytes = b""


def start_log(connection: sa.Connection, vault: Vault) -> None:
    _store_head(connection, vault, _Head())


def append_entries(site: Site, entries: Sequence[Entry]) -> None:
    """Goes on from where the log should end, so that later entries never hide a cut."""
    with site.database.writing() as connection:
        stored = next_number(connection, access_log.c.number)
        head = _stored_head(connection, site.vault)
        if head is None or head.blocks < stored:
            head = _Head(stored + 1)  # the gap is the lasting trace of a head that was replaced
        if (copy := _copied_head(site)) and copy.blocks > head.blocks:
            head = copy
        sealed = site.vault.log.seal(pack(entries), pack(head))
        row = {"number": head.blocks, "previous": head.last_hash, "sealed_entries": sealed}
        connection.execute(access_log.insert(), row)
        sealed_head = _store_head(connection, site.vault, _after(head.blocks, sealed))
    with suppress(OSError):  # the entries are stored, and the next block brings a new copy
        write_whole(_head_file(site), sealed_head)


def read_blocks(site: Site, start: int) -> Iterator[tuple[int, list[Entry]]]:
    """A block that was changed is left out. `verify_log` names it."""
    with site.database.reading() as connection:
        for before, sealed in _blocks(connection, start):
            with suppress(BadInputError):
                plain = site.vault.log.open(sealed, pack(before))
                yield before.blocks, unpack(plain, list[Entry])


def verify_log(site: Site) -> list[str]:
    """What is wrong with the log. Empty if it is intact."""
    faults, reached = [], _Head()
    copy = _copied_head(site)  # read first, so that a running server cannot put it ahead
    with site.database.reading() as connection:
        head = _stored_head(connection, site.vault)
        for before, sealed in _blocks(connection, 0):
            if before.blocks > reached.blocks:
                faults.append(_missing(reached.blocks, before.blocks))
            elif before != reached:
                faults.append(f"block {before.blocks} of the access log does not follow the last")
            try:
                site.vault.log.open(sealed, pack(before))
            except BadInputError:
                faults.append(f"block {before.blocks} of the access log was changed")
            reached = _after(before.blocks, sealed)
    expected = max((each.blocks for each in (head, copy) if each), default=0)
    if expected > reached.blocks:
        faults.append(f"{_missing(reached.blocks, expected)}: its end was cut off")
    elif head != reached:
        faults.append("the head of the access log is missing or was changed")
    return faults


def _missing(start: int, stop: int) -> str:
    blocks = f"block {start}" if stop == start + 1 else f"blocks {start} to {stop - 1}"
    return f"the access log lacks {blocks}"


def _after(number: int, sealed: bytes) -> _Head:
    return _Head(number + 1, sha256(sealed).digest())


def _blocks(connection: sa.Connection, start: int) -> Iterator[tuple[_Head, bytes]]:
    ordered = sa.select(access_log).order_by(access_log.c.number).limit(_BLOCKS_PER_QUERY)
    while rows := connection.execute(ordered.where(access_log.c.number >= start)).all():
        for number, previous, sealed in rows:
            yield _Head(number, _as_bytes(previous)), _as_bytes(sealed)
        start = rows[-1].number + 1


def _as_bytes(stored: object) -> bytes:
    """SQLite lets an edit put any type into any column."""
    return stored if isinstance(stored, bytes) else b"?"


def _store_head(connection: sa.Connection, vault: Vault, head: _Head) -> bytes:
    sealed = vault.log.seal(pack(head), b"head")
    connection.execute(access_log_head.delete())
    connection.execute(access_log_head.insert(), {"sealed_head": sealed})
    return sealed


def _stored_head(connection: sa.Connection, vault: Vault) -> _Head | None:
    return _opened_head(vault, _as_bytes(connection.scalar(sa.select(access_log_head))))


def _copied_head(site: Site) -> _Head | None:
    """A site that was restored into a new folder has none."""
    file = _head_file(site)
    return _opened_head(site.vault, file.read_bytes()) if file.is_file() else None


def _opened_head(vault: Vault, sealed: bytes) -> _Head | None:
    with suppress(BadInputError):
        return unpack(vault.log.open(sealed, b"head"), _Head)
    return None


def _head_file(site: Site) -> Path:
    return site.folder.path / "access-log.head"
