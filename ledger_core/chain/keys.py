"""A site's chain key. It signs the site's transactions and its receipts."""

import secrets
from collections.abc import Callable
from functools import partial

from eth_keys.backends.coincurve import is_coincurve_available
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
        key = PrivateKey(self.secret)
        self.address: str = key.public_key.to_address()
        self._sign: Callable[[bytes], bytes] = lambda hashed: key.sign_msg_hash(hashed).to_bytes()
        if is_coincurve_available():  # eth-keys would derive the public key for each signature
            import coincurve

            self._sign = partial(coincurve.PrivateKey(self.secret).sign_recoverable, hasher=None)

    def sign(self, digest: bytes) -> bytes:
        """65 bytes: r, s and the recovery bit."""
        return self._sign(digest)


def signer_of(digest: bytes, signature: bytes) -> str | None:
    try:
        return Signature(signature).recover_public_key_from_msg_hash(digest).to_address()
    except (BadSignature, ValidationError):
        return None
