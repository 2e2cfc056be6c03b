"""Check 4: each consent opens from version 0 to the last version that the chain had."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from auditor.findings import Finding, Findings
from auditor.ledger import ABSENT, CLOCK_SKEW, Ledger, Words, as_entries, as_tags
from ledger_core.chain.state import Run
from ledger_core.commitments.entries import Opening, SiteScope, record_hash
from ledger_core.evidence.run import Shard
from ledger_core.workflows.cohort import owners_of


@dataclass(frozen=True)
class Claims:
    """What the evidence says that the chain holds."""

    entries: Words  # of every version, consent after consent
    not_before: NDArray[np.int64]  # for each version, the time that its own date implies
    first_tags: Words  # this and the rest: for each consent
    next_tags: Words
    counts_at_start: NDArray[np.int64]
    counts: NDArray[np.int64]

    @classmethod
    def joined(cls, parts: Sequence["Claims"]) -> "Claims":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def claims_of(
    scope: SiteScope, shard: Shard, histories: Sequence[list[Opening]], not_before: list[int]
) -> Claims:
    entries, next_tags = [], []
    for patient, history in zip(shard, histories, strict=True):
        tag = patient.first_tag
        for version in history:
            inner = record_hash(version.blind, version.record)
            entries.append(scope.entry(tag, version.next_tag, inner))
            tag = version.next_tag
        next_tags.append(tag)
    return Claims(
        entries=as_entries(b"".join(entries)),
        not_before=np.array(not_before, np.int64),
        first_tags=as_tags(b"".join([patient.first_tag for patient in shard])),
        next_tags=as_tags(b"".join(next_tags)),
        counts_at_start=np.array([len(patient.versions) for patient in shard]),
        counts=np.array(list(map(len, histories))),
    )


def check_against_ledger(
    claims: Claims, ledger: Ledger, run: Run, findings: Findings
) -> NDArray[np.bool_]:
    """Returns, for each consent, whether it has changed since the finish."""
    owners = owners_of(claims.counts)
    located = ledger.locate(np.concatenate([claims.entries[:, :2], claims.next_tags]))
    positions, next_positions = np.split(located.position, [len(owners)])
    published = ledger.holds(claims.entries, positions)
    findings.at(owners[~published], Finding.UNPUBLISHED_VERSION)
    all_owners = np.concatenate([owners, np.arange(len(next_positions))])
    findings.at(all_owners[located.repeated], Finding.FORKED_CONSENT)

    follows = (owners[1:] == owners[:-1]) & published[1:] & published[:-1]
    findings.at(owners[1:][follows & (positions[1:] <= positions[:-1])], Finding.REORDERED_VERSIONS)

    numbers = np.arange(len(owners)) - (np.cumsum(claims.counts) - claims.counts)[owners]
    counted_at_start = numbers < claims.counts_at_start[owners]
    limits = np.where(counted_at_start, run.start_size, run.finish_size)
    findings.at(owners[published & (positions >= limits)], Finding.LATE_VERSION)

    hidden = next_positions < run.finish_size
    hidden[owners[~counted_at_start & (positions < run.start_size)]] = True
    findings.at(np.flatnonzero(hidden), Finding.HIDDEN_VERSION)

    too_early = ledger.times(positions) < claims.not_before - CLOCK_SKEW
    findings.at(owners[too_early], Finding.FUTURE_DATE)
    changed: NDArray[np.bool_] = (next_positions != ABSENT) & (next_positions >= run.finish_size)
    return changed
