"""Which column of a label file holds what. Each kind of column has a short list of rules, tried in order.

The first rule that any column meets decides. If several meet it the file is ambiguous, and the user is asked.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rfbof.core.errors import RfbofError, abridged, suggest
from rfbof.core.schema import Settings
from rfbof.data import names
from rfbof.data.folders import is_image_name
from rfbof.data.matching import PictureFinder
from rfbof.data.table_files import NoLabels

# Headings are matched in lower case, without spaces or punctuation.
IMAGE = r"(image|img|picture|photo|file)s?(path|name|file|filename)?|paths?"
IDENTIFIER = r"(image|img|picture|photo|file)?(id|code|name|number)(code)?"
LABEL = r"(label|class|category|target)(s|es|name)?|choice"
LABEL_NUMBER = r"(label|class|category|target)(id|idx|index|no|number)"
ROLE = r"role|split|set|subset|partition|usage|phase"
FLAG = r"is(train|training|val|valid|validation|dev|test)(set|image)?"
GROUP = r"group(id|name)?"
NEVER_LABEL = (
    r"(unnamed\d*|index|idx|row|no|n|k?fold|width|height|size|date|time|timestamp|url|notes?|comments?|remarks?"
    r"|caption|text|description|prompt|patient|subject|annotator|leadtime|createdat|updatedat|weight|[xy](min|max))"
)
BOOLEANS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "t", "y"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "f", "n"), False),
}
TRIAL_ROWS = 50


class ColumnChoice(Settings):
    """Columns that the user named, by heading or by number from 1."""

    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None


@dataclass(frozen=True, eq=False)
class Column:
    number: int
    heading: str
    cells: Sequence[str]

    @property
    def title(self) -> str:
        return f"'{self.heading}'" if self.heading else f"column {self.number}"

    @cached_property
    def key(self) -> str:
        return re.sub(r"[\W_]", "", self.heading.lower())

    @cached_property
    def values(self) -> set[str]:
        return set(self.cells) - {""}

    def is_headed(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.key))

    def mostly(self, test: Callable[[str], bool]) -> bool:
        trial = self.cells[:: max(1, len(self.cells) // TRIAL_ROWS)]
        return 2 * sum(map(test, trial)) >= len(trial)

    @property
    def is_boolean(self) -> bool:
        return bool(self.values) and all(value.lower() in BOOLEANS for value in self.values)

    @property
    def is_zeros_and_ones(self) -> bool:
        """Nearly: a stray cell is then reported by its line."""
        strays = [cell for cell in self.cells if cell and cell.lower() not in ("0", "1", "0.0", "1.0", "true", "false")]
        return (
            bool(self.values)
            and len(strays) <= len(self.cells) // 8
            and len(set(strays)) <= 2
            and not self.is_headed(FLAG)
        )

    @property
    def is_numeric(self) -> bool:
        return all(re.fullmatch(r"-?[\d.]+", value) for value in self.values)

    @property
    def holds_roles(self) -> bool:
        roles = {names.role_of(value) for value in self.values}
        return "" not in roles and bool(roles & {names.TRAIN, names.TEST})

    @property
    def could_be_label(self) -> bool:
        is_identifier = names.words(self.heading)[-1:] == ["id"]
        is_counter = self.is_numeric and len(self.values) == len(self.cells) > 2 and not self.heading
        return bool(self.values) and not (is_identifier or is_counter or self.is_headed(NEVER_LABEL))


Rule = Callable[[Column], bool]

ROLE_RULES: tuple[Rule, ...] = (
    lambda column: column.is_headed(ROLE) and any(map(names.mentioned_role, column.values)),
    lambda column: column.is_headed(FLAG) and column.is_boolean,
    lambda column: column.holds_roles,
)
LABEL_RULES: tuple[Rule, ...] = (
    lambda column: column.is_headed(LABEL),
    lambda column: column.is_headed(LABEL_NUMBER),
)
GROUP_RULES: tuple[Rule, ...] = (lambda column: column.is_headed(GROUP),)


def _image_rules(finder: PictureFinder) -> tuple[Rule, ...]:
    return (
        lambda column: column.mostly(is_image_name) and column.is_headed(IMAGE),
        lambda column: column.mostly(is_image_name),
        lambda column: column.is_headed(IMAGE),
        lambda column: column.is_headed(IDENTIFIER) and column.mostly(finder.knows),
        lambda column: not column.is_headed(LABEL) and len(column.values) > 1 and column.mostly(finder.knows),
        lambda column: column.is_headed(IDENTIFIER),
    )


class Columns(NamedTuple):
    image: Column
    label: list[Column]  # Several, if they are one-hot.
    role: Column | None
    group: Column | None


def _say_the_same(first: Column, second: Column) -> bool:
    pairs = set(zip(first.cells, second.cells, strict=True))
    return len(pairs) == len(set(first.cells)) == len(set(second.cells))


def _fullest(rivals: list[Column]) -> list[Column]:
    """Of two columns that say the same, a class's name is fuller than its number, and a path than a file's name."""
    if len(rivals) == 2 and _say_the_same(*rivals):
        for full, short in (rivals, rivals[::-1]):
            is_longer_path = all(a != b and a.endswith(b) for a, b in zip(full.cells, short.cells, strict=True))
            if is_longer_path or (short.is_numeric and not full.is_numeric):
                return [full]
    return rivals


class _Chooser:
    """Hands out a file's columns, each at most once."""

    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        self.path = path
        self.columns = columns
        self.left = list(columns)

    def ask(self, kind: str) -> str:
        headings = abridged(column.title for column in self.columns if column.heading or column.values)
        return f"Its columns are {headings}. Name one with --{kind}-column (dataset.{kind}_column in a config)."

    def named(self, name: str | None) -> Column | None:
        if name is None:
            return None
        wanted = names.as_text(name).casefold()
        by_heading = [column for column in self.left if names.as_text(column.heading).casefold() == wanted]
        found = by_heading or [column for column in self.left if str(column.number) == name]
        if not found:
            headings = [column.heading or str(column.number) for column in self.left]
            raise RfbofError(f"{self.path} has no column '{name}'. {suggest(name, headings)}")
        self.left.remove(found[0])
        return found[0]

    def by_rules(self, kind: str, rules: Sequence[Rule]) -> Column | None:
        for rule in rules:
            found = _fullest([column for column in self.left if rule(column)])
            if len(found) > 1:
                rivals = abridged(column.title for column in found)
                remedy = "Remove all but one." if kind == "role" else self.ask(kind)
                raise RfbofError(f"{self.path}: {rivals} could each be the {kind} column. {remedy}")
            if found:
                self.left.remove(found[0])
                return found[0]
        return None

    def unheaded_label(self, group: Column | None) -> list[Column]:
        """With no heading to go by: one-hot columns, or the only column that could hold classes."""
        possible = [column for column in self.left if column.could_be_label]
        flags = [column for column in self.left if column.heading and column.is_zeros_and_ones]
        if len(flags) > 1 and set(possible) <= set(flags):
            return flags
        only = self.by_rules("label", [lambda column: column.could_be_label]) or group
        is_free_text = only and only.heading and len(only.values) == len(only.cells) > 3
        if not only or is_free_text:
            raise NoLabels(f"{self.path} has no label column. {self.ask('label')}")
        return [only]


def choose_columns(path: Path, columns: Sequence[Column], choice: ColumnChoice, finder: PictureFinder) -> Columns:
    chooser = _Chooser(path, columns)
    image = chooser.named(choice.image_column)
    label = chooser.named(choice.label_column)
    group = chooser.named(choice.group_column)
    image = image or chooser.by_rules("image", _image_rules(finder))
    if not image:
        raise NoLabels(f"{path} lists no images. It needs the columns 'image' and 'label'. {chooser.ask('image')}")
    role = chooser.by_rules("role", ROLE_RULES)
    label = label or chooser.by_rules("label", LABEL_RULES)
    found_group = None if group else chooser.by_rules("group", GROUP_RULES)
    labels = [label] if label else chooser.unheaded_label(found_group)
    return Columns(image, labels, role, group or (None if found_group in labels else found_group))
