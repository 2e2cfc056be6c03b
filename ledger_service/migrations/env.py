"""Runs inside the transaction that `Database` hands over, so a migration is all or nothing."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
