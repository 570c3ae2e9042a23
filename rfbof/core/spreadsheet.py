"""CSV that a spreadsheet shows as text and never runs."""

import csv
import re
from collections.abc import Iterable
from typing import TextIO

# Text that already starts with quotes gets one more, so that taking one off always restores it.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def protect(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def restore(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(protect, row) for row in rows)
