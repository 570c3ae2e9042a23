"""Commands for models."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from rfbof.cli.common import (
    PATH,
    Command,
    Failures,
    jobs_option,
    layout_options,
    note,
    picture_paths,
    recipe_options,
    skip_option,
)
from rfbof.core.errors import RfbofError, counted
from rfbof.core.spreadsheet import write_rows

PREDICTION_COLUMNS = ("image", "predicted", "confidence")
Row = tuple[str, str | None, float]

csv_option = click.option("--csv", type=PATH, metavar="FILE", help="Write every answer, the surest mistakes first.")
html_option = click.option("--html", type=PATH, metavar="FILE", help="Write a page of the mistakes and look-alikes.")


@click.command(cls=Command)
@click.argument("dataset")
@click.option("-o", "--out", type=PATH, required=True, metavar="MODEL", help="The model file to write.")
@recipe_options
@layout_options
@skip_option
@click.option("--estimate/--no-estimate", default=True, help="Cross-validate to estimate the error. On by default.")
@csv_option
@html_option
def train(dataset: str, out: Path, **options: Any) -> None:
    """Train a classifier, and estimate its error on new images.

    DATASET is a folder with a subfolder for each class, a CSV of image paths and labels, or a dataset's name.
    Copies and repeat shots are held out together. --csv and --html give a held-out answer for every picture.

    \b
    Example:
      rfbof train flowers/ -o flowers.rfbof
    """
    from rfbof.api import classifiers
    from rfbof.api.info import describe_estimate
    from rfbof.core.storage import check_destination

    check_destination(out, "model")
    if any(path and path.resolve() == out.resolve() for path in (options["csv"], options["html"])):
        raise RfbofError(f"{out} cannot be both the model and its answers. Choose another name for one.")
    model = classifiers.train(dataset, **options)
    model.save(out)
    click.echo(f"Trained on {len(model.training_digests)} images of {len(model.classes)} classes, and saved {out}.")
    click.echo(describe_estimate(model), nl=False)


def _write_csv(pictures: Iterable[list[Row]]) -> None:
    write_rows(sys.stdout, [PREDICTION_COLUMNS])
    for rows in pictures:
        write_rows(sys.stdout, rows)
        sys.stdout.flush()


def _write_json(pictures: Iterable[list[Row]]) -> None:
    separator = ""
    sys.stdout.write("[")
    for rows in pictures:
        for row in rows:
            sys.stdout.write(f"{separator}\n{json.dumps(dict(zip(PREDICTION_COLUMNS, row, strict=True)))}")
            separator = ","
        sys.stdout.flush()
    sys.stdout.write("\n]\n")


def _outside(images: list[str], target: Path) -> list[str]:
    """Without the copies that an earlier run left in the target, unless those are all that was named."""
    folder = target.resolve()
    return [image for image in images if Path(image).parent.resolve().parent != folder] or images


def _copying(pictures: Iterable[list[Row]], target: Path, n_classes: int) -> Iterator[list[Row]]:
    from rfbof.api.sorting import copy_into

    copied = unsure = 0
    for rows in pictures:
        image, label, confidence = rows[0]
        if label is None or confidence <= round(1 / n_classes, 4):  # A blank picture's classes all tie.
            unsure += 1
        else:
            copy_into(Path(image), label, target)
            copied += 1
        yield rows
    left = f" Left out as blank or unsure: {unsure:,}." if unsure else ""
    note(f"{counted(copied, 'image')} sorted into {target}.{left}")


@click.command(cls=Command)
@click.argument("model", type=PATH)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--top", type=click.IntRange(1), default=1, metavar="N", help="Give the N likeliest classes, a row each.")
@click.option("--json", "as_json", is_flag=True, help="Write a JSON array instead of CSV.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0, metavar="P", help="Leave the class empty below this."
)
@click.option("--copy-to", type=PATH, metavar="DIR", help="Also copy each picture into a folder for its class.")
@jobs_option
def predict(
    model: Path,
    paths: tuple[str, ...],
    top: int,
    as_json: bool,
    min_confidence: float,
    copy_to: Path | None,
    jobs: int | None,
) -> None:
    """Classify pictures, or folders of them, as CSV on stdout.

    A PATH of - reads paths from stdin.

    \b
    Example:
      rfbof predict flowers.rfbof holiday/ --top 3
    """
    from rfbof.core.files import check_writable
    from rfbof.core.threads import use_jobs
    from rfbof.methods.model import Prediction, load

    loaded = load(model)
    loaded.encoder.check_ready()
    images = picture_paths(paths)
    failures = Failures()
    if copy_to:
        check_writable(copy_to)
        images = _outside(images, copy_to)

    def likeliest(prediction: Prediction) -> list[Row]:
        rows = []
        for label in (-prediction.probabilities).argsort(kind="stable")[:top]:
            confidence = round(float(prediction.probabilities[label]), 4)
            name = loaded.classes[label] if confidence >= min_confidence else None
            rows.append((prediction.image, name, confidence))
        return rows

    write = _write_json if as_json else _write_csv
    with use_jobs(jobs):
        pictures: Iterable[list[Row]] = map(likeliest, failures.skipping(loaded.stream(images)))
        write(_copying(pictures, copy_to, len(loaded.classes)) if copy_to else pictures)
    failures.finish()


@click.command(cls=Command)
@click.argument("model", type=PATH)
@click.argument("dataset")
@csv_option
@html_option
@layout_options
@jobs_option
def evaluate(model: Path, dataset: str, **options: Any) -> None:
    """Score a model on labelled pictures.

    \b
    Example:
      rfbof evaluate flowers.rfbof more-flowers/
    """
    from rfbof.api import classifiers
    from rfbof.methods.model import load
    from rfbof.report.class_tables import evaluation_table
    from rfbof.report.markup import as_text
    from rfbof.report.sentences import look_alike_sentence, score_sentence

    scored = classifiers.evaluate(load(model), dataset, **options)
    table = evaluation_table(score_sentence(scored), scored.labels.tolist(), scored.predicted.tolist())
    click.echo(as_text(table), nl=False)
    if sentence := look_alike_sentence(scored):
        click.echo(f"\n{sentence}")
    failures = Failures()
    failures.add(scored.unreadable)
    failures.finish()


@click.command(cls=Command)
@click.argument("model", type=PATH)
@click.argument("image", type=PATH)
@click.option(
    "-o", "--out", type=PATH, required=True, metavar="PICTURE", help="The heat map to write, such as why.png."
)
@click.option("--class", "label", metavar="NAME", help="Show the evidence for this class, not the predicted one.")
def explain(model: Path, image: Path, out: Path, label: str | None) -> None:
    """Draw where a model's evidence lies in a picture.

    \b
    Example:
      rfbof explain flowers.rfbof rose.jpg -o why.png
    """
    from rfbof.methods import explain
    from rfbof.methods.model import load
    from rfbof.report.heat_map import save_heat_map

    if out.exists() and any(path.exists() and out.samefile(path) for path in (image, model)):
        raise RfbofError(f"The heat map would replace {out}. Choose another name for it.")
    found = explain.explain(load(model), image, label)
    save_heat_map(found, out)
    click.echo(f"{found.label}: probability {found.probability:.3f}. {out} shows {found.source}; yellow is strong.")


@click.command(cls=Command)
@click.argument("file", type=PATH)
def info(file: Path) -> None:
    """Describe a model or an index.

    \b
    Example:
      rfbof info flowers.rfbof
    """
    from rfbof.api.info import describe_file

    click.echo(describe_file(file), nl=False)


COMMANDS = (train, predict, evaluate, explain, info)
