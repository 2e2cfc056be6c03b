import sqlalchemy as sa

from ledger_service.database import Id, metadata, required
from ledger_service.patients.tables import patients

forms = sa.Table(
    "forms",
    metadata,
    required("name", sa.String, primary_key=True),
    required("version", sa.Integer, primary_key=True, autoincrement=False),
    required("definition", sa.LargeBinary),
)

consents = sa.Table(
    "consents",
    metadata,
    required("id", Id, primary_key=True, autoincrement=False),
    required("patient_id", Id, sa.ForeignKey(patients.c.id), index=True),
    required("form", sa.String),
    required("pid", sa.BigInteger, unique=True),
    required("first_tag", sa.LargeBinary),
    required("sealed_secrets", sa.LargeBinary),  # the CID, then the patient number's blind
)

# Also the outbox: a version's position here is its entry's position on the chain.
versions = sa.Table(
    "versions",
    metadata,
    required("position", Id, primary_key=True, autoincrement=False),
    required("consent_id", Id, sa.ForeignKey(consents.c.id), index=True),
    required("entry", sa.LargeBinary),
    required("sealed_opening", sa.LargeBinary),
    required("stored_at", sa.BigInteger),
    required("runs_finished", sa.Integer),
)
