"""Real FHIR files from other tools, against the answers that come with them."""

import csv
from collections import defaultdict

import pytest

from tests.support.environment import PUBLIC_DATA, public_file

GICS_PSEUDONYMS = "https://ths-greifswald.de/fhir/gics/identifiers/Pseudonym"


def expected_answers():
    by_import = defaultdict(list)
    if PUBLIC_DATA.is_dir():
        with (PUBLIC_DATA / "expected.tsv").open(encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t"):
                by_import[row["files"], row["form"]].append(row)
    return [pytest.param(*key, rows, id=key[0][:90]) for key, rows in by_import.items()]


@pytest.mark.parametrize(("files", "form", "rows"), expected_answers())
def test_each_file_gives_its_expected_answers(hospital, files, form, rows):
    paths = list(map(public_file, files.split()))
    is_bad = rows[0]["expected"] == "bad-input"
    outcome = hospital("consents", "import", *paths, "--form", form, expect=2 if is_bad else 0)
    if is_bad:
        assert paths[0].name in outcome.err
        assert ("R5" in outcome.err) == ("r5" in files)
        return
    for row in rows:
        options = ["--at", row["at"]]
        options += ["--data-date", row["data_date"]] if row["data_date"] else []
        options += ["--earlier-data"] if row["earlier_data"] == "yes" else []
        reason = hospital.reason(row["patient"], *options, form=form)
        assert (reason == "permitted") == (row["expected"] == "permitted"), row["note"]


def test_the_resources_of_one_gics_signature_become_one_version(hospital):
    file = public_file("gics/Bundle-CurrentPolicyStatesForPerson-response-example-1.json")
    arguments = ("consents", "import", file, "--form", "mii", "--id-system", GICS_PSEUDONYMS)
    report = hospital(*arguments, "--json").json
    assert (report["files"][0]["entries"], report["statements_stored"]) == (27, 1)
    assert hospital.reason("dic_1H51T", form="mii") == "permitted"
    assert hospital(*arguments, "--json").json["statements_stored"] == 0


def test_all_gics_files_import_together_and_again(hospital):
    arguments = ("consents", "import", *public_file("gics").iterdir(), "--form", "mii", "--json")
    assert hospital(*arguments).json["statements_stored"] > 10
    assert hospital(*arguments).json["statements_stored"] == 0


@pytest.mark.parametrize(
    ("name", "columns", "answers"),
    [
        (
            "survey",
            'record = "participant_id"\nconsent = "consent___1"\n'
            'signed_on = "prescreening_survey_timestamp"',
            {"1": "permitted", "2": "denied"},
        ),
        (
            "longitudinal",
            'record = "study_id"\nsigned_on = "date_enrolled"',
            {"100": "denied", "220": "denied", "304": "permitted"},
        ),
    ],
)
def test_redcaps_own_exports(hospital, name, columns, answers):
    mapping = hospital.file("m.toml", f'[redcap]\n{columns}\nwithdrawn_on = "withdraw_date"')
    file = public_file(f"redcap/{name}-data.csv")
    hospital("consents", "import", file, "--form", "research", "--mapping", mapping)
    assert {patient: hospital.reason(patient) for patient in answers} == answers
