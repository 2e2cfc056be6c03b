"""The contracts' structs. Their fields stand in Solidity's order; the NatSpec explains them."""

from ledger_core.encoding import Packed

NO_HASH = bytes(32)


class SiteKey(Packed, frozen=True):
    account: str
    since: int
    ca_fingerprint: bytes


class SiteState(Packed, frozen=True):
    name: str
    timezone: str
    suspended: bool
    proposed_key: str
    keys: tuple[SiteKey, ...]


class Head(Packed, frozen=True):
    running_hash: bytes = NO_HASH
    size: int = 0
    last_block: int = 0


class Loss(Packed, frozen=True):
    first: int
    end: int
    declared_at: int


class DatasetVersion(Packed, frozen=True):
    site: int
    previous: int
    registered_at: int
    series: bytes
    root: bytes
    schema_hash: bytes


class StudyState(Packed, frozen=True):
    coordinator: int
    attempt: int
    finished_sites: int
    registered_at: int
    released_at: int
    datasets_before: int
    amends: bytes
    result_hash: bytes
    sites: tuple[int, ...]


class Part(Packed, frozen=True):
    named: bool
    dataset: int
    last_attempt: int
    last_run: int


class Run(Packed, frozen=True):
    study: bytes
    attempt: int
    finish_number: int
    started_at: int
    finished_at: int
    dataset: int
    start_size: int
    finish_size: int
    seed_hash: bytes
    input_root: bytes
    transcript_root: bytes
