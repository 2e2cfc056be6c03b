"""Reads tables as people save it: any usual separator, a title on top, empty rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from ledger_core.errors import BadInputError
from ledger_core.evidence.rows import is_column_name
from ledger_service.exchange.upload import Upload, folded
from ledger_service.exchange.workbooks import is_workbook, sheets_as_text

MAX_COLUMNS = 2000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50
_TOTALS = ("total", "totals", "grandtotal", "sum", "summe", "gesamt", "gesamtergebnis")
_SUM = re.compile(r"-?[0-9][0-9., ]*")
_CELLS_PER_CHUNK = 500_000


@dataclass(frozen=True)
class Table:
    source: str
    cells: pl.DataFrame  # trimmed text under the file's own headers; an empty cell is ""
    separator: str
    width: int  # of the header as written, with any empty cells
    row_numbers: pl.Series  # as a spreadsheet shows them
    short_rows: dict[int, int]  # their cell counts, by row number; they are padded
    long_rows: dict[int, int]  # likewise; they are cut

    def column(self, names: Collection[str]) -> str | None:
        """The one column with any of these names, whatever its case and punctuation."""
        wanted = set(map(folded, names))
        found = [column for column in self.cells.columns if folded(column) in wanted]
        if len(found) > 1:
            raise BadInputError(f"{self.source}: {' and '.join(found)} mean the same; keep one")
        return found[0] if found else None

    def required(self, names: Sequence[str]) -> str:
        if (column := self.column(names)) is None:
            raise BadInputError(f"{self.source} has no column {names[0]}")
        return column

    def at(self, row: int, cause: object) -> str:
        return f"{self.source}, row {row}: {cause}"

    def misshapen(self, count: int) -> str:
        return f"it has {count} cells, and the header has {self.width}"

    def shape_problems(self) -> list[str]:
        counts = sorted((self.short_rows | self.long_rows).items())
        return [self.at(row, self.misshapen(count)) for row, count in counts]

    def converted(self, column: str, convert: Callable[[str], str]) -> tuple[pl.Series, list[str]]:
        """A column with each distinct cell converted once, and a problem for each bad row."""
        cells = self.cells[column]
        changed, causes = {}, {}
        for cell in cells.unique().to_list():
            try:
                if (value := convert(cell)) != cell:
                    changed[cell] = value
            except BadInputError as error:
                causes[cell] = f"{column}: {error}"
        is_bad = cells.is_in(pl.Series(list(causes), dtype=pl.String).implode())
        bad = zip(self.row_numbers.filter(is_bad), cells.filter(is_bad), strict=True)
        return cells.replace(changed), [self.at(row, causes[cell]) for row, cell in bad]


class _NoTableError(BadInputError):
    pass


def read_table(upload: Upload, encoding: str, id_columns: Collection[str]) -> Table:
    """The header is the row that names one of `id_columns`."""
    (table, *others), _ = read_sheets(upload, encoding, id_columns)
    if others:
        raise BadInputError(f"{upload.name} has several sheets of data; save each as a file")
    return table


def read_sheets(
    upload: Upload, encoding: str, id_columns: Collection[str]
) -> tuple[list[Table], dict[str, str]]:
    """A file's tables, and the first line of each sheet that holds none, by its name."""
    if not is_workbook(upload):
        return [_parse(upload.name, upload.text(encoding), id_columns)], {}
    tables, others = [], {}
    for name, text in sheets_as_text(upload, id_columns).items():
        try:
            tables.append(_parse(f"{upload.name}, sheet {name}", text, id_columns))
        except _NoTableError:
            others[name] = text.lstrip('", \r\n').partition("\n")[0]
    if not tables:
        raise BadInputError(f"{upload.name} has no sheet with rows of {next(iter(id_columns))}")
    return tables, others


