"""Reads a site's entries back from the logs: all of them, or an error.

Nodes limit `eth_getLogs`, some by refusing and some by leaving logs out. Each batch names the
block of the one before it, so the reader walks backwards and asks for less when a link is missing.
"""

from dataclasses import dataclass

from eth_abi.abi import decode
from eth_abi.exceptions import DecodingError

from ledger_core.chain import wire
from ledger_core.chain.consortium import Consortium
from ledger_core.chain.contract import signature_hash
from ledger_core.chain.node import RpcError
from ledger_core.chain.state import Head
from ledger_core.commitments.entries import ENTRY_SIZE, extend_running_hash
from ledger_core.errors import RefusedError, UnavailableError
from ledger_core.progress import Progress, unreported

MAX_BLOCK_RANGE = 5000  # Besu's default
_COMFORTABLE_ANSWER = 8 * 2**20


class AlteredLogError(RefusedError):
    pass


@dataclass(frozen=True, slots=True)
class Batch:
    first: int
    previous_block: int
    time: int
    entries: bytes

    @property
    def end(self) -> int:
        return self.first + len(self.entries) // ENTRY_SIZE


def read_batches(
    consortium: Consortium, site: int, since: Head, head: Head, progress: Progress = unreported
) -> list[Batch]:
    """The batches between two heads of a site's log, checked against the running hash."""
    batches: list[Batch] = []
    end, block, span = head.size, head.last_block, 64
    while end > since.size:
        found = _batches_by_end(consortium, site, max(block - span + 1, 0), block)
        if end not in found:
            if span == 1:
                raise UnavailableError(
                    f"the node does not return the consent entries of block {block}; "
                    "use a node that keeps all logs"
                )
            span //= 2
            continue
        if sum(len(batch.entries) for batch in found.values()) < _COMFORTABLE_ANSWER:
            span = min(2 * span, MAX_BLOCK_RANGE)
        while end > since.size and (batch := found.pop(end, None)):
            batches.append(batch)
            end, block = batch.first, batch.previous_block
        progress("Reading the ledger", head.size - end, head.size - since.size)

    batches.reverse()
    running_hash = since.running_hash
    for batch in batches:
        running_hash = extend_running_hash(running_hash, batch.entries)
    if end != since.size or running_hash != head.running_hash:
        raise AlteredLogError("the entries that the node returns do not give the stored hash")
    return batches


def _batches_by_end(consortium: Consortium, site: int, first: int, last: int) -> dict[int, Batch]:
    log = consortium.consents
    topics = [signature_hash(log.artifact.member("Published")), site.to_bytes(32)]
    query = {
        "address": log.address,
        "topics": list(map(wire.to_hex, topics)),
        "fromBlock": hex(first),
        "toBlock": hex(last),
    }
    try:
        logs = wire.ask(consortium.node, list[wire.Log], "eth_getLogs", query)
        fields = ["uint64", "uint48", "uint48", "bytes"]
        batches = [Batch(*decode(fields, each.data.value)) for each in logs]
    except (RpcError, DecodingError, OverflowError):
        return {}
    return {batch.end: batch for batch in batches if batch.end > batch.first}
