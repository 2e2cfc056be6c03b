import sqlalchemy as sa

from ledger_service.database import Id, metadata, required
from ledger_service.patients.tables import patients

# Keyed hashes of what other systems call a patient. Two patients who share one are one person.
aliases = sa.Table(
    "aliases",
    metadata,
    required("alias", sa.LargeBinary, primary_key=True),
    required(
        "patient_id",
        Id,
        # Deferred, because a book inserts its new patients last.
        sa.ForeignKey(patients.c.id, ondelete="CASCADE", deferrable=True, initially="DEFERRED"),
        primary_key=True,
        index=True,
    ),
)
