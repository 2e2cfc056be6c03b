"""Rewrites columns of numbers with a decimal point and no grouping, as steps read them."""

import polars as pl

from ledger_core.errors import BadInputError
from ledger_core.workflows.cells import NUMBER
from ledger_service.datasets.options import DecimalMark
from ledger_service.exchange.tabular import Table

MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "-"]
_SPACES = "[ \u00a0\u202f']"
_WRITTEN = {
    "point": rf"^[+-]?[1-9][0-9]{{0,2}}(?:(?:,|{_SPACES})[0-9]{{3}})+(?:\.[0-9]+)?$|{NUMBER}",
    "comma": rf"^[+-]?(?:[1-9][0-9]{{0,2}}(?:(?:\.|{_SPACES})[0-9]{{3}})+|0|[1-9][0-9]*)"
    "(?:,[0-9]+(?:[eE][+-]?[0-9]+)?)?$",
}
_ACCOUNTED = r"^\(([0-9][0-9., ]*)\)$|^([0-9][0-9., ]*)-$"
_GROUPING = {"point": f",|{_SPACES}", "comma": rf"\.|{_SPACES}"}


def plain_numbers(table: Table, columns: list[str], mark: DecimalMark | None) -> list[pl.Series]:
    """The columns in which every cell is a number or a sign for a missing one."""
    readings: dict[str, tuple[pl.Series, set[str]]] = {}
    for column in columns:
        cells = _plainly_signed(table.cells[column])
        cells = cells.set(cells.str.to_lowercase().is_in(MISSING), "")
        present = cells.filter(cells != "")
        marks = {name for name, pattern in _WRITTEN.items() if present.str.contains(pattern).all()}
        if marks and len(present):
            readings[column] = cells, marks

    # 1,234 and 1.234 can be read both ways. The file's other numbers may settle it.
    evident = {name for _, marks in readings.values() if len(marks) == 1 for name in marks}
    converted = []
    for column, (cells, marks) in readings.items():
        chosen = marks & ({mark} if mark else evident) or marks
        if len(chosen) > 1:
            doubtful = cells.str.contains("[.,]" if table.separator == ";" else ",")
            if doubtful.any():
                row, cell = table.row_numbers.filter(doubtful)[0], cells.filter(doubtful)[0]
                cause = f"{column}: {cell} could be a decimal or thousands; give --decimal"
                raise BadInputError(table.at(row, cause))
        name = "point" if "point" in chosen else "comma"
        converted.append(cells.str.replace_all(_GROUPING[name], "").str.replace(",", "."))
    return converted


def _plainly_signed(cells: pl.Series) -> pl.Series:
    """Reads full-width digits, and (5) and 5- as accountants mean them, unless all are so."""
    if cells.str.contains("[\uff0b-\uff19\u2212]").any():
        cells = cells.str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    is_negative = cells.str.contains(_ACCOUNTED)
    if is_negative.any() and not (is_negative | (cells == "")).all():
        return cells.str.replace(_ACCOUNTED, "-${1}${2}")
    return cells
