"""Check 4: histories that are cut, bent or forged."""

import time

import pytest
from msgspec.structs import replace

from consent_ledger.demo.dishonest import IgnoringWithdrawals
from ledger_core.encoding import pack
from ledger_core.evidence.history import History
from ledger_core.rules.answers import deny_everything, provisions_of
from ledger_core.rules.forms import RESEARCH, form_hash
from ledger_core.rules.records import Channel, KeyRetired, Statement
from ledger_service.consents.book import open_book
from ledger_service.consents.histories import load_histories
from ledger_service.consents.tables import versions
from ledger_service.runs.attempt import Attempt
from tests.support.cheating import Passkey, append, doctoring, run_with

JANUARY_2021 = 18_628


def grant(channel=Channel.IMPORT, day=JANUARY_2021, **changes):
    provisions = provisions_of(RESEARCH, {"research": True}, JANUARY_2021)
    return replace(Statement(form_hash(RESEARCH), day, None, channel, provisions), **changes)


def test_a_hidden_withdrawal(stocked, caught):
    stocked("consents", "withdraw", "anna")
    run_with(stocked, IgnoringWithdrawals)
    report = caught("hidden_version")
    assert report["checks"][3]["findings"][0]["patients"] == 1
    assert report["checks"][4]["status"] == "incomplete"  # it rests on the false history


def test_a_withdrawal_during_the_run_kept_from_the_evidence(stocked, caught):
    class Hurrying(Attempt):
        def compute(self, rows):
            stocked("consents", "withdraw", "anna")
            return super().compute(rows)

        def confirm(self, size, until):
            return {}

    run_with(stocked, Hurrying)
    caught("hidden_version")


def test_an_earlier_grant_passed_off_as_made_during_the_run(stocked, caught):
    append(stocked, "emil", grant())

    class Deferring(Attempt):
        def histories(self, patients):
            *others, emil = super().histories(patients)
            self.later = {len(others): emil}
            return [*others, History(emil.versions[:1])]

        def confirm(self, size, until):
            return self.later

    run_with(stocked, Deferring)
    caught("hidden_version")


def test_a_grant_after_the_start(stocked, caught):
    class Waiting(Attempt):
        def histories(self, patients):
            append(stocked, "emil", grant())
            with self.site.database.reading() as connection:
                ids = [patient.consent_id for patient in patients]
                return load_histories(connection, self.site.vault, ids, 2**60)

    run_with(stocked, Waiting)
    caught("late_version")


def test_a_refusal_shown_as_a_grant(stocked, caught):
    class Rewording(Attempt):
        def histories(self, patients):
            return [
                History([history.versions[0], replace(history.versions[-1], record=pack(grant()))])
                if b"\x1f170" in patient.rows.rows[0]
                else history
                for patient, history in zip(patients, super().histories(patients), strict=True)
            ]

    run_with(stocked, Rewording)
    caught("unpublished_version")


def test_a_withdrawal_forked_by_a_grant_under_the_same_tag(stocked, caught):
    with stocked.open() as site, open_book(site, ["anna"]) as book:
        consent = book.patient("anna").consents["research"]
        book.append(consent, pack(grant()))
        consent.versions.pop()
        book.append(consent, pack(grant(Channel.DESK, provisions=deny_everything(JANUARY_2021))))

    class Choosing(Attempt):
        def histories(self, patients):
            return [History(history.versions[:3]) for history in super().histories(patients)]

        def confirm(self, size, until):
            return {}

    run_with(stocked, Choosing)
    caught("forked_consent")


def test_versions_published_out_of_order(stocked, caught):
    with stocked.open() as site:
        for day in (1, 2):
            append(stocked, "anna", grant(day=JANUARY_2021 + day))
        with site.database.writing() as connection:
            connection.execute(
                versions.update().where(versions.c.position == 9).values(position=11)
            )
            shift = versions.update().where(versions.c.position > 9)
            connection.execute(shift.values(position=versions.c.position - 1))

    class Sorting(Attempt):
        def histories(self, patients):
            return [
                History(h.versions[:2] + h.versions[:1:-1]) for h in super().histories(patients)
            ]

    run_with(stocked, Sorting)
    caught("reordered_versions")


def test_a_withdrawal_dated_before_the_grant_that_it_ends(stocked, caught):
    append(stocked, "anna", grant(Channel.DESK, day=100, provisions=deny_everything(100)))
    run_with(stocked)
    caught("backdated_withdrawal")


@pytest.mark.parametrize(
    "dated", [{"signed_on": 40_000}, {"signed_at": (int(time.time()) + 7200) * 10**6}]
)
def test_a_grant_dated_ahead_to_outrank_a_coming_withdrawal(stocked, caught, dated):
    append(stocked, "anna", grant(**dated))
    run_with(stocked)
    caught("future_date")


@pytest.mark.parametrize("record", [[99, "a kind from nowhere"], grant(form_hash=bytes(32))])
def test_a_version_that_cannot_be_read(stocked, caught, record):
    append(stocked, "emil", record)

    class Skipping(Attempt):
        def select(self, patients):
            selection = super().select(patients)
            selection.shard[-1] = replace(selection.shard[-1], history=self.whole)
            return selection

        def histories(self, patients):
            *others, self.whole = super().histories(patients)
            return [*others, History(self.whole.versions[:1])]

    run_with(stocked, Skipping)
    caught("unreadable_consent")


def test_a_consent_shown_without_any_version(stocked, caught):
    run_with(stocked, doctoring("emil", lambda evidence, _: replace(evidence, history=History([]))))
    caught("unreadable_consent", "hidden_version")


@pytest.mark.parametrize(
    ("has_key", "channel", "signer"),
    [
        (True, Channel.PATIENT_KEY, None),
        (True, Channel.PATIENT_KEY, Passkey()),
        (True, Channel.PORTAL, None),
        (False, Channel.PATIENT_KEY, Passkey()),
    ],
)
def test_a_grant_without_the_patients_signature(stocked, caught, has_key, channel, signer):
    if has_key:
        append(stocked, "emil", Passkey().added)
    append(stocked, "emil", grant(channel), signer)
    run_with(stocked)
    caught("forged_grant")


def test_a_signature_from_a_retired_key(stocked, caught):
    passkey = Passkey()
    for record in (passkey.added, KeyRetired(passkey.added.public_key)):
        append(stocked, "emil", record)
    append(stocked, "emil", grant(Channel.PATIENT_KEY), passkey)
    run_with(stocked)
    caught("forged_grant")


def test_honest_uses_of_keys_pass_and_are_counted(stocked):
    passkey = Passkey()
    for patient in ("anna", "ben", "cleo", "emil"):
        append(stocked, patient, passkey.added)
    append(stocked, "emil", grant(Channel.PATIENT_KEY), passkey)
    append(stocked, "anna", grant(Channel.PAPER))
    append(stocked, "ben", KeyRetired(passkey.added.public_key))
    stocked("consents", "withdraw", "cleo")  # never needs a key
    stocked.run()
    assert stocked.verify().json["patients"]["signatures"] == {
        "import": 1,
        "key_retired": 1,
        "paper": 1,
        "paper_instead_of_key": 1,
        "patient_key": 1,
    }
