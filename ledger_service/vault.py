"""Encryption at rest, with AES-256-GCM.

A master key in a file wraps the data keys in the database. Those wrap a key for each patient and
each run, so destroying one small row makes all that it protected unreadable.
"""

from hashlib import blake2b
from os import urandom

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ledger_core.errors import BadInputError
from ledger_service.database import metadata, required

KEY_SIZE = 32
_NONCE_SIZE = 12
_DATA_KEYS = ("lookup", "patients", "research", "tokens")

data_keys = sa.Table(
    "data_keys",
    metadata,
    required("name", sa.String, primary_key=True),
    required("sealed_key", sa.LargeBinary),
)


class Cipher:
    """`context` ties a sealed value to its row, so that it cannot be moved to another."""

    __slots__ = ("_aes",)

    def __init__(self, key: bytes) -> None:
        self._aes = AESGCM(key)

    def seal(self, plain: bytes, context: bytes) -> bytes:
        nonce = urandom(_NONCE_SIZE)
        return nonce + self._aes.encrypt(nonce, plain, context)

    def open(self, sealed: bytes, context: bytes) -> bytes:
        try:
            return self._aes.decrypt(sealed[:_NONCE_SIZE], sealed[_NONCE_SIZE:], context)
        except InvalidTag:
            raise BadInputError(
                "the database cannot be decrypted: it is damaged, or the master key is another's"
            ) from None


class Vault:
    def __init__(self, connection: sa.Connection, master_key: bytes) -> None:
        master = Cipher(master_key)
        rows = connection.execute(sa.select(data_keys))
        keys = {name: master.open(sealed, name.encode()) for name, sealed in rows}
        self.patients = Cipher(keys["patients"])
        self.research = Cipher(keys["research"])  # datasets, studies and the keys of runs
        self.token_key = keys["tokens"]
        self._lookup_key = keys["lookup"]

    def patient_lookup(self, number: str) -> bytes:
        """A keyed hash by which a patient is found without storing the number in the clear."""
        return blake2b(number.encode(), key=self._lookup_key, digest_size=16).digest()

    def dataset_series(self, name: str) -> bytes:
        """The dataset's name on the chain."""
        keyed = blake2b(name.encode(), key=self._lookup_key, digest_size=32, person=b"dataset")
        return keyed.digest()


def create_data_keys(connection: sa.Connection, master_key: bytes) -> None:
    master = Cipher(master_key)
    for name in _DATA_KEYS:
        sealed = master.seal(urandom(KEY_SIZE), name.encode())
        connection.execute(data_keys.insert().values(name=name, sealed_key=sealed))
