"""What a caller says about a dataset's files, and what they are told in return."""

from typing import Literal

from pydantic import BaseModel, Field

from ledger_service.exchange.dates import DateOrder

DecimalMark = Literal["point", "comma"]


class DatasetOptions(BaseModel):
    """A column is named as `NAME`, for every table that has it, or as `TABLE.NAME`."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")
    form: str
    id_column: list[str] = Field(min_length=1)
    date_column: list[str] = []
    collected_from: str | None = Field(None, description="For tables with no date column.")
    collected_to: str | None = None
    drop: list[str] = Field([], description="Columns to leave out, besides direct identifiers.")
    keep: list[str] = Field([], description="Columns that only look like direct identifiers.")
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"


class TableReport(BaseModel):
    name: str
    rows: int
    undated_rows: int = Field(description="No study can use these.")
    columns: list[str]
    dropped: list[str]


class DatasetReport(BaseModel):
    name: str
    patients: int
    new_patients: int = Field(description="Never asked for consent, so no study can use them.")
    tables: list[TableReport]


class DatasetSummary(BaseModel):
    name: str
    form: str
    patients: int
    tables: dict[str, list[str]]
