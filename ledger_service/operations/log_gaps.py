"""A restore loses the end of the access log. This tells that gap from one made by tampering."""

from collections.abc import Iterator

import sqlalchemy as sa

from ledger_service.identity.access_log import verify_log
from ledger_service.operations.tables import log_gaps
from ledger_service.site import Site

_CONTEXT = b"gap"
_CUT = ": its end was cut off"


def note_log_gap(site: Site) -> list[str]:
    """Call it right after a restore. Returns what the log has lost."""
    gaps = [fault.removesuffix(_CUT) for fault in verify_log(site) if fault.endswith(_CUT)]
    with site.database.writing() as connection:
        for gap in gaps:
            sealed = site.vault.log.seal(gap.encode(), _CONTEXT)
            connection.execute(log_gaps.insert().values(sealed_fault=sealed))
    return gaps


def unexplained_log_faults(site: Site) -> Iterator[str]:
    with site.database.reading() as connection:
        sealed = connection.scalars(sa.select(log_gaps.c.sealed_fault)).all()
    explained = {site.vault.log.open(each, _CONTEXT).decode() for each in sealed}
    yield from (fault for fault in verify_log(site) if fault.removesuffix(_CUT) not in explained)
