"""Commands for models."""

import json
import sys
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
from rfbof.core.errors import RfbofError
from rfbof.core.spreadsheet import write_rows


@click.command(cls=Command)
@click.argument("dataset")
@click.option("-o", "--out", type=PATH, required=True, metavar="MODEL", help="The model file to write.")
@recipe_options
@layout_options
@skip_option
@click.option("--estimate/--no-estimate", default=True, help="Cross-validate to estimate the error. On by default.")
def train(dataset: str, out: Path, **options: Any) -> None:
    """Train a classifier, and estimate its error on new images.

    DATASET is a folder with a subfolder for each class, a CSV of image paths and labels, or a dataset's name.

    \b
    Example:
      rfbof train flowers/ -o flowers.rfbof
    """
    from rfbof.api import classifiers
    from rfbof.core.storage import check_destination
    from rfbof.methods.model import Model

    check_destination(out, Model)
    model = classifiers.train(dataset, **options)
    model.save(out)
    click.echo(f"Trained on {len(model.training_digests)} images of {len(model.classes)} classes, and saved {out}.")
    if found := model.estimate:
        click.echo(
            f"Estimated error on new images: {found.error:.1%} (accuracy {1 - found.error:.1%}, balanced accuracy "
            f"{1 - found.balanced_error:.1%}), from {found.n_images} held-out images with everything refitted."
        )
    elif options["estimate"]:
        note("There is no estimate of the error, which needs a class with at least 2 images.")


@click.command(cls=Command)
@click.argument("model", type=PATH)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--top", type=click.IntRange(1), default=1, metavar="N", help="Give the N likeliest classes, a row each.")
@click.option("--json", "as_json", is_flag=True, help="Write a JSON array instead of CSV.")
@jobs_option
def predict(model: Path, paths: tuple[str, ...], top: int, as_json: bool, jobs: int | None) -> None:
    """Classify pictures, or folders of them, as CSV on stdout.

    A PATH of - reads paths from stdin.

    \b
    Example:
      rfbof predict flowers.rfbof holiday/ --top 3
    """
    from rfbof.core.threads import use_jobs
    from rfbof.methods.model import load

    loaded = load(model)
    images = picture_paths(paths)
    failures = Failures()
    columns = ("image", "predicted", "confidence")
    separator = ""
    sys.stdout.write("[" if as_json else ",".join(columns) + "\n")
    with use_jobs(jobs):
        for image, probabilities in failures.skipping(loaded.stream(images)):
            best = (-probabilities).argsort(kind="stable")[:top]
            rows = [(image, loaded.classes[label], round(float(probabilities[label]), 4)) for label in best]
            if as_json:
                for row in rows:
                    sys.stdout.write(f"{separator}\n{json.dumps(dict(zip(columns, row, strict=True)))}")
                    separator = ","
            else:
                write_rows(sys.stdout, rows)
            sys.stdout.flush()
    sys.stdout.write("\n]\n" if as_json else "")
    failures.finish()


@click.command(cls=Command)
@click.argument("model", type=PATH)
@click.argument("dataset")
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
    from rfbof.report.markup import as_text
    from rfbof.report.tables import evaluation_table

    scored = classifiers.evaluate(load(model), dataset, **options)
    failures = Failures()
    title = (
        f"Error {scored.error:.1%} (accuracy {1 - scored.error:.1%}, balanced accuracy {scored.balanced_accuracy:.1%}) "
        f"on {len(scored.labels)} images"
    )
    click.echo(as_text(evaluation_table(title, scored.labels.tolist(), scored.predicted.tolist())), nl=False)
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
    click.echo(f"{found.label}: probability {found.probability:.3f}. {out} shows {found.source}; yellow is strongest.")


COMMANDS = (train, predict, evaluate, explain)
