"""A consent's versions, and the 48-byte entries that stand for them on the chain."""

from hashlib import sha256

from ledger_core.commitments import hashing
from ledger_core.encoding import Bytes16, Bytes32, Packed

TAG_SIZE = 16
ENTRY_SIZE = 48
MAX_BATCH = 2000
NO_TAG = bytes(TAG_SIZE)


class Assertion(Packed, frozen=True):
    """A WebAuthn assertion by the patient's own key, over the version's `challenge`."""

    authenticator_data: bytes
    client_data: bytes
    signature: bytes


class Opening(Packed, frozen=True):
    """What one version's commitment opens to. It names the tag of the version after it."""

    next_tag: Bytes16
    blind: Bytes32
    record: bytes
    assertion: Assertion | None = None

    def inner_hash(self) -> bytes:
        return record_hash(self.blind, self.record) if self.record else self.blind

    def closed(self) -> "Opening":
        """What erasure leaves: no record, and the record's blinded hash in place of the blind."""
        return Opening(self.next_tag, self.inner_hash(), b"")


class SiteScope:
    """Makes the tags and commitments of one site, which mean nothing at any other."""

    def __init__(self, consortium: bytes, site: int) -> None:
        self.consortium, self.site = consortium, site
        self._tag_prefix = hashing.TAG + consortium + hashing.u32(site)
        self._entry_prefix = hashing.ENTRY + consortium + hashing.u32(site)

    def tag(self, cid: bytes, number: int) -> bytes:
        return sha256(self._tag_prefix + cid + number.to_bytes(4)).digest()[:TAG_SIZE]

    def entry(self, tag: bytes, next_tag: bytes, record_hash: bytes) -> bytes:
        return tag + sha256(self._entry_prefix + tag + next_tag + record_hash).digest()


def record_hash(blind: bytes, record: bytes) -> bytes:
    return sha256(hashing.RECORD + blind + record).digest()


def challenge(tag: bytes, record: bytes) -> bytes:
    """What a patient's key signs. The tag keeps the signature from serving a second time."""
    return hashing.digest(hashing.CHALLENGE, tag, record)


def extend_running_hash(running_hash: bytes, batch: bytes) -> bytes:
    return sha256(running_hash + batch).digest()
