"""A CSV of image paths and labels, as people and spreadsheets write it."""

import csv
import io
import re
from pathlib import Path

from rfbof.core.errors import RfbofError
from rfbof.core.files import read_text
from rfbof.core.spreadsheet import restore
from rfbof.data.folders import is_image_name

HEADINGS = {
    "image": re.compile(r"(image|img|picture|photo|file)s?(path|name|file)?|paths?"),
    "label": re.compile(r"(label|class|category|target)(s|es|name)?"),
    "role": re.compile(r"role|split|set|subset"),
}
ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
}
Row = tuple[int, list[str]]


def _rows(path: Path, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [restore(cell.strip()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise RfbofError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _named_columns(cells: list[str]) -> dict[str, list[int]]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    return {key: [i for i, name in enumerate(names) if pattern.fullmatch(name)] for key, pattern in HEADINGS.items()}


def _layout(path: Path, rows: list[Row]) -> tuple[dict[str, int], list[Row], int] | None:
    """The columns, the data rows and the table's width, or None if these rows are not a table of images."""
    for number, (line, cells) in enumerate(rows):
        named = _named_columns(cells)
        if named["image"] and named["label"]:
            for key in ("image", "label"):
                if len(named[key]) > 1:
                    rivals = " and ".join(f"'{cells[i]}'" for i in named[key])
                    raise RfbofError(f"{path}, line {line}: {rivals} could each be the {key} column. Rename one.")
            data = [row for row in rows[number + 1 :] if row[1] != cells]
            return {key: found[-1] for key, found in named.items() if found}, data, len(cells)
        filled = [i for i, cell in enumerate(cells) if cell]
        if images := [i for i in filled if is_image_name(cells[i])]:
            if len(images) != 1 or len(filled) != 2:
                return None
            return {"image": images[0], "label": sum(filled) - images[0]}, rows[number:], filled[-1] + 1
    return None


def read_label_csv(path: Path) -> list[tuple[str, str, str]]:
    """Return (image, label, role) for each row. The role is empty where the file gives none."""
    text = read_text(path)
    layout = next(filter(None, (_layout(path, _rows(path, text, delimiter)) for delimiter in ",;\t|")), None)
    if not layout or not layout[1]:
        raise RfbofError(
            f"{path} lists no images. It needs the columns 'image' and 'label', and a row for each picture."
        )
    columns, rows, width = layout
    examples: list[tuple[str, str, str]] = []
    for line, cells in rows:
        if cells[0].startswith("#") and not any(map(is_image_name, cells)):
            continue
        if any(cells[width:]):
            raise RfbofError(
                f"{path}, line {line}: there are more cells than columns. Quote any name that holds a comma."
            )
        row = {key: cells[i] if i < len(cells) else "" for key, i in columns.items()}
        for key in ("image", "label"):
            if not row[key] or "\n" in row[key]:
                problem = "runs over several lines" if row[key] else "is empty"
                raise RfbofError(f"{path}, line {line}: the {key} {problem}. Correct or remove the row.")
        image = row["image"]
        if "\\" in image and not (path.parent / image).exists():
            image = image.replace("\\", "/")
        role = ROLES.get(row.get("role", "").lower(), "")
        if examples and bool(role) != bool(examples[0][2]):
            raise RfbofError(f"{path}, line {line}: only some rows say 'train' or 'test'. Give every row one, or none.")
        examples.append((Path(image).as_posix(), " ".join(row["label"].split()), role))
    spellings: dict[str, str] = {}
    for _, label, _ in examples:
        if (first := spellings.setdefault(label.casefold(), label)) != label and len(label) > 1:
            raise RfbofError(
                f"{path}: the labels '{first}' and '{label}' differ only in case. Spell them alike, or rename one."
            )
    return examples
