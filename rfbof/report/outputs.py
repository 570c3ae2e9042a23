"""The files that --csv and --html name. People correct labels in a list of answers, and that work is never replaced."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rfbof.core.errors import RfbofError
from rfbof.core.files import check_output, write_text
from rfbof.core.spreadsheet import restore
from rfbof.data.datasets import Dataset
from rfbof.report.review import COLUMNS, Review


@dataclass(frozen=True)
class Outputs:
    table: Path | None
    page: Path | None

    @classmethod
    def checked(cls, table: str | os.PathLike[str] | None, page: str | os.PathLike[str] | None) -> Self:
        """Refuse, before the long work, a place that cannot be written."""
        outputs = cls(Path(table) if table else None, Path(page) if page else None)
        if outputs.page:
            check_output(outputs.page, "--html", (".html", ".htm"))
        if outputs.table:
            check_output(outputs.table, "--csv", (".csv",))
            if outputs.page and outputs.table.resolve() == outputs.page.resolve():
                raise RfbofError("--csv and --html name the same file.")
        return outputs

    def check_nothing_is_lost(self, source: str | os.PathLike[str], dataset: Dataset) -> None:
        if self.table and self.table.exists() and (reason := _why_kept(self.table, Path(source), dataset)):
            raise RfbofError(f"--csv would replace {self.table}, which {reason}. Choose another name.")

    @property
    def are_wanted(self) -> bool:
        return bool(self.table or self.page)

    def write(self, review: Review) -> None:
        if self.table:
            write_text(self.table, review.csv())
        if self.page:
            write_text(self.page, review.page())


def _why_kept(table: Path, source: Path, dataset: Dataset) -> str:
    if source.exists() and table.samefile(source):
        return "is the dataset's label file"
    labels = {path: example.label for path, example in zip(dataset.paths(), dataset.examples, strict=True)}
    with table.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        rows = csv.reader(file)
        if (header := next(rows, None)) and tuple(header[:-1]) != COLUMNS:
            return "is not a list of answers as rfbof wrote it"
        for image, label in (map(restore, row[:2]) for row in rows if len(row) > 1):
            if labels.get(image, label) != label:
                return f"labels {image} otherwise than the dataset does"
    return ""
