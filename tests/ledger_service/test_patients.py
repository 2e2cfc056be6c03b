"""Pseudonyms, merges, guardians, majority and death."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger_core.errors import BadInputError
from ledger_service.patients.numbers import format_pid, parse_pid
from ledger_service.runs.attempt import Attempt
from tests.support.cheating import run_with
from tests.support.commands import VISITS, study_text

RESEARCH = ("--form", "research")
HEADER = "patient_id,status,signed_on\n"
PLACES = st.sampled_from([n for n in range(17) if n % 5 != 4])


@given(
    st.integers(0, 2**60 - 1), PLACES, PLACES, st.sampled_from("0123456789ABCDEFGHJKMNPQRSTVWXYZ")
)
def test_a_pseudonym_with_one_wrong_or_two_swapped_characters_is_refused(pid, one, other, wrong):
    text = format_pid(pid)
    assert parse_pid(text.lower().replace("-", " ").replace("0", "o")) == pid
    mistyped, swapped = list(text), list(text)
    mistyped[one] = wrong
    swapped[one], swapped[other] = text[other], text[one]
    for changed in {"".join(mistyped), "".join(swapped)} - {text}:
        with pytest.raises(BadInputError):
            parse_pid(changed)


def test_a_pseudonym_leads_back_to_its_patient(hospital):
    pid = hospital("patients", "register", "0042", *RESEARCH).out.strip()
    assert hospital("patients", "find", pid).out == "0042\n"
    assert "no patient" in hospital("patients", "find", format_pid(1), expect=2).err
    assert "mistyped" in hospital("patients", "find", pid[:-1], expect=2).err


def test_after_a_merge_a_withdrawal_under_either_number_ends_the_grant(stocked):
    stocked("patients", "merge", "emil", "anna")
    assert stocked.reason("emil") == stocked.reason("anna") == "permitted"
    assert stocked.run().json["rows_used"] == 5
    assert stocked.verify().json["patients"]["signatures"]["merged"] == 2
    stocked.import_consents(HEADER + "anna,withdrawn,2024-01-01\n")
    assert stocked.reason("emil") == stocked.reason("anna") == "denied"
    assert len(stocked("studies", "removals", "bp", "--json").json["remove"]) == 2
    assert stocked.run(study_text("after")).json["excluded"]["denied"] == 3
    stocked.verify(stocked.export("after"))
    stocked("patients", "merge", "anna", "emil", expect=1)


def test_merges_chain_and_a_new_dataset_gives_the_patient_one_leaf(stocked):
    stocked("patients", "merge", "emil", "ben")
    stocked("patients", "merge", "cleo", "ben")
    assert stocked.add_visits(VISITS).json["patients"] == 3
    report = stocked.run().json
    assert (report["patients_used"], report["rows_used"]) == (2, 6)
    stocked.verify()


def test_a_merge_carries_over_what_only_one_record_knew(hospital):
    hospital("consents", "grant", "a", "--form", "mii", "--signed-on", "2020-01-01")
    hospital("patients", "register", "b", *RESEARCH)
    hospital("consents", "withdraw", "b")
    hospital("patients", "merge", "a", "b")
    assert hospital.reason("a", form="mii") == "denied"


def test_a_hold_on_a_duplicate_holds_the_patient(stocked):
    stocked.import_consents(HEADER + "emil,withdrawn,never\n", expect=2)
    stocked("patients", "merge", "anna", "emil")
    assert stocked.reason("anna") == "on_hold"
    stocked("consents", "resolve", "anna", *RESEARCH)
    assert stocked.reason("anna") == "permitted"


def test_records_with_different_birthdays_are_not_merged(hospital):
    for number, born_on in (("a", "1980-01-01"), ("b", "1981-01-01")):
        hospital("patients", "register", number, *RESEARCH, "--born-on", born_on)
    assert "dates of birth" in hospital("patients", "merge", "a", "b", expect=2).err


def test_a_harmless_merge_during_a_run_leaves_it_standing(stocked):
    class Interrupted(Attempt):
        def compute(self, rows):
            stocked("patients", "merge", "anna", "ben")
            return super().compute(rows)

    run_with(stocked, Interrupted)
    assert stocked.verify().json["patients"]["used"] == 3


def test_a_minors_grant_needs_a_guardian_and_ends_at_majority(hospital):
    hospital("patients", "register", "a", *RESEARCH, "--born-on", "29.02.2024")
    assert "guardian must sign" in hospital("consents", "grant", "a", *RESEARCH, expect=2).err
    hospital("consents", "grant", "a", *RESEARCH, "--guardian")
    assert hospital.reason("a", "--at", "2042-02-28") == "permitted"
    assert hospital.reason("a", "--at", "2042-03-01") == "came_of_age"
    assert "by the guardian" in hospital("consents", "history", "a").out
    hospital("consents", "refuse", "a", *RESEARCH)  # a child's own no counts
    assert hospital.reason("a") == "denied"


def test_an_imported_grant_for_a_minor_ends_at_majority_too(stocked):
    stocked("patients", "register", "ben", *RESEARCH, "--born-on", "2004-06-01")
    stocked("patients", "register", "emil", *RESEARCH, "--born-on", "2004-06-01")
    stocked.import_consents(HEADER + "emil,granted,2020-01-01\n")
    assert stocked.reason("ben", "--at", "2022-05-31") == "permitted"
    assert stocked.run().json["excluded"]["came_of_age"] == 2
    stocked.verify()
    stocked("consents", "grant", "ben", *RESEARCH)
    assert stocked.reason("ben") == "permitted"


def test_a_death_ends_every_consent_later_imports_too(stocked):
    stocked("patients", "died", "anna", "--on", "2025-01-01")
    stocked.import_consents(HEADER + "anna,granted,2020-01-01\n", form="mii")
    assert stocked.reason("anna") == stocked.reason("anna", form="mii") == "died"
    assert stocked.run().json["excluded"]["died"] == 1
    stocked.verify()
