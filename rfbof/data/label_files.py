"""A label file: a table with a row for each picture, as people, spreadsheets and labelling tools write it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rfbof.core.errors import RfbofError
from rfbof.data import names
from rfbof.data.columns import (
    BOOLEANS,
    FLAG,
    IDENTIFIER,
    IMAGE,
    LABEL,
    Column,
    ColumnChoice,
    Columns,
    choose_columns,
)
from rfbof.data.datasets import Example
from rfbof.data.folders import is_image_name
from rfbof.data.matching import Mention, PictureFinder
from rfbof.data.table_files import JSON_SUFFIXES, NoLabels, Row, read_rows

# "none" and "-" are real classes too often to be here.
MISSING = frozenset(["na", "n/a", "#n/a", "<na>", "nan", "null", "nil", "?", "#ref!", "#value!", "#name?", "#div/0!"])
UNLABELLED_COLUMN = r"unlabell?ed"  # Roboflow's, among its one-hot columns.
HEADING_SEARCH_ROWS = 50


class LabelFile(NamedTuple):
    examples: list[Example]
    description: str  # Which columns were taken for what.


def _has_heading(row: Row, pattern: str) -> bool:
    return any(Column(0, cell, ()).is_headed(pattern) for cell in row.cells)


def _heading_and_data(rows: list[Row], finder: PictureFinder) -> tuple[Row | None, list[Row]]:
    """Title rows may stand above the headings, and there may be no headings."""

    def is_wide(row: Row) -> bool:
        return sum(map(bool, row.cells)) > 1

    top = rows[:HEADING_SEARCH_ROWS]
    first_picture = next((n for n, row in enumerate(top) if is_wide(row) and any(map(is_image_name, row.cells))), None)
    above = [n for n, row in enumerate(top[:first_picture]) if is_wide(row)]
    of_images = [n for n in above if _has_heading(rows[n], f"{IMAGE}|{IDENTIFIER}")]
    of_both = [n for n in of_images if _has_heading(rows[n], LABEL)]
    if of_images:
        number = (of_both or of_images)[0]
    elif first_picture is not None:
        if not above:
            return None, rows[first_picture:]
        number = above[-1]
    elif above and any(map(finder.knows, rows[above[0]].cells)):
        return None, rows[above[0] :]
    else:
        number = above[0] if above else 0
    return rows[number], [row for row in rows[number + 1 :] if row.cells != rows[number].cells]


def _mentions_pictures(heading: Row | None, data: list[Row], finder: PictureFinder) -> bool:
    if heading and _has_heading(heading, f"{IMAGE}|{IDENTIFIER}"):
        return True
    return any(is_image_name(cell) or finder.knows(cell) for row in data[:HEADING_SEARCH_ROWS] for cell in row.cells)


def _columns(path: Path, heading: Row | None, data: list[Row]) -> list[Column]:
    if heading:
        headings = heading.cells
    else:
        widths = Counter(max(n for n, cell in enumerate(row.cells, 1) if cell) for row in data)
        headings = [""] * widths.most_common(1)[0][0]
    for row in data:
        if any(row.cells[len(headings) :]):
            raise RfbofError(
                f"{path}, line {row.line}: there are more cells than columns. Quote any name that holds a comma."
            )
    return [
        Column(number + 1, text, [row.cells[number] if number < len(row.cells) else "" for row in data])
        for number, text in enumerate(headings)
    ]


def _one_hot_labels(path: Path, columns: list[Column], lines: list[int]) -> Iterator[str]:
    for row, line in enumerate(lines):
        for column in columns:
            if column.cells[row].lower() not in (*BOOLEANS, ""):
                raise RfbofError(
                    f"{path}, line {line}: {column.title} holds '{column.cells[row]}', where others hold 0 or 1. "
                    "Correct or remove the row."
                )
        marked = [column for column in columns if BOOLEANS.get(column.cells[row].lower())]
        if len(marked) > 1:
            raise RfbofError(
                f"{path}, line {line}: the picture is both {marked[0].title} and {marked[1].title}. rfbof gives a "
                "picture one class. Correct the row, or learn one column with --label-column."
            )
        yield marked[0].heading if marked and not marked[0].is_headed(UNLABELLED_COLUMN) else ""


def _roles(path: Path, column: Column | None, lines: list[int]) -> list[str]:
    if column is None:
        return [""] * len(lines)
    if flag := re.fullmatch(FLAG, column.key):
        marked = names.ROLE_WORDS[flag[1]]
        meanings = {True: marked, False: names.TEST if marked == names.TRAIN else names.TRAIN}
        by_value = {value: meanings[BOOLEANS[value.lower()]] for value in column.values if value.lower() in BOOLEANS}
    else:
        by_value = {value: names.mentioned_role(value) for value in column.values}
    for line, cell in zip(lines, column.cells, strict=True):
        if not by_value.get(cell):
            raise RfbofError(
                f"{path}, line {line}: only some rows say 'train' or 'test' under {column.title}, and this one says "
                f"'{cell}'. Give every row one, or none."
            )
    return [by_value[cell] for cell in column.cells]


def _without_placeholders(labels: list[str], roles: list[str]) -> tuple[list[str], set[str]]:
    """Empty the labels of any part, other than training, that has none. Also return those parts."""
    by_role = defaultdict(set)
    for label, role in zip(labels, roles, strict=True):
        by_role[role].add(label.lower())
    placeholders = MISSING | {""} | ({"-1"} - by_role[names.TRAIN])
    unlabelled = {role for role, found in by_role.items() if role not in ("", names.TRAIN) and found <= placeholders}
    return ["" if role in unlabelled else label for label, role in zip(labels, roles, strict=True)], unlabelled


class CellRule(NamedTuple):
    is_doubtful: Callable[[str], object]
    problem: str


CELL_RULES = (
    CellRule(lambda cell: not cell, "is empty. Correct or remove the row"),
    CellRule(lambda cell: "\n" in cell, "runs over several lines. Look for an unclosed quote"),
    CellRule(lambda cell: re.search(r"[\x00-\x08\x0e-\x1f]", cell), "{!r} holds a control character. Remove it"),
)
LABEL_RULES = (
    *CELL_RULES,
    CellRule(
        lambda label: label.lower() in MISSING,
        "'{}' looks like a missing value. Remove such rows or, if it is a class, rename it",
    ),
    CellRule(
        lambda label: re.fullmatch(r"""\[["'\d].*,.*\]|\{".*\}""", label),
        "{} is a list or a record. rfbof gives a picture one class",
    ),
)


def _check_cells(path: Path, kind: str, cells: dict[int, str], rules: Sequence[CellRule]) -> None:
    first_lines = {cell: line for line, cell in reversed(cells.items())}
    for cell, line in sorted(first_lines.items(), key=lambda pair: pair[1]):
        for rule in rules:
            if rule.is_doubtful(cell):
                raise RfbofError(f"{path}, line {line}: the {kind} {rule.problem.format(cell[:60])}.")


# Labels with the same key are probably one class. Single letters may differ in case, and 007 is not 7.
SPELLING_RULES: dict[str, Callable[[str], str]] = {
    "differ only in case": lambda label: label.casefold() if len(label) > 1 else label,
    "are the same number": names.without_zero_decimals,
    "differ only in a full stop or the letters' width": lambda label: unicodedata.normalize("NFKC", label).rstrip("."),
}


def check_spellings(path: Path, labels: Sequence[str]) -> None:
    for problem, key in SPELLING_RULES.items():
        spellings: dict[str, str] = {}
        for label in dict.fromkeys(labels):
            if (first := spellings.setdefault(key(label), label)) != label:
                raise RfbofError(
                    f"{path}: the labels '{first}' and '{label}' {problem}. Spell them alike, or rename one."
                )


def _describe(columns: Columns) -> str:
    labels = columns.label[0].title if len(columns.label) == 1 else "one-hot columns"
    uses = [f"pictures from {columns.image.title}", f"classes from {labels}"]
    if columns.role:
        uses.append(f"parts from {columns.role.title}")
    if columns.group:
        uses.append(f"groups from {columns.group.title}")
    return ", ".join(uses)


def read_label_file(path: Path, choice: ColumnChoice, finder: PictureFinder) -> LabelFile:
    """Each picture's path is from the finder's folder. Its role and group are empty where the file gives none."""
    rows = read_rows(path)
    if rows and path.suffix.lower() not in JSON_SUFFIXES:
        heading, data = _heading_and_data(rows, finder)
    else:
        heading, data = next(iter(rows), None), rows[1:]
    data = [row for row in data if not row.cells[0].startswith("#") or any(map(is_image_name, row.cells))]
    if not data or not _mentions_pictures(heading, data, finder):
        raise NoLabels(f"{path} lists no images. It needs the columns 'image' and 'label', and a row for each picture.")
    lines = [row.line for row in data]
    columns = choose_columns(path, _columns(path, heading, data), choice, finder)
    roles = _roles(path, columns.role, lines)

    _check_cells(path, "image", dict(zip(lines, columns.image.cells, strict=True)), CELL_RULES)
    if len(columns.label) > 1:
        labels = list(_one_hot_labels(path, columns.label, lines))
    else:
        labels, unlabelled = _without_placeholders(list(columns.label[0].cells), roles)
        needed = {line: label for line, label, role in zip(lines, labels, roles, strict=True) if role not in unlabelled}
        _check_cells(path, "label", needed, LABEL_RULES)
    labels = [names.as_text(" ".join(label.split())) for label in labels]
    check_spellings(path, labels)

    file_role = names.mentioned_role(path.stem)
    mentions = [
        Mention(*row) for row in zip(lines, columns.image.cells, labels, [r or file_role for r in roles], strict=True)
    ]
    groups = columns.group.cells if columns.group else [""] * len(lines)
    examples = [
        Example(image, label, role, group="" if group.lower() in MISSING else group)
        for image, label, role, group in zip(finder.match(path, mentions), labels, roles, groups, strict=True)
    ]
    return LabelFile(list(dict.fromkeys(examples)), _describe(columns))
