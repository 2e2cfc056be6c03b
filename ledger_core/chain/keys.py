"""A site's chain key. It signs the site's transactions and its receipts."""

import secrets

from eth_keys.constants import SECPK1_N
from eth_keys.datatypes import PrivateKey, Signature
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from ledger_core.errors import BadInputError


class ChainKey:
    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = secret or secrets.token_bytes(32)
        if not 0 < int.from_bytes(self.secret) < SECPK1_N:
            raise BadInputError("this is not a secp256k1 key")
        self._key = PrivateKey(self.secret)
        self.address: str = self._key.public_key.to_address()

    def sign(self, digest: bytes) -> bytes:
        """65 bytes: r, s and the recovery bit."""
        return self._key.sign_msg_hash(digest).to_bytes()


def signer_of(digest: bytes, signature: bytes) -> str | None:
    try:
        return Signature(signature).recover_public_key_from_msg_hash(digest).to_address()
    except (BadSignature, ValidationError):
        return None
