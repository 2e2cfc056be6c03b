"""The trust file: all that an auditor believes without proof."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ledger_core.chain.node import is_url
from ledger_core.commitments import hashing
from ledger_core.encoding import Document, from_json
from ledger_core.files import read_limited

Address = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
Hash = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-f]{64}\Z")]
Number = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Deployment(Document, frozen=True):
    address: Address
    code_hash: Hash


class Contracts(Document, frozen=True):
    sites: Deployment
    consents: Deployment
    datasets: Deployment
    studies: Deployment


class Checkpoint(Document, frozen=True):
    number: Number
    hash: Hash


class Trust(Document, frozen=True):
    format: Literal["consent-ledger/trust/1"]
    chain: str  # where to look by default; whatever is found there must match the rest
    chain_id: Number
    genesis_hash: Hash
    contracts: Contracts
    checkpoint: Checkpoint

    @property
    def consortium(self) -> bytes:
        """Names this deployment in every tag, commitment and receipt."""
        addresses = (each.address for each in msgspec.structs.astuple(self.contracts))
        fields = (bytes.fromhex(text[2:]) for text in (self.genesis_hash, *addresses))
        return hashing.digest(hashing.CONSORTIUM, self.chain_id.to_bytes(8), *fields)


def load_trust(path: Path) -> Trust:
    return from_json(read_limited(path), Trust, f"{path} is not a trust file")


def default_chain(trust: Trust, trust_file: Path) -> str:
    """A chain file beside the trust file comes first, so that a site's folder can move."""
    if is_url(trust.chain):
        return trust.chain
    beside = trust_file.parent / Path(trust.chain).name
    return str(beside) if beside.is_file() else trust.chain
