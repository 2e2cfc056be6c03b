"""Runs a study's steps, and writes down every message and output for the audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

import polars as pl

from ledger_core.encoding import pack, unpack
from ledger_core.errors import BadInputError
from ledger_core.evidence.results import Result, StepResult
from ledger_core.evidence.transcript import COORDINATOR, Kind, TranscriptEntry
from ledger_core.progress import Progress, unreported
from ledger_core.workflows.step import Output, Step, Sums, add_up
from ledger_core.workflows.steps import STEPS
from ledger_core.workflows.study import StepCall, Study

PSEUDONYM = "study_pseudonym"


@dataclass(frozen=True)
class Cohort:
    """All that a workflow sees at one site: the study's columns, and `PSEUDONYM`."""

    tables: Mapping[str, pl.DataFrame]
    patients: int

    @property
    def rows(self) -> int:
        return sum(map(len, self.tables.values()))


def load_step(call: StepCall) -> Step:
    step: Step = unpack(call.settings, STEPS[call.name, call.version])
    return step


def run_workflow(
    study: Study, cohorts: Mapping[int, Cohort], progress: Progress = unreported
) -> tuple[Result, tuple[TranscriptEntry, ...]]:
    """`cohorts` holds each site's cohort under its number."""
    transcript: list[TranscriptEntry] = []
    results = []
    for number, call in enumerate(study.steps):
        progress("Running the steps", number, len(study.steps))
        tables = {site: cohort.tables[call.table] for site, cohort in cohorts.items()}
        try:
            output, messages = _run_step(load_step(call), tables)
        except BadInputError as error:
            raise BadInputError(f"step {number + 1} ({call.name}): {error}") from None
        transcript += [
            TranscriptEntry(number, kind, sender, sha256(body).digest())
            for kind, sender, body in messages
        ]
        results.append(StepResult(call.name, call.version, output))
    patients = sum(cohort.patients for cohort in cohorts.values())
    rows = sum(cohort.rows for cohort in cohorts.values())
    return Result(study.id, study.title, patients, rows, tuple(results)), tuple(transcript)


def _run_step(
    step: Step, tables: Mapping[int, pl.DataFrame]
) -> tuple[Output, Sequence[tuple[Kind, int, bytes]]]:
    answerers = {site: step.local(table) for site, table in tables.items()}
    messages = []
    rounds = step.combine()
    try:
        ask = next(rounds)
        while True:
            answers = {site: answer(ask) for site, answer in answerers.items()}
            messages.append((Kind.ASK, COORDINATOR, pack(ask)))
            messages += [(Kind.SUMS, site, _pack_sums(sums)) for site, sums in answers.items()]
            ask = rounds.send(add_up(answers.values()))
    except StopIteration as stop:
        return stop.value, [*messages, (Kind.OUTPUT, COORDINATOR, pack(stop.value))]


def _pack_sums(sums: Sums) -> bytes:
    # As decimal text: MessagePack's integers end at 64 bits.
    return pack([(key, list(map(str, values))) for key, values in sorted(sums.items())])
