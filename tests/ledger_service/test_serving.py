"""A server of several processes: its workers, jobs, metrics and log."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import CONSENTS, VISITS, Hospital, study_text


def eventually(look):
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def log_of(hospital):
    return list(map(json.loads, (hospital.folder / "server.log").read_text().splitlines()))


def worker_of(hospital, response):
    wanted = response.headers["Request-Id"]
    (line,) = eventually(lambda: [line for line in log_of(hospital) if line.get("id") == wanted])
    return line["process"]


def second_worker(hospital, client):
    def look():
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(client.get, ["/ledger"] * 8))
        return {worker_of(hospital, each) for each in answers} - {hospital.server.pid}

    return eventually(look).pop()


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return sum(
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"consent_ledger_{name}" and labels.items() <= sample.labels.items()
    )


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    hospital = Hospital(tmp_path_factory.mktemp("served"))
    with hospital.serving("--workers", "2", "--log-requests") as (hospital.url, hospital.server):
        hospital.import_consents(CONSENTS)
        hospital.add_visits()
        yield hospital
    assert hospital.server.returncode == 0
    assert not (hospital.path / "locks" / "server.url").exists()


@pytest.fixture
def client(served):
    """Each request takes a new connection, and so whichever worker accepts it."""
    with served.client(f"{served.url}/api/v1") as client:
        client.headers["Connection"] = "close"
        yield client


def test_workers_lose_no_write_and_count_together(served, client):
    def grant(year):
        body = {"patient": "raced", "form": "research", "answers": {"research": True}}
        body["signed_on"] = f"{year}-01-01"
        return client.post("/consents/statements", json=body).raise_for_status()

    second_worker(served, client)
    answers = []
    with ThreadPoolExecutor(8) as pool:
        while len({worker_of(served, each) for each in answers}) < 2:
            assert len(answers) < 400
            answers += pool.map(grant, range(2000, 2016))
    (consent,) = client.post("/consents/history", json={"patient": "raced"}).json()
    assert len(consent["versions"]) == 1 + len(answers)
    labels = {"route": "/api/v1/consents/statements", "status": "201"}
    counts = {metric(client, "request_duration_seconds_count", **labels) for _ in range(6)}
    assert counts == {len(answers)}
    eventually(lambda: metric(client, "versions_published") == served.stored())
    served.check_receipt(served.file("receipt.json", answers[-1].content), 0)


def test_a_worker_that_dies_is_replaced(served, client):
    os.kill(first := second_worker(served, client), signal.SIGKILL)
    assert second_worker(served, client) != first


def test_the_lag_grows_while_nothing_can_be_published(served, client):
    served("publish")
    assert metric(client, "publication_lag_seconds") == 0
    with FileLock(served.path / "locks" / "chain.lock"):
        client.post("/consents/withdrawals", json={"patient": "dirk"}).raise_for_status()
        served.sql("UPDATE versions SET stored_at = stored_at - 600")
        assert 600 <= metric(client, "publication_lag_seconds") < 700
        assert metric(client, "versions_stored") - metric(client, "versions_published") == 1
        served.sql("UPDATE versions SET stored_at = stored_at + 600")
    eventually(lambda: metric(client, "publication_lag_seconds") == 0)


def test_a_study_through_job_processes_passes_its_audit(served):
    assert served.run(study_text("apart")).json["patients_used"] == 3
    assert served.verify(served.export("apart")).json["verdict"] == "pass"
    assert served("studies", "removals", "apart", "--json").json == {"remove": []}


def test_every_process_signs_with_a_rotated_key(served):
    with served.open() as site:
        old = site.key.address
        served("keys", "rotate-chain")
        assert old != site.key.address == site.chain.site(site.number).keys[-1].account


def holder_of(lock):
    """Linux lists who holds a file's lock."""
    inode = f":{lock.stat().st_ino}"
    rows = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    return next((int(row[4]) for row in rows if row[5].endswith(inode)), None)


@pytest.mark.skipif(not Path("/proc/locks").exists(), reason="it needs Linux's /proc/locks")
def test_a_study_runs_elsewhere_and_its_death_spares_the_server(served, client):
    client.post("/studies", files={"file": ("s.toml", study_text("killed"))}).raise_for_status()
    client.post("/studies/killed/acceptance").raise_for_status()
    workers = {served.server.pid, second_worker(served, client)}
    runs = served.path / "locks" / "runs.lock"
    with ThreadPoolExecutor() as pool, FileLock(served.path / "locks" / "chain.lock"):
        answer = pool.submit(client.post, "/studies/killed/runs")
        job = eventually(lambda: runs.exists() and holder_of(runs))
        assert job not in workers
        os.kill(job, signal.SIGKILL)
        assert answer.result().status_code == 503
    assert client.post("/studies/killed/runs").json()["patients_used"] == 3


def test_each_worker_sees_the_progress_of_a_job(served, client):
    options = {"name": "more", "form": "research", "id_column": "patient_id"}
    upload = {
        "files": {"files": ("v.csv", VISITS)},
        "data": options | {"date_column": "visited_on"},
    }
    seen_by = set()

    def look():
        with ThreadPoolExecutor(4) as pool:
            for answer in pool.map(client.get, ["/progress/mine"] * 4):
                if (answer.json() or {}).get("name") == "Committing":
                    seen_by.add(worker_of(served, answer))
        return len(seen_by) == 2

    with ThreadPoolExecutor() as pool:
        with FileLock(served.path / "locks" / "chain.lock"):
            added = pool.submit(client.post, "/datasets", headers={"Progress-Id": "mine"}, **upload)
            eventually(look)
        assert added.result().status_code == 201
    eventually(lambda: client.get("/progress/mine").json() is None)


def test_neither_the_log_nor_the_metrics_hold_what_a_caller_wrote(served, client):
    client.get("/Secret-Name?q=Secret")
    client.post("/consents/check", json={"patient": "Secret", "form": "research"})
    broken = {"Content-Type": "multipart/form-data; boundary=Secret"}
    client.post("/consents/imports", content="Secret", headers=broken)
    answer = client.get("/studies/Secret")
    worker_of(served, answer)
    (line,) = [line for line in log_of(served) if line.get("id") == answer.headers["Request-Id"]]
    assert (line["method"], line["route"], line["status"]) == (
        "GET",
        "/api/v1/studies/{study}",
        404,
    )
    assert "secret" not in (json.dumps(log_of(served)) + client.get("/metrics").text).lower()
