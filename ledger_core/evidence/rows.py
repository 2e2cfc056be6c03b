"""Rows and their days as bytes, to and from tables of text.

A row is its table's number and its cells, in UTF-8, joined by `SEPARATOR`. A date cell begins
with its day in the site's zone, as YYYY-MM-DD, so an auditor can tell a false day from the row.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ledger_core.errors import BadInputError
from ledger_core.evidence.schema import Schema

SEPARATOR = "\x1f"
NO_DAY = -(2**31)
WHEN_COLLECTED = NO_DAY + 1
DAY_TYPE = np.dtype("<i4")

Days = NDArray[np.int32]  # a line for each row, `Schema.days_per_row` wide


def is_column_name(name: str) -> bool:
    """polars would read the others as patterns."""
    return name not in ("", "*") and not (name.startswith("^") and name.endswith("$"))


def encode_rows(schema: Schema, number: int, table: pl.DataFrame) -> pl.Series:
    cells = (table[column] for column in schema.tables[number].columns)
    joined = pl.concat_str(pl.repeat(str(number), len(table)), *cells, separator=SEPARATOR)
    return pl.select(joined.cast(pl.Binary)).to_series()


def days_of(schema: Schema, number: int, table: pl.DataFrame) -> Days:
    date_columns = schema.tables[number].date_columns
    days = np.full((len(table), schema.days_per_row), NO_DAY if date_columns else WHEN_COLLECTED)
    for slot, column in enumerate(date_columns):
        dates = table[column].str.head(10).str.to_date("%Y-%m-%d", strict=False)
        days[:, slot] = dates.to_physical().fill_null(NO_DAY).to_numpy()
    return days.astype(DAY_TYPE)


def unpack_days(schema: Schema, packed: bytes) -> Days:
    return np.frombuffer(packed, DAY_TYPE).reshape(-1, schema.days_per_row)


class DecodedRows:
    """Splits rows into their cells. A row that is None stays unopened, and is in no table."""

    def __init__(self, schema: Schema, rows: Sequence[bytes | None]) -> None:
        self._schema = schema
        try:
            self._cells = pl.Series(rows, dtype=pl.Binary).cast(pl.String).str.split(SEPARATOR)
        except pl.exceptions.PolarsError:
            raise BadInputError("a row is not UTF-8") from None
        numbers, widths = self._cells.list.first(), self._cells.list.len()
        self.opened: NDArray[np.bool_] = self._cells.is_not_null().to_numpy()
        self.positions = [
            ((numbers == str(number)) & (widths == len(table.columns) + 1)).arg_true().to_numpy()
            for number, table in enumerate(schema.tables)
        ]
        if sum(map(len, self.positions)) != self.opened.sum():
            raise BadInputError("a row fits none of the dataset's tables")

    def table(self, number: int, columns: Sequence[str]) -> pl.DataFrame:
        """These columns, for the rows at `positions[number]`."""
        cells = self._cells.gather(self.positions[number])
        names = self._schema.tables[number].columns
        return pl.DataFrame({name: cells.list.get(names.index(name) + 1) for name in columns})
