"""The archives of released runs: whom they hold, and when they end."""

from bisect import bisect_right
from collections.abc import Sequence

import sqlalchemy as sa

from ledger_core.evidence.run import SealedRows
from ledger_core.rules.days import date_of
from ledger_service.consents.histories import Consent
from ledger_service.patients.reports import RetainedArchive
from ledger_service.purging import purge
from ledger_service.runs.archive import Archive
from ledger_service.runs.tables import RunState, destroy_archive, runs
from ledger_service.site import Site
from ledger_service.studies.tables import studies

_RUNS = (
    sa.select(runs.c.id, studies.c.name, runs.c.retained_until).join(studies).order_by(runs.c.id)
)


def archives_holding(site: Site, consents: Sequence[Consent]) -> list[RetainedArchive]:
    kept = _RUNS.where(runs.c.is_finished, runs.c.sealed_key.is_not(None))
    with site.database.reading() as connection:
        rows = connection.execute(kept).all()
    tags, retained = {consent.first_tag for consent in consents}, []
    for run_id, study, until in rows:
        archive = Archive(site, run_id)
        starts = archive.first_consent_ids()
        shards = {bisect_right(starts, consent.id) - 1 for consent in consents} - {-1}
        held = [each for n in shards for each in archive.shard(n) if each.first_tag in tags]
        if held:
            has_rows = not all(isinstance(each.rows, SealedRows) for each in held)
            retained.append(RetainedArchive(study=study, until=date_of(until), has_rows=has_rows))
    return retained


def expire_archives(site: Site) -> list[str]:
    """Destroys each archive whose retention is over. Returns their studies."""
    overdue = _RUNS.where(runs.c.state == RunState.RELEASED, runs.c.retained_until < site.today())
    with site.database.reading() as connection:
        rows = connection.execute(overdue).all()
    for run_id, _, _ in rows:
        with site.database.writing() as connection:
            destroy_archive(connection, run_id, RunState.EXPIRED)
    if rows:
        purge(site.database, runs)
    return [study for _, study, _ in rows]
