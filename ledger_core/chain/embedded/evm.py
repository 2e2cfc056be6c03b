"""py-evm's Prague rules, on a chain that charges no fee and keeps to the clock."""

import secrets
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from eth.abc import BlockHeaderAPI
from eth.chains.base import MiningChain
from eth.constants import POST_MERGE_DIFFICULTY, POST_MERGE_NONCE
from eth.db.atomic import AtomicDB
from eth.vm.forks.prague import PragueVM

from ledger_core.chain.embedded.store import Store

# No transaction fills half a block, so the base fee never leaves zero and no key needs funds.
BLOCK_GAS_LIMIT = 60_000_000
_CHAIN_ID_KEY = b"consent-ledger:chain-id"


class SameSecondVM(PragueVM):
    @classmethod
    def validate_header(cls, header: BlockHeaderAPI, parent_header: BlockHeaderAPI) -> None:
        # Ethereum's blocks are a second apart, so a burst would push time ahead of the clock.
        super().validate_header(header, parent_header.copy(timestamp=parent_header.timestamp - 1))


class Chain(MiningChain):
    vm_configuration = ((0, SameSecondVM),)  # type: ignore[assignment]

    def create_header_from_parent(
        self, parent_header: BlockHeaderAPI, **params: Any
    ) -> BlockHeaderAPI:
        params["gas_limit"] = BLOCK_GAS_LIMIT
        header = super().create_header_from_parent(parent_header, **params)
        return header.copy(timestamp=max(parent_header.timestamp, int(time.time())))


def create_chain(path: Path) -> None:
    """Write a genesis block under a random chain id."""
    genesis = {
        "difficulty": POST_MERGE_DIFFICULTY,
        "nonce": POST_MERGE_NONCE,
        "extra_data": secrets.token_bytes(32),
        "gas_limit": BLOCK_GAS_LIMIT,
        "base_fee_per_gas": 0,
        "timestamp": int(time.time()),
    }
    with closing(Store(path, "rwc")) as store, store.transaction(write=True):
        store[_CHAIN_ID_KEY] = secrets.token_bytes(6)
        Chain.from_genesis(AtomicDB(store), genesis)  # type: ignore[arg-type]


def open_chain(store: Store) -> Chain:
    chain: Chain = Chain.configure(chain_id=int.from_bytes(store[_CHAIN_ID_KEY]))(AtomicDB(store))
    return chain
