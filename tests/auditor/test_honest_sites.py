"""However its history goes, an honest site passes, and its studies agree with its checks."""

import os
import random

import pytest

from tests.support.commands import study_text
from tests.support.restoring import remembered

PATIENTS = ["anna", "ben", "cleo", "dirk", "emil"]
RESEARCH = ("--form", "research")
SEEDS = range(int(os.environ.get("HONEST_HISTORIES", "2")))


def some_change(hospital, draw):
    one, other = draw.sample(PATIENTS, 2)
    day = f"{draw.randrange(2018, 2026)}-01-01"
    if draw.random() < 0.3:
        status = draw.choice(["granted", "granted", "withdrawn", "unreadable"])
        rows = f"patient_id,status,signed_on\n{one},{status},{day}\n"
        return hospital.import_consents(rows, form=draw.choice(["research", "mii"]), expect=None)
    commands = [
        ("consents", "grant", one, *RESEARCH, "--earlier-data"),
        ("consents", "grant", one, *RESEARCH, "--earlier-data", "--valid-until", "2090"),
        ("consents", "grant", one, *RESEARCH, "--signed-on", day),
        ("consents", "withdraw", one),
        ("consents", "resolve", one, *RESEARCH),
        ("patients", "merge", one, other),
        ("patients", "register", one, *RESEARCH, "--born-on", "2003-01-01"),
        ("patients", "erase", one, "--yes"),
        ("keys", "rotate-chain"),
    ]
    return hospital(*draw.choice(commands), expect=None)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_honest_history_passes(stocked, seed):
    draw, studies = random.Random(seed), []
    stocked("consents", "grant", "steady", *RESEARCH, "--signed-on", "2020-01-01")
    visits = "".join(f"{each},2021-06-01,F,1\n" for each in [*PATIENTS, "steady"])
    for number in range(4):
        if is_fresh := number == 0 or draw.random() < 0.4:
            stocked.add_visits("patient_id,visited_on,sex,systolic\n" + visits)
        go_back = None
        for _ in range(6):
            go_back = go_back or (draw.random() < 0.1 and remembered(stocked))
            assert (outcome := some_change(stocked, draw)).code in (0, 1, 2), outcome
        if go_back:
            go_back(marked=True)
            stocked("settle")

        studies.append(f"s{number}")
        report = stocked.run(study_text(studies[-1], "earlier_data = true")).json
        question = (*RESEARCH, "--data-date", "2021-06-01", "--earlier-data", "--json")
        answers = stocked("consents", "check", "steady", *PATIENTS, *question, expect=None).json
        permitted = sum(answer["permitted"] for answer in answers["answers"])
        # Rows stay bound to a consent that was erased or lost, even if the patient signs anew.
        is_rebound = is_fresh and not {"erased", "lost"} & report["excluded"].keys()
        assert report["rows_used"] <= permitted
        assert (
            report["rows_used"] == permitted or not is_rebound or report["patients_in_dataset"] < 6
        )
    for study in studies:
        stocked.verify(stocked.export(study))
        stocked("studies", "removals", study)
