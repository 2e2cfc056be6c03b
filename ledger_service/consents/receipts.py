"""Signs receipts for stored versions."""

from collections.abc import Sequence

import sqlalchemy as sa

from ledger_core.evidence.receipts import (
    AcknowledgedVersion,
    Link,
    Promise,
    Receipt,
    promise_digest,
)
from ledger_service.consents.histories import Consent
from ledger_service.consents.tables import versions
from ledger_service.site import Site


def sign_receipt(
    site: Site, consents: Sequence[Consent], stored_at: int, runs_finished: int
) -> Receipt:
    """A receipt for the newest version of each of these consents."""
    promise = Promise(
        consortium=site.scope.consortium,
        site=site.number,
        stored_at=stored_at,
        deadline=stored_at + site.settings.publication_deadline,
        runs_finished=runs_finished,
        versions=tuple(map(_acknowledged, consents)),
    )
    return Receipt("consent-ledger/receipt/1", promise, site.key.sign(promise_digest(promise)))


def reissue_receipt(site: Site, connection: sa.Connection, consent: Consent) -> Receipt:
    """The same receipt as when the version was stored. Imports sign theirs only when asked."""
    stamps = sa.select(versions.c.stored_at, versions.c.runs_finished)
    newest = stamps.where(versions.c.consent_id == consent.id).order_by(versions.c.position.desc())
    return sign_receipt(site, [consent], *connection.execute(newest.limit(1)).one())


def _acknowledged(consent: Consent) -> AcknowledgedVersion:
    *earlier, newest = consent.versions
    tags = [consent.first_tag, *(version.next_tag for version in earlier)]
    hashes = (version.inner_hash() for version in earlier)
    return AcknowledgedVersion(tuple(map(Link, tags, hashes)), tags[-1], newest)
