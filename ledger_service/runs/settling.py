"""Brings open runs to an end that the chain and the database agree on."""

import sqlalchemy as sa

from ledger_service.publishing.publisher import sending
from ledger_service.runs.tables import RunState, run_shards, runs
from ledger_service.site import Site
from ledger_service.studies.tables import studies


def settle_runs(site: Site) -> None:
    """A run that is not released is aborted, and keeps no rows.

    The caller holds the lock for runs, so any that is still open has ended or crashed.
    """
    query = sa.select(runs.c.id, runs.c.attempt, studies.c.hash).join(studies)
    with site.database.reading() as connection:
        open_runs = connection.execute(query.where(runs.c.state == RunState.OPEN)).all()
    for run_id, attempt, study_hash in open_runs:
        with sending(site):
            state = site.chain.study(study_hash)
            is_current = state is not None and state.attempt == attempt
            is_released = bool(is_current and state and state.released_at)
            if is_current and not is_released:
                site.chain.studies.send(site.key, "abort", study_hash, attempt)
            last = site.chain.last_run(study_hash, site.number)

        is_finished = bool(last and last.attempt == attempt and last.finish_number)
        own = runs.update().where(runs.c.id == run_id).values(is_finished=is_finished)
        with site.database.writing() as connection:
            if is_released:
                connection.execute(own.values(state=RunState.RELEASED))
            else:
                connection.execute(run_shards.delete().where(run_shards.c.run_id == run_id))
                connection.execute(
                    own.values(state=RunState.ABORTED, sealed_key=None, sealed_header=None)
                )
