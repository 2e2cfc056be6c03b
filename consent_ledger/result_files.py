"""Writes a delivered result as files that a researcher can open."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from ledger_core.encoding import to_json
from ledger_core.files import write_whole

# A spreadsheet would run such a cell as a formula. A negative number is safe.
_FORMULA = re.compile(r"(?![+-][0-9.]+$)[=+\-@\t\r]")


def write_result(delivered: dict[str, Any], folder: Path) -> list[Path]:
    contents = {"result.json": to_json(delivered)}
    for number, step in enumerate(delivered["result"]["steps"], 1):
        for name, rows in step["tables"].items():
            contents[f"{number}-{step['step']}-{name}.csv"] = _csv(rows)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_whole(folder / name, content)
    return [folder / name for name in contents]


def _csv(rows: list[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([rows[0], *(map(_inert, row.values()) for row in rows)])
    return text.getvalue().encode()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
