"""Check 4: patients hidden as erased or lost, and merges that are half shown."""

import pytest
from msgspec.structs import replace

from ledger_core.evidence.history import History, MergedConsent
from ledger_core.evidence.run import SealedRows
from ledger_core.rules.decisions import Reason
from ledger_core.rules.records import Merge
from ledger_service.runs.attempt import Attempt
from tests.support.cheating import append, consent_of, doctoring, run_with
from tests.support.restoring import remembered


def vanishing(reason, history):
    return lambda evidence, stored: replace(
        evidence,
        history=history(evidence.history),
        rows=SealedRows(stored.rows_hash),
        reason=reason,
        used=b"",
    )


def with_histories(change):
    class Rewriting(Attempt):
        def histories(self, patients):
            honest = zip(patients, super().histories(patients), strict=True)
            return [change(patient.first_tag, history) for patient, history in honest]

        def confirm(self, size, until):
            return {}

    return Rewriting


def test_a_patient_hidden_as_erased(stocked, caught):
    closed = vanishing(Reason.ERASED, lambda h: History([each.closed() for each in h.versions]))
    run_with(stocked, doctoring("anna", closed))
    caught("false_erasure")


@pytest.mark.parametrize("has_lost_something", [False, True])
def test_a_patient_hidden_as_lost(stocked, caught, has_lost_something):
    if has_lost_something:
        go_back = remembered(stocked)
        stocked("consents", "withdraw", "ben")
        go_back()
        stocked("settle")
    run_with(stocked, doctoring("anna", vanishing(Reason.LOST, lambda h: replace(h, is_lost=True))))
    caught("false_loss")


def test_a_lost_consent_used_as_it_stood_before(stocked, caught):
    go_back = remembered(stocked)
    stocked("consents", "withdraw", "anna")
    go_back()
    stocked("settle")
    run_with(stocked, with_histories(lambda _, history: replace(history, is_lost=False)))
    caught("hidden_version")


def test_a_merge_shown_without_the_half_that_refused(stocked, caught):
    stocked("patients", "merge", "anna", "dirk")
    run_with(stocked, with_histories(lambda _, history: History(history.versions)))
    caught("half_opened_merge")


@pytest.mark.parametrize("names_the_stranger", [False, True])
def test_a_strangers_grant_borrowed_without_a_merge(stocked, caught, names_the_stranger):
    with stocked.open() as site:
        anna, emil = consent_of(site, "anna"), consent_of(site, "emil")
    if names_the_stranger:
        append(stocked, "emil", Merge(anna.first_tag))
    borrowed = (MergedConsent(anna.first_tag, anna.versions),)
    run_with(
        stocked,
        with_histories(lambda tag, h: replace(h, merged=borrowed) if tag == emil.first_tag else h),
    )
    caught("half_opened_merge")
