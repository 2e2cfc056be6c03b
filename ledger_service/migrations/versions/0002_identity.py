"""The tables of `identity`."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _column(name: str, *arguments: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *arguments, nullable=False, **options)


def _owner(table: str, column: str, target: str, **options: Any) -> sa.ForeignKeyConstraint:
    name = op.f(f"fk_{table}_{column}")
    return sa.ForeignKeyConstraint([column], [target], name=name, ondelete="CASCADE", **options)


def _table(name: str, key: sa.Column[Any], *rest: Any, indexed: tuple[str, ...] = ()) -> None:
    op.create_table(name, key, *rest, sa.PrimaryKeyConstraint(key.name, name=op.f(f"pk_{name}")))
    for column in indexed:
        op.create_index(op.f(f"ix_{name}_{column}"), name, [column])


def upgrade() -> None:
    _table(
        "certificates",
        _column("serial", sa.String()),
        _column("sealed_holder", sa.LargeBinary()),
        sa.Column("patient_id", ID),
        _column("expires_at", sa.BigInteger()),
        sa.Column("revoked_at", sa.BigInteger()),
        _owner("certificates", "patient_id", "patients.id"),
        indexed=("patient_id",),
    )
    _table(
        "accounts",
        _column("lookup", sa.LargeBinary()),
        _column("sealed_account", sa.LargeBinary()),
        sa.Column("patient_id", ID),
        _owner("accounts", "patient_id", "patients.id"),
        indexed=("patient_id",),
    )
    _table(
        "sessions",
        _column("id", sa.String()),
        _column("account", sa.LargeBinary()),
        _column("refresh_hash", sa.LargeBinary()),
        _column("expires_at", sa.BigInteger()),
        _owner("sessions", "account", "accounts.lookup"),
        indexed=("account", "expires_at"),
    )
    _table(
        "guesses",
        _column("lookup", sa.LargeBinary()),
        _column("failures", sa.Integer()),
        _column("last_at", sa.BigInteger()),
        indexed=("last_at",),
    )
    _table(
        "access_log",
        _column("number", ID, autoincrement=False),
        _column("previous", sa.LargeBinary()),
        _column("sealed_entries", sa.LargeBinary()),
    )
    op.create_table("access_log_head", _column("sealed_head", sa.LargeBinary()))
    _table(
        "idempotency_keys",
        _column("lookup", sa.LargeBinary()),
        _column("request_hash", sa.LargeBinary()),
        _column("is_done", sa.Boolean()),
        _column("expires_at", sa.BigInteger()),
        indexed=("expires_at",),
    )
    _table(
        "stored_answers",
        _column("lookup", sa.LargeBinary()),
        sa.Column("patient_id", ID),
        _column("sealed_answer", sa.LargeBinary()),
        _owner("stored_answers", "lookup", "idempotency_keys.lookup"),
        _owner(
            "stored_answers", "patient_id", "patients.id", deferrable=True, initially="DEFERRED"
        ),
        indexed=("patient_id",),
    )
