import re

import pytest

from ledger_core.chain.batches import read_batches
from ledger_core.chain.state import Head
from ledger_core.encoding import split
from ledger_service.consents.histories import load_patients

RESEARCH = ("--form", "research")


def test_grant_change_and_withdraw_each_give_a_receipt_and_stay_in_the_history(hospital):
    steps = [
        (("grant",), "permitted"),
        (("grant", "--disease", "c34"), "limit_not_met"),
        (("withdraw",), "denied"),
        (("grant",), "permitted"),
        (("refuse",), "denied"),
    ]
    for number, ((verb, *options), expected) in enumerate(steps):
        receipt = hospital.folder / f"{number}.json"
        hospital("consents", verb, "anna", *RESEARCH, *options, "--receipt", receipt)
        assert hospital.reason("anna") == expected
    for number in range(len(steps)):
        assert (
            hospital.check_receipt(hospital.folder / f"{number}.json", 0)["status"] == "published"
        )
    (consent,) = hospital("consents", "history", "anna", "--json").json["consents"]
    assert ["denies" in text for text in consent["versions"]] == [0, 0, 0, 1, 0, 1]


def test_a_change_can_shorten_the_term_and_close_earlier_data(hospital):
    hospital("consents", "grant", "a", *RESEARCH, "--signed-on", "2020-01-01", "--earlier-data")
    earlier = ("--data-date", "2010-01-01", "--earlier-data")
    assert hospital.reason("a", *earlier) == "permitted"
    hospital("consents", "grant", "a", *RESEARCH, "--valid-until", "2090", "--no-earlier-data")
    assert hospital.reason("a", *earlier) == "outside_period"
    assert hospital.reason("a", "--at", "2090-12-31", "--data-date", "2021-01-01") == "permitted"
    assert hospital.reason("a", "--at", "2091-01-01") == "not_in_force"


def test_a_grant_that_does_not_take_effect_says_so(hospital):
    assert "still not" not in hospital("consents", "grant", "a", *RESEARCH).out
    hospital("consents", "withdraw", "a")
    late_paper = hospital("consents", "grant", "a", *RESEARCH, "--signed-on", "2020-01-01")
    assert "still not permitted today: the patient refused or withdrew" in late_paper.out


def test_limits_and_guardians(hospital):
    limits = ("--region", "eu", "--non-commercial", "--comes-of-age-on", "2090-05-01")
    hospital("consents", "grant", "a", *RESEARCH, *limits)
    declared = ("--region", "DE", "--non-commercial")
    assert hospital.reason("a", *declared) == "permitted"
    assert hospital.reason("a", "--region", "DE", "--commercial") == "limit_not_met"
    assert hospital.reason("a", *declared, "--at", "2090-05-01") == "came_of_age"


def test_a_general_withdrawal_reaches_every_form_later_ones_too(hospital):
    hospital("consents", "grant", "a", *RESEARCH)
    hospital("consents", "withdraw", "a")
    hospital.import_consents("patient_id,status,signed_on\na,granted,2020-01-01\n", form="mii")
    assert hospital.reason("a") == hospital.reason("a", form="mii") == "denied"


def test_a_withdrawal_from_one_form_leaves_the_other(hospital):
    for form in ("research", "mii"):
        hospital("consents", "grant", "a", "--form", form)
    hospital("consents", "withdraw", "a", "--form", "mii")
    assert (hospital.reason("a"), hospital.reason("a", form="mii")) == ("permitted", "denied")


def test_a_mistyped_number_is_not_taken_for_a_withdrawal(hospital):
    assert "no patient has this number" in hospital("consents", "withdraw", "a", expect=2).err
    assert hospital.stored() == 0
    hospital("consents", "withdraw", "a", "--register")
    hospital.import_consents("patient_id,status,signed_on\na,granted,2020-01-01\n")
    assert hospital.reason("a") == "denied"


def test_a_withdrawal_wins_even_if_the_clock_steps_back(hospital, monkeypatch):
    hospital("consents", "grant", "a", *RESEARCH)
    monkeypatch.setattr("time.time_ns", lambda: 10**18)
    hospital("consents", "withdraw", "a")
    assert hospital.reason("a") == "denied"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--form", "other"), "this site has mii, research"),
        ((*RESEARCH, "--signed-on", "2999-01-01"), "in the future"),
        ((*RESEARCH, "--valid-until", "2001-01-01"), "end before"),
        ((*RESEARCH, "--disease", "lung"), "ICD-10"),
        ((*RESEARCH, "--comes-of-age-on", "2001-01-01"), "come of age"),
        ((*RESEARCH, "--receipt", "no/such/folder.json"), "cannot be written"),
    ],
)
def test_a_bad_grant_stores_nothing(hospital, options, cause):
    assert cause in hospital("consents", "grant", "a", *options, expect=2).err
    assert hospital.stored() == 0


def test_a_pseudonym_is_stable_and_differs_by_form(hospital):
    first, again, other = (
        hospital("patients", "register", "a", "--form", form).out
        for form in ("mii", "mii", "research")
    )
    assert first == again != other
    assert re.fullmatch(r"(\w{4}-){3}\w\w\n", first)


def test_the_order_of_entries_does_not_link_a_patients_versions(hospital):
    rows = "".join(f"{n},granted,2020-01-01\n" for n in range(100))
    hospital.import_consents("patient_id,status,signed_on\n" + rows)
    with hospital.open() as site, site.database.reading() as connection:
        patients = load_patients(connection, site.vault, map(str, range(100)))
        (batch,) = read_batches(site.chain, 1, Head(), site.chain.head(1))
    tags = [entry[:16] for entry in split(batch.entries, 48)]
    consents = [patient.consents["research"] for patient in patients.values()]
    gaps = {tags.index(c.versions[0].next_tag) - tags.index(c.first_tag) for c in consents}
    assert min(gaps) > 0
    assert len(gaps) > 30
