"""Check 3: the dataset is the pinned version, no consent is in it twice, and its days are true."""

from auditor.checks.commitments import OnChain
from auditor.findings import Finding, Findings
from auditor.ledger import Words, tag_frame
from ledger_core.evidence.rows import DecodedRows, days_of
from ledger_core.evidence.run import RunHeader
from ledger_core.evidence.schema import Schema
from ledger_core.workflows.cohort import ShardRows


def check_dataset(header: RunHeader, chain: OnChain, first_tags: Words, findings: Findings) -> None:
    findings.unless(header.dataset == chain.run.dataset, Finding.UNPINNED_DATASET)
    findings.unless(len(first_tags) == header.schema.patients, Finding.WRONG_PATIENT_COUNT)
    findings.at(tag_frame(first_tags).is_duplicated().arg_true(), Finding.DOUBLED_PATIENT)


def check_days(schema: Schema, rows: ShardRows, decoded: DecodedRows, findings: Findings) -> None:
    """Consent is judged by the days beside a row, so they must be the row's own."""
    for number, (table, positions) in enumerate(zip(schema.tables, decoded.positions, strict=True)):
        # One more column keeps the number of rows when the table has no date.
        cells = decoded.table(number, [table.columns[0], *table.date_columns])
        is_false = (days_of(schema, number, cells) != rows.days[positions]).any(axis=1)
        findings.at(rows.owners[positions[is_false]], Finding.FALSE_DAY)
