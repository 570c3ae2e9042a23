"""One table, written for a terminal, Markdown or LaTeX. Whatever a cell holds stays text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rfbof.core.errors import printable

_NUMBER = re.compile(r"[-+−<\d.,±%\s–]*(to [-+\d.]+)?")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"},
    **{"±": r"$\pm$", "−": "$-$", "–": "--"},
}


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    @property
    def numeric(self) -> list[bool]:
        return [i > 0 and all(_NUMBER.fullmatch(row[i]) for row in self.rows) for i in range(len(self.header))]


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _aligned(table: Table, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [[escape(cell) for cell in row] for row in (table.header, *table.rows)]
    columns = [(max(3, *map(_width, cells)), right) for *cells, right in zip(*rows, table.numeric, strict=True)]

    def pad(cell: str, width: int, right: bool) -> str:
        return " " * (width - _width(cell)) + cell if right else cell + " " * (width - _width(cell))

    return [[pad(cell, *column) for cell, column in zip(row, columns, strict=True)] for row in rows]


def as_text(table: Table) -> str:
    lines = ["  ".join(row).rstrip() for row in _aligned(table, printable)]
    return "\n".join([printable(table.title), "", lines[0], "-" * max(map(_width, lines)), *lines[1:]]) + "\n"


def escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def as_markdown(table: Table) -> str:
    header, *rows = _aligned(table, escape_markdown)
    rule = [
        "-" * (_width(cell) - 1) + (":" if right else "-") for cell, right in zip(header, table.numeric, strict=True)
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n\n".join(filter(None, [f"## {escape_markdown(table.title)}", body, escape_markdown(table.note)])) + "\n"


def as_latex(table: Table) -> str:
    header, *rows = (
        f"{' & '.join(row)} \\\\" for row in _aligned(table, lambda t: printable(t).translate(str.maketrans(_LATEX)))
    )
    columns = "".join("r" if right else "l" for right in table.numeric)
    lines = [f"% {printable(table.title)}", f"\\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}"]) + "\n"
