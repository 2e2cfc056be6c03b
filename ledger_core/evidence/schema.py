"""What a dataset version holds, apart from its rows."""

from typing import Annotated

import msgspec

from ledger_core.commitments import hashing
from ledger_core.encoding import Count, Packed, pack
from ledger_core.rules.days import Day


class TableSchema(Packed, frozen=True):
    name: str
    columns: tuple[str, ...]
    date_columns: tuple[str, ...]  # if there is none, the dataset's `collected` dates each row


class Schema(Packed, frozen=True):
    name: str
    form: str
    patients: Count
    tables: Annotated[tuple[TableSchema, ...], msgspec.Meta(min_length=1)]
    collected: tuple[Day, Day] | None

    @property
    def days_per_row(self) -> int:
        """The same for every table, so that a row's days do not tell which table it is in."""
        return max(1, *(len(table.date_columns) for table in self.tables))


def schema_hash(blind: bytes, schema: Schema) -> bytes:
    return hashing.digest(hashing.SCHEMA, blind, pack(schema))