def _parse(source: str, text: str, id_columns: Collection[str]) -> Table:
    separator, header_row, header = _find_header(source, text[: 2**20], id_columns)
    if len(header) > MAX_COLUMNS:
        raise BadInputError(f"{source} has more than {MAX_COLUMNS} columns")
    reader = _reader(text, separator, strict=True)
    del text
    width, first = len(header), header_row + 1
    keys = list(map(str, range(width)))
    chunks = [pl.DataFrame(schema=dict.fromkeys(keys, pl.String))]
    short: dict[int, int] = {}
    long: dict[int, int] = {}
    try:
        list(islice(reader, header_row))
        while rows := list(islice(reader, _CELLS_PER_CHUNK // width)):
            if set(map(len, rows)) != {width}:
                rows = [_fitted(row, width, n, short, long) for n, row in enumerate(rows, first)]
            columns = zip(keys, zip(*rows, strict=True), strict=True)
            chunk = pl.DataFrame([pl.Series(key, cells, pl.String) for key, cells in columns])
            chunks.append(chunk.select(pl.all().str.strip_chars()))
            first += len(rows)
    except csv.Error as error:
        cause = "a cell is over 128 KB, or " if "limit" in str(error) else ""
        raise BadInputError(
            f"{source}, line {reader.line_num}: {cause}a quotation mark on or before "
            "this line is not closed properly"
        ) from None

    numbered = pl.concat(chunks).with_row_index("row", header_row + 1)
    is_blank = pl.all_horizontal(pl.col(keys) == "")
    # Files that were joined end to end repeat their header.
    is_header = pl.all_horizontal(
        pl.col(key) == name for key, name in zip(keys, header, strict=True)
    )
    numbered = numbered.filter(~(is_blank | is_header) | pl.col("row").is_in(list(long)))
    if len(numbered) > 1 and _is_total(numbered.row(-1)[1:]):
        short.pop(numbered["row"][-1], None)
        numbered = numbered.head(-1)
    if numbered.is_empty():
        raise _NoTableError(f"{source} has a header and no rows")
    cells = _named(source, numbered, header)
    return Table(source, cells, separator, width, numbered["row"], short, long)


def _is_total(row: tuple[str, ...]) -> bool:
    """A last row that a spreadsheet's user added: a label and sums."""
    label, *others = [cell for cell in row if cell] or [""]
    return folded(label) in _TOTALS and all(map(_SUM.fullmatch, others))


def _reader(text: str, separator: str, *, strict: bool) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(source: str, top: str, id_columns: Collection[str]) -> tuple[str, int, list[str]]:
    wanted = set(map(folded, id_columns))
    best: tuple[int, str, list[list[str]]] | None = None
    for separator in _SEPARATORS:
        try:
            rows = list(islice(_reader(top, separator, strict=False), _HEADER_WITHIN))
        except csv.Error:
            continue
        for number, row in enumerate(rows, 1):
            if wanted.intersection(map(folded, row)) and (not best or _filled(row) > best[0]):
                best = _filled(row), separator, rows[:number]
    if best is None:
        first_name = next(iter(id_columns))
        problem = f"has no column {first_name}" if top.strip() else "is empty"
        raise _NoTableError(f"{source} {problem}")

    width, separator, (*above, header) = best
    for number, row in enumerate(above, 1):
        # A sheet that was sorted with its header has data up here, which must not be dropped.
        if _filled(row) > max(2, width / 2):
            raise BadInputError(f"{source}, row {number}: this looks like data above the header")
    return separator, len(above) + 1, [cell.strip() for cell in header]


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _fitted(
    row: list[str], width: int, number: int, short: dict[int, int], long: dict[int, int]
) -> list[str]:
    if _filled(row[width:]):
        long[number] = len(row)
    elif len(row) < width and _filled(row):
        short[number] = len(row)
    return (row + [""] * width)[:width]


def _named(source: str, numbered: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    columns: dict[str, pl.Series] = {}
    for number, name in enumerate(header):
        cells = numbered[str(number)]
        if not name and (cells == "").all():
            continue
        name = unicodedata.normalize("NFC", name) or f"column_{number + 1}"
        if not is_column_name(name):
            raise BadInputError(f"{source}: a column cannot be called {name}")
        if name in columns:
            raise BadInputError(f"{source} has two columns called {name}")
        columns[name] = cells
    return pl.DataFrame(columns)
