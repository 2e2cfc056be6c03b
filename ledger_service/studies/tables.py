import sqlalchemy as sa

from ledger_service.database import Id, metadata, required

# A study that is mended before its release gets a new row under the same name.
studies = sa.Table(
    "studies",
    metadata,
    required("id", Id, primary_key=True),
    required("name", sa.String, index=True),
    required("hash", sa.LargeBinary, unique=True),
    required("sealed_registration", sa.LargeBinary),
)
