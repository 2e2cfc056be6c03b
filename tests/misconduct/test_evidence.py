"""Checks 2, 3 and 7: evidence that is not the run's, datasets made to suit, doctored results."""

import numpy as np
import pytest
from msgspec.structs import replace

from ledger_core.commitments import leaves
from ledger_core.evidence.run import AllRows
from ledger_service.datasets.adding import register_version
from ledger_service.datasets.store import dataset_numbered, newest_datasets, read_shards
from ledger_service.runs.attempt import Attempt
from tests.support.cheating import consent_of, doctoring, rewritten, run_with
from tests.support.commands import CONSENTS, VISITS, Hospital, study_text


def reregister(hospital, change):
    """Commit a dataset version that `change` has made from the honest one."""
    with hospital.open() as site:
        dataset = newest_datasets(site)["visits"]
        (honest,) = read_shards(site, dataset)
        by_name = {
            name: next(p for p in honest if p.first_tag == consent_of(site, name).first_tag)
            for name in ("anna", "cleo")
        }
        patients = [
            replace(p, rows_hash=leaves.rows_hash_from_seed(p.rows.seed, p.rows.days, p.rows.rows))
            for p in change(honest, **by_name)
        ]
        schema = replace(dataset.schema, patients=len(patients))
        register_version(site, schema, iter([patients]), lambda *_: None)


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda h: {"site": 2}, ["foreign_evidence"]),
        (lambda h: {"study": replace(h.study, title="Other")}, ["unregistered_study"]),
        (lambda h: {"attempt": 2}, ["unreleased_run"]),
        (lambda h: {"schema": replace(h.schema, collected=(0, 1))}, ["altered_schema"]),
        (lambda h: {"transcript": h.transcript[1:]}, ["altered_transcript", "wrong_messages"]),
        (lambda h: {"result": replace(h.result, rows_used=9)}, ["altered_result", "wrong_result"]),
        (
            lambda h: {"seed": bytes(32)},
            ["wrong_seed", "altered_input", "altered_transcript", "altered_result"],
        ),
    ],
)
def test_a_header_edited_after_the_run(stocked, caught, change, codes):
    stocked.run()
    caught(*codes, bundle=rewritten(stocked, change))


def test_evidence_from_another_consortium(caught, stocked, tmp_path_factory):
    other = Hospital(tmp_path_factory.mktemp("other"))
    other.import_consents(CONSENTS)
    other.add_visits()
    other.run()
    other.file("auditor.pem", (stocked.folder / "auditor.pem").read_bytes())
    caught("foreign_evidence", bundle=other.export())


def test_the_patients_of_another_run(stocked, caught):
    stocked.run(study_text("women", '[eligibility]\nsex = "F"'))
    stocked.run()
    theirs = []
    rewritten(stocked, shards=lambda shards: theirs.extend(shards) or shards, study="women")
    bundle = rewritten(stocked, shards=lambda _: theirs)
    caught("altered_input", "rows_left_out", "wrong_result", bundle=bundle)


def test_a_patient_cut_from_the_evidence(stocked, caught):
    stocked.run()
    bundle = rewritten(stocked, shards=lambda shards: [shards[0][:-1]])  # Emil, registered last
    caught("altered_dataset", "altered_input", "wrong_patient_count", bundle=bundle)


def test_a_row_altered_for_the_run(stocked, caught):
    def raised(evidence, stored):
        rows = [row.replace(b"\x1f140", b"\x1f199") for row in stored.rows.rows]
        return replace(evidence, rows=replace(stored.rows, rows=rows))

    run_with(stocked, doctoring("ben", raised))
    caught("altered_dataset")


def test_a_study_that_names_other_sites_than_the_chain(stocked, caught, monkeypatch):
    from ledger_core.chain.contract import Contract
    from ledger_service.studies import registry

    resolve, send = registry.resolve, Contract.send
    monkeypatch.setattr(registry, "resolve", lambda *a: replace(resolve(*a), sites=(1, 2)))
    monkeypatch.setattr(Contract, "send", lambda *a: send(*((1,) if x == (1, 2) else x for x in a)))
    run_with(stocked)
    caught("wrong_sites")


def test_a_dataset_version_made_after_the_study(stocked, caught):
    class Swapping(Attempt):
        def begin(self):
            super().begin()
            stocked.add_visits(VISITS.replace("ben,2021-04-01,M,17,140\n", ""))
            self.start = replace(self.start, dataset=2)
            self.dataset = dataset_numbered(self.site, 2)

    run_with(stocked, Swapping)
    caught("unpinned_dataset")


def test_one_consent_that_vouches_for_two_patients(stocked, caught):
    reregister(stocked, lambda patients, anna, cleo: [*patients, anna])

    class Doubling(Attempt):
        def histories(self, patients):
            return [super(Doubling, self).histories([patient])[0] for patient in patients]

    run_with(stocked, Doubling)
    assert caught("doubled_patient")["checks"][2]["findings"][0]["patients"] == 2


def test_an_old_row_filed_under_a_consented_day(stocked, caught):
    def redated(patients, anna, cleo):
        days = np.frombuffer(cleo.rows.days, "<i4")[[1, 1]].tobytes()
        lie = replace(cleo, rows=AllRows(cleo.rows.seed, days, cleo.rows.rows))
        return [lie if patient is cleo else patient for patient in patients]

    reregister(stocked, redated)
    run_with(stocked)
    caught("false_day")


def test_a_doctored_result(stocked, caught):
    class Flattering(Attempt):
        def compute(self, rows):
            result, transcript = super().compute(rows)
            result.steps[0].tables["numbers"][0]["mean"] += 1e-9
            return result, transcript

    run_with(stocked, Flattering)
    caught("wrong_result")


def test_a_result_from_other_rows_than_were_committed(stocked, caught):
    class Trimming(Attempt):
        def compute(self, rows):
            result, transcript = super().compute(replace_rows(rows, rows.tables["visits"][1:]))
            return replace(result, rows_used=rows.rows), transcript

    def replace_rows(rows, table):
        return type(rows)({"visits": table}, rows.patients)

    run_with(stocked, Trimming)
    caught("wrong_result")


def test_a_message_kept_out_of_the_transcript(stocked, caught):
    class Silent(Attempt):
        def compute(self, rows):
            result, transcript = super().compute(rows)
            return result, transcript[2:]

    run_with(stocked, Silent)
    caught("wrong_messages")
