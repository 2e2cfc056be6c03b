"""Recognises what a consent already says, so that importing it again changes nothing."""

from collections.abc import Hashable, Iterable
from functools import lru_cache

from ledger_core.rules.records import Statement, read_record
from ledger_service.consents.histories import Consent


def unknown_records(consent: Consent, records: Iterable[bytes]) -> list[bytes]:
    stored = [version.record for version in consent.versions[1:]]
    unknown = [record for record in dict.fromkeys(records) if record not in stored]
    if not (stored and unknown):
        return unknown
    # What was said here and comes back from an export has another channel, and a source.
    lasting = {_content(record, False) for record in stored}
    return [
        record
        for record in unknown
        if _content(record, False) not in lasting and _content(record, True) not in lasting
    ]


@lru_cache(10_000)
def _content(record: bytes, without_sources: bool) -> Hashable:
    said = read_record(record)
    if not isinstance(said, Statement):
        return record
    rules = frozenset(
        (
            (rule.permits, code, rule.period, rule.data_period, rule.constraints),
            None if without_sources else rule.source,
        )
        for rule in said.provisions
        for code in rule.codes or [None]
    )
    return said.form_hash, said.signed_on, said.signed_at, said.ends_on, said.cancels, rules
