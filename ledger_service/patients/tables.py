import sqlalchemy as sa

from ledger_service.database import Id, metadata, required

patients = sa.Table(
    "patients",
    metadata,
    required("id", Id, primary_key=True, autoincrement=False),
    required("lookup", sa.LargeBinary, unique=True),
    required("sealed_key", sa.LargeBinary),
    required("sealed_identity", sa.LargeBinary),
)
