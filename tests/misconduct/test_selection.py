"""Checks 5 and 6: rows used without consent, and cherry-picking."""

import pytest
from msgspec.structs import replace

from ledger_core.evidence.run import SealedRows
from ledger_core.rules.constraints import Use
from ledger_core.rules.decisions import Reason
from ledger_core.workflows.cohort import Judge
from ledger_service.runs.attempt import Attempt
from ledger_service.runs.review import review
from ledger_service.runs.selection import opened
from ledger_service.studies import registry
from tests.support.cheating import doctoring, run_with
from tests.support.commands import study_text


def using_all(evidence, stored):
    used = b"\1" * len(stored.rows.rows)
    return replace(evidence, rows=stored.rows, reason=Reason.PERMITTED, used=used)


@pytest.mark.parametrize("patient", ["dirk", "emil", "anna"])
def test_a_patient_who_refused_was_never_asked_or_withdrew(stocked, caught, patient):
    stocked("consents", "withdraw", "anna")
    run_with(stocked, doctoring(patient, using_all))
    caught("used_without_consent")


def test_a_row_from_before_the_consent(stocked, caught):
    run_with(stocked, doctoring("cleo", using_all))
    caught("used_outside_period")


def test_a_consent_for_another_purpose(stocked, caught):
    stocked("consents", "grant", "anna", "--form", "research", "--health-only")

    class Stretching(Attempt):
        def begin(self):
            super().begin()
            self.judge = Judge(self.site.forms.all(), Use("health"), self.site.today())

    run_with(stocked, Stretching, study_text(extra='purpose = "ancestry"'))
    caught("used_without_consent")


def test_a_run_finished_in_spite_of_a_withdrawal(stocked, caught):
    class Pressing(Attempt):
        def compute(self, rows):
            stocked("consents", "withdraw", "anna")
            return super().compute(rows)

        def confirm(self, size, until):
            positions, schema = range(self.start.start_size, size), self.dataset.schema
            found = review(self.site, self.archive, self.study, schema, positions, [], whole=False)
            return found.at_finish

    run_with(stocked, Pressing)
    caught("used_after_withdrawal")


def test_a_safeguard_that_is_only_claimed(stocked, caught, monkeypatch):
    def claiming(*arguments, resolve=registry.resolve):
        study = resolve(*arguments)
        return replace(study, use=replace(study.use, safeguards=("k-anonymity",)))

    monkeypatch.setattr(registry, "resolve", claiming)
    run_with(stocked)
    caught("unapplied_safeguard")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda _: {"used": b"\1\0"}, "rows_left_out"),
        (lambda _: {"used": b"\0\0", "reason": Reason.NOT_ELIGIBLE}, "rows_left_out"),
        (
            lambda p: {"rows": SealedRows(p.rows_hash), "used": b"", "reason": Reason.DENIED},
            "withheld_rows",
        ),
        (
            lambda p: {"rows": opened(p.rows, [p.rows.rows[0], None]), "used": b"\1\0"},
            "withheld_rows",
        ),
        (lambda _: {"reason": Reason.DENIED}, "false_reason"),
    ],
)
def test_an_unwelcome_patient_left_out(stocked, caught, change, code):
    run_with(
        stocked, doctoring("anna", lambda evidence, stored: replace(evidence, **change(stored)))
    )
    caught(code)


def test_an_ineligible_patient_taken_in(stocked, caught):
    run_with(stocked, doctoring("ben", using_all), study_text(extra="[eligibility]\nage.min = 18"))
    caught("ineligible_rows")
