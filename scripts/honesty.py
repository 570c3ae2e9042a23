"""Does `train` tell the truth? Each section prints one table of docs/honesty.md. Name sections to run only those.

It reads kth-tips, neu and flowers17 as class folders in RFBOF_DATA, beside the two public datasets.
"""

import csv
import os
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

import rfbof
from rfbof.report.markup import Table, as_markdown
from scripts.datasets import SETS, Pictures, classes_of, draw, fashion_mnist, solar_cells
from scripts.edits import EDITS

UNGROUPED = ["dataset.look_alikes=false"]


@contextmanager
def label_file(pictures: Pictures) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.csv")
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("image", "label"), *pictures])
        yield path


def train(pictures: Pictures, **options: object) -> rfbof.Model:
    with label_file(pictures) as path:
        return rfbof.train(path, **options)


def answer(model: rfbof.Model, pictures: Pictures) -> tuple[np.ndarray, np.ndarray]:
    """Whether each picture is predicted rightly, and with what confidence."""
    probabilities = model.predict_proba([path for path, _ in pictures])
    return model.classes_[probabilities.argmax(axis=1)] == [label for _, label in pictures], probabilities.max(axis=1)


def calibration_error(is_right: np.ndarray, confidence: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, in ten bins of equal width."""
    bins = np.minimum((10 * confidence).astype(int), 9)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(as_markdown(Table(title, header, list(rows))), flush=True)


def with_copies(pictures: Pictures, folder: Path, seed: int) -> Pictures:
    rng = np.random.default_rng(seed)
    copies = []
    for number, (path, label) in enumerate(pictures):
        for edit in rng.choice(EDITS, 3, replace=False):
            copy = folder / f"{number}-{edit.__name__}.jpg"
            edit(Image.open(path).convert("RGB"), rng).save(copy, quality=92)
            copies.append((str(copy), label))
    return pictures + copies


def estimates(pictures: Pictures, test: Pictures) -> list[float]:
    """The accuracy as estimated without groups and with them, and on the test pictures."""
    model = train(pictures)
    ungrouped = train(pictures, overrides=UNGROUPED)
    return [1 - ungrouped.estimate.error, 1 - model.estimate.error, answer(model, test)[0].mean()]


def copies() -> None:
    def row(name: str, size: int, draws: int) -> list[str]:
        found = []
        for seed in range(draws):
            few, test = draw(name, size, 30, seed)
            with tempfile.TemporaryDirectory() as folder:
                found.append(estimates(with_copies(few, Path(folder), seed), test))
        return [name, str(size), *(f"{share:.1%}" for share in np.mean(found, axis=0))]

    rows = (row(name, size, draws) for size, draws in ((20, 1), (8, 3)) for name in SETS)
    show("Accuracy with three copies of each", ["Set", "Originals a class", "Ungrouped", "Grouped", "New"], rows)


def clean() -> None:
    def row(name: str) -> list[str]:
        found = [estimates(*draw(name, 20, 30, seed)) for seed in range(3)]
        return [name, *(f"{share:.1%}" for share in np.mean(found, axis=0))]

    show("Accuracy with no copies added", ["Set", "Ungrouped", "Grouped", "New"], map(row, SETS))


def coverage() -> None:
    sizes, draws = (3, 5, 10, 20, 50), (8, 8, 6, 4, 2)

    def covered(name: str, size: int, seed: int) -> bool | None:
        pictures, test = draw(name, size, 40, seed)
        model = train(pictures, preset="fast")
        if not model.estimate:
            return None
        low, high = model.estimate.interval
        return low <= 1 - answer(model, test)[0].mean() <= high

    def cell(name: str, size: int, count: int) -> str:
        if min(map(len, classes_of(name).values())) < size + 10:
            return ""
        found = [covered(name, size, 100 * size + seed) for seed in range(count)]
        return f"{found.count(True)} of {count - found.count(None)}"

    rows = ([name, *(cell(name, *pair) for pair in zip(sizes, draws, strict=True))] for name in SETS)
    show("Draws in which the interval held the error on new pictures", ["Set", *map(str, sizes)], rows)


def calibration() -> None:
    recipes = [{"preset": "fast"}, {"preset": "default"}, {"preset": "best"}, {"method": "tn"}]

    def cell(name: str, recipe: dict[str, str]) -> str:
        # Two draws are pooled, since a few hundred answers would show a gap of 0.03 by chance alone.
        draws = (draw(name, 15, 50, seed) for seed in (10, 11))
        answers = [answer(train(pictures, estimate=False, **recipe), test) for pictures, test in draws]
        return f"{calibration_error(*np.hstack(answers)):.3f}"

    rows = ([name, *(cell(name, recipe) for recipe in recipes)] for name in SETS)
    show("Calibration error", ["Set", "fast", "default", "best", "tn"], rows)


def fashion() -> None:
    with tempfile.TemporaryDirectory() as folder:
        model = train(fashion_mnist(Path(folder), "train", 30_000), estimate=False)
        is_right, confidence = answer(model, fashion_mnist(Path(folder), "t10k", 10_000))
    figures = [
        f"{figure:.3f}" for figure in (is_right.mean(), confidence.mean(), calibration_error(is_right, confidence))
    ]
    show("30,000 Fashion-MNIST pictures", ["Accuracy", "Confidence", "Calibration error"], [figures])


def foreign(preset: str = "default") -> None:
    classes = list(classes_of("corel"))

    def row(seed: int) -> list[str]:
        known = np.random.default_rng(seed).permutation(classes)[:6].tolist() if seed > 20 else classes[:6]
        pictures, test = draw("corel", 50, 50, seed)
        model = train([one for one in pictures if one[1] in known], preset=preset, estimate=False)
        confidence = answer(model, test)[1]
        is_known = np.isin([label for _, label in test], known)
        unknown = ", ".join(name for name in classes if name not in known)
        return [unknown, f"{roc_auc_score(is_known, confidence):.3f}", f"{np.mean(confidence[~is_known] >= 0.9):.1%}"]

    show("Six Corel classes known", ["Foreign classes", "ROC area", "Foreign at 0.9 or more"], map(row, range(20, 26)))


def foreign_pretrained() -> None:
    foreign("pretrained")


def rare() -> None:
    def row(name: str) -> list[str]:
        size = 50 if min(map(len, classes_of(name).values())) >= 70 else 30
        recalls = []
        for seed, label in enumerate(list(classes_of(name))[:4]):
            pictures, test = draw(name, size, 40, 30 + seed)
            few = [one for number, one in enumerate(pictures) if number % size < size // 10]
            one_cut = [one for one in pictures if one[1] != label or one in few]
            own = [one for one in test if one[1] == label]
            models = train(few, estimate=False), train(one_cut, estimate=False, overrides=["classifier.balanced=false"])
            recalls.append([answer(model, own)[0].mean() for model in (*models, train(one_cut, estimate=False))])
        return [name, *(f"{recall:.0%}" for recall in np.mean(recalls, axis=0))]

    show("Recall of a class cut to a tenth", ["Set", "All cut", "It alone: unbalanced", "balanced"], map(row, SETS))


def elpv() -> None:
    cells = solar_cells()
    rows = []
    for balanced in ("false", "true"):
        with label_file(cells[1::2]) as test:
            scored = rfbof.evaluate(
                train(cells[::2], estimate=False, overrides=[f"classifier.balanced={balanced}"]), test
            )
        rows.append([balanced, f"{1 - scored.error:.1%}", f"{scored.balanced_accuracy:.1%}"])
    show("Solar cells", ["balanced", "Accuracy", "Balanced accuracy"], rows)


def wrong_labels() -> None:
    def found(name: str, seed: int) -> str:
        rng = np.random.default_rng(seed)
        classes = list(classes_of(name))[:6]
        pictures = [one for one in draw(name, 30, 0, seed)[0] if one[1] in classes]
        planted = set()
        for row in rng.choice(180, 12, replace=False):
            path, label = pictures[row]
            pictures[row] = path, rng.choice([other for other in classes if other != label])
            planted.add(path)
        with tempfile.TemporaryDirectory() as folder:
            train(pictures, csv=Path(folder, "answers.csv"))
            listed = list(csv.DictReader(Path(folder, "answers.csv").read_text().splitlines()))
        return str(sum(row["image"] in planted for row in listed[:18]))

    rows = ([name, ", ".join(found(name, seed) for seed in range(40, 43))] for name in SETS)
    show("Of 12 wrong labels among 180 pictures, those in the first 18 listed", ["Set", "Three draws"], rows)


SECTIONS = (copies, clean, coverage, calibration, fashion, foreign, foreign_pretrained, rare, elpv, wrong_labels)

if __name__ == "__main__":
    warnings.simplefilter("ignore", rfbof.RfbofWarning)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RFBOF_CACHE"] = scratch
        for section in SECTIONS:
            if section.__name__ in (sys.argv[1:] or [section.__name__]):
                section()
