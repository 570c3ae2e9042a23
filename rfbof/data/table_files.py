"""A table's cells, from a CSV as people and spreadsheets save it, a list of "path label" lines, or JSON records."""

import csv
import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from rfbof.core.errors import RfbofError
from rfbof.core.files import read_text
from rfbof.core.spreadsheet import restore
from rfbof.data.folders import is_image_name

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", *JSON_SUFFIXES)
DELIMITERS = ",;\t|"
TRIAL_LINES = 200


class NoLabels(RfbofError):
    """The file gives no picture a class. Among a folder's files, it is passed over."""


class Row(NamedTuple):
    line: int
    cells: list[str]


def _delimited(path: Path, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [Row(reader.line_num, [restore(cell.strip()) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise RfbofError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from None


def _spaced_cells(line: str) -> list[str]:
    """A picture's path may hold spaces, so the line is cut just after it or, if it comes last, after one word."""
    line = line.strip()
    for gap in re.finditer(r"\s+", line):
        if is_image_name(line[: gap.start()].rstrip('"')):
            return [line[: gap.start()].strip('"'), line[gap.end() :].strip('"')]
    return line.split(maxsplit=1) if is_image_name(line) else line.split()


def _spaced(text: str) -> list[Row]:
    return [Row(number, _spaced_cells(line)) for number, line in enumerate(text.split("\n"), 1)]


def _fit(rows: list[Row]) -> tuple[int, int]:
    """How well these rows were cut: how many name a picture beside something, and how many have the usual width."""
    wide = [row.cells for row in rows if len(row.cells) > 1]
    widths = Counter(map(len, wide))
    return sum(any(map(is_image_name, cells)) for cells in wide), max(widths.values(), default=0)


def _text_rows(path: Path, text: str) -> list[Row]:
    lines = [line for line in text.split("\n", 2 * TRIAL_LINES)[:TRIAL_LINES] if line.strip()]
    start = "\n".join(lines)
    fits = {delimiter: _fit(_delimited(path, start, delimiter)) for delimiter in DELIMITERS}
    best = max(fits, key=fits.__getitem__)
    with_pictures, of_usual_width = fits[best]
    if _fit(_spaced(start))[0] > 2 * with_pictures or 4 * of_usual_width < len(lines):
        return _spaced(text)
    return _delimited(path, text, best)


def _cell(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1:
        return _cell(value[0])
    if value is None or value == []:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _json_rows(path: Path, text: str) -> list[Row]:
    """The records' keys become the headings. In one JSON array, a record's number stands for its line."""
    is_array = text.lstrip().startswith("[")
    records = {}
    for line, piece in [(1, text)] if is_array else enumerate(text.split("\n"), 1):
        try:
            if piece.strip():
                records[line] = json.loads(piece)
        except json.JSONDecodeError as error:
            is_one_document = not is_array and not records  # Such as COCO's, or a map of the classes' names.
            kind = NoLabels if is_one_document else RfbofError
            raise kind(f"{path}, line {line + error.lineno - 1}: this is not a JSON record ({error.msg}).") from None
    if is_array:
        records = dict(enumerate(records[1], 1))
    if not all(isinstance(record, dict) for record in records.values()):
        raise NoLabels(f'{path} should hold a record for each picture: {{"file_name": "a.jpg", "label": "cat"}}.')
    headings = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = [Row(line, [_cell(record.get(key)) for key in headings]) for line, record in records.items()]
    return [Row(0, headings), *rows]


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not any(cells[1:]) and not is_image_name(cells[0])


def read_rows(path: Path) -> list[Row]:
    """Without empty rows and comments."""
    text = read_text(path)
    rows = _json_rows(path, text) if path.suffix.lower() in JSON_SUFFIXES else _text_rows(path, text)
    return [row for row in rows if any(row.cells) and not _is_comment(row.cells)]
