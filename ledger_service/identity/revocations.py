"""Keeps revocations beside the keys too, so that restoring a backup does not undo them."""

import os
import re
import time
from typing import Literal

import sqlalchemy as sa

from ledger_service.folder import SiteFolder
from ledger_service.identity.accounts import account_lookup
from ledger_service.identity.certificates import revoke_certificate
from ledger_service.identity.tables import accounts, sessions
from ledger_service.site import Site

_FILE = "revocations.txt"
_LINE = re.compile(r"^([0-9]+) (certificate|account) ((?:[0-9a-f]{2})+)$", re.MULTILINE)


def remember_revocation(
    folder: SiteFolder, kind: Literal["certificate", "account"], name: str
) -> None:
    """`name` is a serial number, or an account's keyed hash in hex."""
    with open(folder.keys / _FILE, "a", opener=_private) as file:
        file.write(f"\n{int(time.time())} {kind} {name}")  # a torn line cannot spoil the next
        file.flush()
        os.fsync(file.fileno())


def remember_old_password(site: Site, account: str) -> None:
    remember_revocation(site.folder, "account", account_lookup(site.vault, account).hex())


def repeat_revocations(connection: sa.Connection, folder: SiteFolder, since: int) -> None:
    """An account whose password has been taken away or changed since is deleted."""
    connection.execute(sessions.delete())
    path = folder.keys / _FILE
    for at, kind, name in _LINE.findall(path.read_text() if path.exists() else ""):
        if kind == "certificate":
            revoke_certificate(connection, name)
        elif int(at) >= since:
            connection.execute(accounts.delete().where(accounts.c.lookup == bytes.fromhex(name)))


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
