import sqlalchemy as sa

from ledger_service.database import metadata, required

# At most one row: the last head of the chain that was seen to match the stored versions.
watermark = sa.Table(
    "watermark",
    metadata,
    required("running_hash", sa.LargeBinary),
    required("size", sa.BigInteger, primary_key=True, autoincrement=False),
    required("last_block", sa.BigInteger),
)
