"""What a merge and an erasure do to a patient's access."""

from tests.support.commands import CONSENTS


def logged(site, **query):
    entries = site.admin.post("/access-log/search", json=query).json()["entries"]
    return [entry["path"].rpartition("/")[2] for entry in entries]


def test_after_a_merge_both_records_are_the_patients_own(site):
    site.grant("kept")
    site.grant("twin")
    patient = site.holding("patient", "twin")
    assert patient.post("/consents/withdrawals", json={"patient": "kept"}).status_code == 403
    site.admin.post("/patients/merges", json={"patient": "kept", "duplicate": "twin"})
    for number in ("kept", "twin"):
        assert patient.post("/consents/withdrawals", json={"patient": number}).status_code == 201
    assert logged(site, patient="kept").count("statements") == 2


def test_an_erasure_takes_accounts_certificates_and_stored_answers_with_it(site):
    def grant():
        body = {"patient": "gone", "form": "research", "answers": {"research": True}}
        return site.admin.post("/consents/statements", json=body, headers={"Idempotency-Key": "a"})

    def upload():
        parts = {"files": {"files": ("c.csv", CONSENTS)}, "data": {"form": "research"}}
        return site.admin.post("/consents/imports", **parts, headers={"Idempotency-Key": "b"})

    assert (grant().status_code, upload().status_code) == (201, 200)
    patient = site.holding("patient", "gone")
    site.admin.post("/accounts", json={"name": "gone", "role": "patient", "patient": "gone"})
    (account,) = site.admin.get("/accounts").json()

    officer = site.holding("data-protection-officer")
    officer.post("/patients/erasures", json={"patient": "gone"}).raise_for_status()
    assert site.admin.get("/accounts").json() == []
    assert patient.serial not in site.admin.get("/certificates").text
    assert (grant().status_code, upload().status_code) == (409, 409)
    assert site.admin.post("/consents/history", json={"patient": "gone"}).status_code == 404
    assert logged(site, patient_id=account["patient_id"])[::3] == ["statements", "erasures"]
    site.grant("gone")
    assert patient.post("/consents/history", json={"patient": "gone"}).status_code == 401
