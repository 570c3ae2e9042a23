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
    **{"±": r"$\pm$", "−": "$-$", "–": "--", "…": r"\ldots{}", '"': "''"},
}
# What pdfLaTeX can set with no package: these letters, and ASCII ones under a grave, acute, caron or the like.
_LATEX_LETTERS = "ßøØæÆœŒłŁ"
_LATEX_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
# The file compiles by itself, and can also be \input. Inside a document LaTeX makes these two commands equal.
_LATEX_START = r"""\expandafter\ifx\csname @onlypreamble\expandafter\endcsname\csname @notprerr\endcsname
  \def\rfbofend{}
\else
  \documentclass{article}\usepackage[landscape,margin=1cm]{geometry}\def\rfbofend{\end{document}}\begin{document}
\fi
"""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    best: Sequence[tuple[int, int]] = ()  # The row and column of each cell that LaTeX marks.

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


def _latex_character(character: str) -> str:
    letter, *accents = list(unicodedata.normalize("NFD", character))
    has_known_accent = letter.isascii() and len(accents) == 1 and accents[0] in _LATEX_ACCENTS and character <= "ž"
    if character.isascii() or character in _LATEX or character in _LATEX_LETTERS or has_known_accent:
        return _LATEX.get(character, character)
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _escape_latex(text: str) -> str:
    return "".join(map(_latex_character, unicodedata.normalize("NFC", printable(text))))


def _tabular(table: Table) -> str:
    header, *rows = _aligned(table, _escape_latex)
    for row, column in table.best:
        rows[row][column] = f"\\textbf{{{rows[row][column].strip()}}}"
    first, *others = (f"{' & '.join(cells)} \\\\" for cells in (header, *rows))
    columns = "".join("r" if right else "l" for right in table.numeric)
    lines = [f"% {printable(table.title)}", f"\\begin{{tabular}}{{{columns}}}", r"\hline", first, r"\hline", *others]
    return "\n".join([*lines, r"\hline", r"\end{tabular}"]) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    return _LATEX_START + "\n\\bigskip\n".join(map(_tabular, tables)) + "\\rfbofend\n"
