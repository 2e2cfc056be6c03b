"""Replaces the master key. The data keys stay, so nothing else is encrypted again."""

import os
import secrets

from ledger_core.files import write_whole
from ledger_service.folder import read_key
from ledger_service.site import Site
from ledger_service.vault import KEY_SIZE, open_data_keys, wrap_data_keys


def rotate_master_key(site: Site) -> None:
    """After each step the key in the file opens the database, so a crash anywhere loses nothing."""
    file, new_key = site.folder.master_key.resolve(), secrets.token_bytes(KEY_SIZE)
    with site.folder.lock("master-key"):
        old_key = read_key(file)
        with site.database.writing() as connection:
            keys = open_data_keys(connection, old_key)
            wrap_data_keys(connection, keys, old_key, new_key)

        write_whole(file, new_key.hex().encode())
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # or a power cut could bring the old file back after the last step
        finally:
            os.close(folder)

        with site.database.writing() as connection:
            wrap_data_keys(connection, keys, new_key)
