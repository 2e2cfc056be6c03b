"""The report, as `--json` prints it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from auditor.checks.commitments import OnChain
from auditor.findings import CHECKS, RESTS_ON, Findings
from ledger_core.chain.consortium import Consortium
from ledger_core.chain.trust import Checkpoint
from ledger_core.encoding import Document
from ledger_core.evidence.run import RunHeader
from ledger_core.rules.decisions import Reason, exclusions
from ledger_core.workflows.runner import Cohort

Verdict = Literal["pass", "fail", "incomplete"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "incomplete": 3}

CANNOT_PROVE = (
    "That the site made no other copy or use of its own data.",
    "That data were true or complete when registered, that rows belong to the patient they are "
    "bound to, or that a paper signature is real.",
    "That a withdrawal for which the patient has no receipt was ever entered.",
    "Anything against whoever runs a one-node chain, beyond the blocks that a trust file pins.",
)


class ReportedFinding(Document, frozen=True):
    code: str
    message: str
    patients: int | None  # how many it concerns, if it is about patients
    places: list[int]  # of the first few in the dataset, by which the site can look them up


class CheckResult(Document, frozen=True):
    number: int
    title: str
    status: Verdict
    findings: list[ReportedFinding]


class Subject(Document, frozen=True):
    site: str
    study: str
    title: str
    purpose: str
    steps: list[str]
    attempt: int
    started_at: datetime
    finished_at: datetime

    @classmethod
    def of(cls, header: RunHeader, chain: OnChain) -> "Subject":
        return cls(
            site=chain.site.name,
            study=header.study.id,
            title=header.study.title,
            purpose=header.study.use.purpose,
            steps=[call.name for call in header.study.steps],
            attempt=chain.run.attempt,
            started_at=datetime.fromtimestamp(chain.run.started_at, chain.zone),
            finished_at=datetime.fromtimestamp(chain.run.finished_at, chain.zone),
        )


class Patients(Document, frozen=True):
    in_dataset: int
    used: int
    rows_used: int
    excluded: dict[str, int]
    signatures: dict[str, int]  # of the consents used
    changed_since_finish: int
    used_and_changed_since_finish: int

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        reasons: Mapping[Reason, int],
        signatures: Mapping[str, int],
        changed: int,
        used_and_changed: int,
    ) -> "Patients":
        return cls(
            sum(reasons.values()),
            cohort.patients,
            cohort.rows,
            exclusions(reasons),
            dict(sorted(signatures.items())),
            changed,
            used_and_changed,
        )


class Context(Document, frozen=True):
    """What else the chain shows. Many tries on one dataset may mean a search for a result."""

    aborted_attempts: int
    other_studies_on_dataset: int
    site_operates_chain: bool | None  # None for a node, whose operators the auditor must ask about

    @classmethod
    def of(
        cls, consortium: Consortium, site: int, chain: OnChain, *, is_embedded: bool
    ) -> "Context":
        runs = consortium.runs(site)
        versions = {number: consortium.dataset(number) for number in {run.dataset for run in runs}}
        series = {number: version and version.series for number, version in versions.items()}
        others = {run.study for run in runs if series[run.dataset] == series[chain.run.dataset]}
        return cls(chain.study.attempt - 1, len(others - {chain.run.study}), is_embedded or None)


class Report(Document, frozen=True):
    format: Literal["consent-ledger/report/1"]
    verdict: Verdict
    obstacle: str | None  # why a check could not be made
    checks: list[CheckResult]
    subject: Subject | None
    patients: Patients | None
    context: Context | None
    checkpoint: Checkpoint | None  # copy it into the trust file to pin the chain up to here
    cannot_prove: tuple[str, ...] = CANNOT_PROVE


def build_report(
    findings: Findings,
    completed: set[int],
    obstacle: str | None,
    subject: Subject | None,
    patients: Patients | None,
    context: Context | None,
    checkpoint: Checkpoint | None,
) -> Report:
    failed = {finding.check for finding in findings.counts}
    completed = {number for number in completed if failed.isdisjoint(RESTS_ON.get(number, ()))}
    checks = []
    for number, title in CHECKS.items():
        found = [
            ReportedFinding(
                finding.name.lower(),
                finding.message,
                count if finding in findings.examples else None,
                findings.examples.get(finding, []),
            )
            for finding, count in findings.counts.items()
            if finding.check == number
        ]
        checks.append(CheckResult(number, title, _verdict(found, number in completed), found))
    verdict = _verdict(findings.counts, completed == set(CHECKS))
    return Report(
        "consent-ledger/report/1", verdict, obstacle, checks, subject, patients, context, checkpoint
    )


def _verdict(has_findings: object, is_complete: bool) -> Verdict:
    return "fail" if has_findings else "pass" if is_complete else "incomplete"
