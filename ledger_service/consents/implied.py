"""Records that follow from what the site knows of a patient, without anyone signing them."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from ledger_core.rules.answers import deny_everything
from ledger_core.rules.days import end_of_term
from ledger_core.rules.forms import Form, form_hash
from ledger_core.rules.records import (
    Channel,
    Death,
    Hold,
    Majority,
    Merge,
    Provision,
    Record,
    Statement,
    read_record,
)
from ledger_service.consents.histories import Consent, Identity, When


def withdrawal(form: Form, when: When, channel: Channel) -> Statement:
    return Statement(form_hash(form), *when, channel, deny_everything(when[0]))


def inherited(identity: Identity, form: Form) -> Iterator[Record]:
    """What a new consent takes over from the patient's past."""
    for when in identity.withdrawals:
        yield withdrawal(form, when, Channel.SITE)
    if identity.barred_until:
        older_grants = (Provision(False, (form.use,)),)
        yield Statement(form_hash(form), *identity.barred_until, Channel.SITE, older_grants)
    if identity.died_on is not None:
        yield Death(identity.died_on)


def majority_of(born_on: int, form: Form) -> int:
    return end_of_term(born_on, form.age_of_majority) + 1


def missing_majority(consent: Consent, form: Form, coming: Iterable[bytes]) -> Majority | None:
    """Only where a grant needs it, because it tells an auditor the patient's birthday."""
    if consent.born_on is None:
        return None
    majority = Majority(day := majority_of(consent.born_on, form))
    records = [*consent.history(), *map(read_record, coming)]
    is_needed = any(
        isinstance(record, Statement)
        and record.permits_something
        and record.signed_on < day
        and (record.ends_on is None or record.ends_on >= day)
        for record in records
    )
    return majority if is_needed and majority not in records else None


@lru_cache(2**14)
def restriction_of(packed: bytes) -> str | None:
    """The feed's word for a record that may take a permission away."""
    match record := read_record(packed):
        case Statement() if not record.permits_something:
            return "withdrawal"
        case Statement():
            narrows = (not each.permits or each.constraints for each in record.provisions)
            return "change" if record.cancels or any(narrows) else None
        case Hold() | Death() | Merge():
            return type(record).__name__.lower()
    return None
