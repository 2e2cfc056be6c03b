import csv
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.commands import Hospital, study_text
from tests.support.environment import public_file


def grants(numbers, signed_on):
    return "patient_id,status,signed_on\n" + "".join(f"{n},granted,{signed_on}\n" for n in numbers)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Los_Angeles"])
def test_synthea_encounters_match_an_independent_count(tmp_path, zone):
    file, hospital = public_file("synthea/encounters.csv"), Hospital(tmp_path, timezone=zone)
    encounters = list(csv.DictReader(file.read_text().splitlines()))
    patients = sorted({row["PATIENT"] for row in encounters})
    hospital.import_consents(grants(patients[2:], "2015-01-01"))
    hospital("consents", "withdraw", patients[2])
    columns = ("--id-column", "PATIENT", "--date-column", "START")
    hospital("datasets", "add", "visits", file, "--form", "research", *columns)
    report = hospital.run(study_text(columns=["ENCOUNTERCLASS", "TOTAL_CLAIM_COST"])).json

    expected = [
        row
        for row in encounters
        if row["PATIENT"] in patients[3:]
        and datetime.fromisoformat(row["START"]).astimezone(ZoneInfo(zone)).date()
        >= date(2015, 1, 1)
    ]
    assert 0 < report["rows_used"] == len(expected) < len(encounters)
    assert report["patients_used"] == len({row["PATIENT"] for row in expected})
    mean = sum(float(row["TOTAL_CLAIM_COST"]) for row in expected) / len(expected)
    assert hospital.tables()["numbers"][0]["mean"] == pytest.approx(mean, rel=1e-12)
    assert hospital.verify().json["patients"]["rows_used"] == len(expected)


def test_synthea_patients_lose_their_identifiers(hospital):
    options = ("--form", "research", "--id-column", "Id", "--collected", "2020", "2024", "--json")
    report = hospital("datasets", "add", "people", public_file("synthea/patients.csv"), *options)
    (table,) = report.json["tables"]
    dropped = "Id SSN DRIVERS PASSPORT PREFIX FIRST LAST SUFFIX MAIDEN ADDRESS LAT LON"
    assert table["dropped"] == dropped.split()


def test_the_audited_median_survival_of_the_lung_data_is_310_days(hospital):
    header, *rows = public_file("survival/lung.csv").read_text().splitlines()
    table = "\n".join([f"patient_id,{header}", *(f"{n},{row}" for n, row in enumerate(rows))])
    hospital.import_consents(grants(range(len(rows)), "2019-01-01"))
    hospital.add_visits(table, "--collected", "2020-01-01", "2022-12-31")
    steps = 'use = "kaplan_meier"\ntime = "time"\nevent = "status"'
    hospital.run(study_text(steps=steps, columns=["time", "status", "ph.ecog"]))
    (summary,) = hospital.tables()["summary"]
    assert (summary["rows"], summary["events"], summary["median"]) == (228, 165, 310)
    assert hospital.verify().json["verdict"] == "pass"
