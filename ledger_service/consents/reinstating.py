"""Takes a patient's receipt as proof of a withdrawal that a restore has lost."""

import sqlalchemy as sa
from msgspec.structs import replace

from ledger_core.encoding import pack
from ledger_core.errors import BadInputError
from ledger_core.evidence.receipts import AcknowledgedVersion, Receipt, promise_digest
from ledger_core.rules.records import Channel, Statement, read_record
from ledger_service.consents.book import Book, open_book
from ledger_service.consents.histories import Patient
from ledger_service.consents.tables import consents
from ledger_service.site import Site


def reinstate(site: Site, number: str, receipt: Receipt) -> tuple[int, int]:
    """Returns the patient's id, and how many statements were missing.

    Each keeps its date, so that a later grant stands.
    """
    from ledger_core.chain.keys import signer_of

    promise, state = receipt.promise, site.chain.site(site.number)
    keys = [site.key.address, *(key.account for key in state.keys)] if state else []
    is_ours = (promise.consortium, promise.site) == (site.scope.consortium, site.number)
    if not is_ours or signer_of(promise_digest(promise), receipt.signature) not in keys:
        raise BadInputError("this site did not sign this receipt")
    with open_book(site, [number]) as book:
        patient = book.patient(number, register=True)
        return patient.id, sum(_reinstate(book, patient, version) for version in promise.versions)


def _reinstate(book: Book, patient: Patient, version: AcknowledgedVersion) -> bool:
    opening = version.opening
    statement = read_record(opening.record)
    if not isinstance(statement, Statement) or all(each.permits for each in statement.provisions):
        raise BadInputError("this receipt takes nothing back; for a grant, ask the patient again")
    first_tag = version.earlier[0].tag
    own = next((each for each in patient.all_consents() if each.first_tag == first_tag), None)
    is_known = sa.exists().where(consents.c.first_tag == first_tag)
    if own is None and book.connection.scalar(sa.select(is_known)):
        raise BadInputError("this receipt is another patient's")
    if own and opening in own.versions:
        return False

    if own and not own.standing and own.next_tag == version.tag:
        # It never reached the chain. Published now, it makes the receipt true.
        book.add_opening(own, opening)
        book.announce(own, "withdrawal")
        return True
    try:
        form = book.site.forms.by_hash[statement.form_hash]
    except KeyError:
        raise BadInputError("the receipt's form is not stored; add it again first") from None
    denies = tuple(provision for provision in statement.provisions if not provision.permits)
    copy = replace(statement, channel=Channel.SITE, provisions=denies)
    consent = book.consent(patient, form)
    if is_missing := copy not in consent.records():
        book.append(consent, pack(copy))
    return is_missing
