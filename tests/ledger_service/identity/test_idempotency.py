from concurrent.futures import ThreadPoolExecutor

import httpx
from hypothesis import given
from hypothesis import strategies as st

from ledger_core.encoding import split
from ledger_service.identity.retries import upload_hash
from tests.support.callers import callers_of
from tests.support.commands import CONSENTS


def grant(client, key, patient, agrees=True):
    body = {"patient": patient, "form": "research", "answers": {"research": agrees}}
    return client.post("/consents/statements", json=body, headers={"Idempotency-Key": key})


def versions(site, patient):
    return len(
        site.admin.post("/consents/history", json={"patient": patient}).json()[0]["versions"]
    )


def test_eight_tries_at_once_store_one_version_and_get_one_receipt(site):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: grant(site.admin, "raced", "raced"), range(8)))
    assert {(each.status_code, each.content) for each in answers} == {(201, answers[0].content)}
    assert sum("Idempotent-Replayed" in each.headers for each in answers) == 7
    assert versions(site, "raced") == 2
    assert answers[0].json()["signature"].encode() not in site.hospital.on_disk()


def test_a_late_retry_of_a_grant_does_not_undo_a_withdrawal_even_after_a_crash(hospital):
    with callers_of(hospital) as site:
        first = grant(site.admin, "k", "a")
        site.server.kill()
    hospital("consents", "withdraw", "a")
    with callers_of(hospital) as site:
        assert grant(site.admin, "k", "a").content == first.content
    assert hospital.reason("a") == "denied"


def test_a_key_belongs_to_one_caller_and_one_request(site):
    grant(site.admin, "shared", "one")
    assert "another request" in grant(site.admin, "shared", "one", agrees=False).text
    assert grant(site.holding("nurse"), "shared", "two").status_code == 201
    assert grant(site.admin, "k" * 256, "one").status_code == 422
    assert versions(site, "one") == 2


def test_a_failure_leaves_the_key_free(site):
    def post(path, body):
        return site.admin.post(path, json=body, headers={"Idempotency-Key": path}).status_code

    writes = {
        "/consents/withdrawals": {"patient": "late"},
        "/accounts": {"name": "late", "role": "patient", "patient": "late"},
    }
    assert [post(*each) for each in writes.items()] == [404, 404]
    site.grant("late")
    assert [post(*each) for each in 2 * list(writes.items())] == [201] * 4


def test_a_key_expires(site):
    grant(site.admin, "old", "old")
    site.hospital.sql("UPDATE idempotency_keys SET expires_at = expires_at - 86400")
    assert "Idempotent-Replayed" not in grant(site.admin, "old", "old").headers
    assert versions(site, "old") == 3


def test_an_upload_is_recognised_under_a_new_boundary(site):
    def upload(content):
        parts = {"files": {"files": ("c.csv", content)}, "data": {"form": "research"}}
        return site.admin.post("/consents/imports", **parts, headers={"Idempotency-Key": "upload"})

    first, second = upload(CONSENTS).raise_for_status(), upload(CONSENTS)
    assert (second.content, second.headers["Idempotent-Replayed"]) == (first.content, "true")
    assert "another request" in upload(CONSENTS.replace("anna", "anne")).text


FILES = st.lists(st.lists(st.sampled_from([b"\r\n", b"--", b"a"])).map(b"".join), min_size=1)


@given(FILES, FILES, st.integers(1, 200))
def test_uploads_count_as_the_same_only_if_their_files_are(some, others, chunk_size):
    def hashed(files, size):
        request = httpx.Request("POST", "/", files=[("f", ("name", each)) for each in files])
        return upload_hash(request.headers["Content-Type"].encode(), split(request.read(), size))

    assert hashed(some, chunk_size) == hashed(some, 10_000)
    assert (hashed(some, chunk_size) == hashed(others, chunk_size)) == (some == others)


def test_a_claim_blocks_retries_until_it_lapses(site):
    def rotate():
        return site.admin.post("/keys/master/rotations", headers={"Idempotency-Key": "slow"})

    assert rotate().status_code == 204
    site.hospital.sql("UPDATE idempotency_keys SET is_done = false")  # as a killed server leaves it
    assert "still running" in rotate().text
    site.hospital.sql("UPDATE idempotency_keys SET expires_at = 1")
    assert [rotate().headers.get("Idempotent-Replayed") for _ in range(2)] == [None, "true"]


def test_a_check_is_never_answered_from_memory(site):
    site.grant("fresh")
    body, key = {"patient": "fresh", "form": "research"}, {"Idempotency-Key": "check"}
    assert site.admin.post("/consents/check", json=body, headers=key).json()["permitted"]
    site.admin.post("/consents/withdrawals", json=body)
    assert not site.admin.post("/consents/check", json=body, headers=key).json()["permitted"]
