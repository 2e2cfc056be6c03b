"""A study's result, and the file in which it is delivered."""

from typing import Literal

from ledger_core.commitments import hashing
from ledger_core.encoding import Bytes32, Document, pack


class StepResult(Document, frozen=True):
    step: str
    version: int
    tables: dict[str, list[dict[str, str | int | float | None]]]


class Result(Document, frozen=True):
    study: str
    title: str
    patients_used: int
    rows_used: int
    steps: tuple[StepResult, ...]


class DeliveredResult(Document, frozen=True):
    """`result.json`. With the blind, anyone who can read the chain can check it."""

    format: Literal["consent-ledger/result/1"]
    study_hash: Bytes32
    blind: Bytes32
    result: Result


def result_blind(seed: bytes) -> bytes:
    return hashing.digest(hashing.RESULT_BLIND, seed)


def result_hash(blind: bytes, result: Result) -> bytes:
    return hashing.digest(hashing.RESULT, blind, pack(result))
