from enum import StrEnum

import sqlalchemy as sa

from ledger_service.database import Id, metadata, required
from ledger_service.studies.tables import studies


class RunState(StrEnum):
    OPEN = "open"
    RELEASED = "released"
    ABORTED = "aborted"


runs = sa.Table(
    "runs",
    metadata,
    required("id", Id, primary_key=True),
    required("study_id", Id, sa.ForeignKey(studies.c.id), index=True),
    required("attempt", sa.Integer),
    required("start_size", sa.BigInteger),
    required("state", sa.String),
    required("is_finished", sa.Boolean),  # or is finishing; receipts count these
    sa.Column("sealed_key", sa.LargeBinary),  # destroyed when the run is aborted
    sa.Column("sealed_header", sa.LargeBinary),
)

run_shards = sa.Table(
    "run_shards",
    metadata,
    required("run_id", Id, sa.ForeignKey(runs.c.id), primary_key=True),
    required("number", sa.Integer, primary_key=True, autoincrement=False),
    required("first_consent_id", sa.BigInteger),
    required("sealed", sa.LargeBinary),
)

_FINISHED = sa.select(sa.func.count()).where(runs.c.is_finished)


def count_finished_runs(connection: sa.Connection) -> int:
    return connection.execute(_FINISHED).scalar_one()
