import sqlalchemy as sa

from ledger_service.database import Id, metadata, required

datasets = sa.Table(
    "datasets",
    metadata,
    required("id", Id, primary_key=True),
    required("name", sa.String),
    required("root", sa.LargeBinary, unique=True),
    required("sealed_schema", sa.LargeBinary),
    required("is_registered", sa.Boolean),  # False until the chain has confirmed it
)

dataset_shards = sa.Table(
    "dataset_shards",
    metadata,
    required("dataset_id", Id, sa.ForeignKey(datasets.c.id, ondelete="CASCADE"), primary_key=True),
    required("number", sa.Integer, primary_key=True, autoincrement=False),
    required("first_consent_id", sa.BigInteger),
    required("sealed", sa.LargeBinary),
)
