"""Commands for image search."""

import sys
from pathlib import Path
from typing import Any

import click

from rfbof.cli.common import PATH, Command, Failures, jobs_option, layout_options, note, picture_paths, recipe_options
from rfbof.core.errors import counted
from rfbof.core.spreadsheet import write_rows


@click.command(cls=Command)
@click.argument("dataset")
@click.option("-o", "--out", type=PATH, required=True, metavar="INDEX", help="The index file to write or update.")
@recipe_options
@layout_options
@click.option("--fresh", is_flag=True, help="Start again instead of updating, even if that drops most of the index.")
def index(dataset: str, out: Path, **options: Any) -> None:
    """Index pictures for search, or bring an index up to date.

    DATASET is a folder, with or without class subfolders, a CSV of image paths and labels, or a dataset's name.

    \b
    Example:
      rfbof index photos/ -o photos.index
    """
    from rfbof.api.indexes import build_index
    from rfbof.search.filtering import describe_verdict

    update = build_index(dataset, out, **options)
    failures = Failures()
    failures.add(update.unreadable)
    click.echo(
        f"{out} holds {counted(len(update.index), 'image')}: {update.described} new or changed, "
        f"{update.reused} unchanged, {update.removed} removed."
    )
    click.echo(describe_verdict(update.index.verdict))
    failures.finish()


@click.command(cls=Command)
@click.argument("index_file", type=PATH, metavar="INDEX")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--top", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="Matches for each query."
)
@click.option(
    "--filter",
    type=click.Choice(["auto", "none", "hard", "soft"]),
    default="auto",
    show_default=True,
    help="auto puts copies first, and filters by folder only where that proved to help. none ranks by distance alone, "
    "hard puts the predicted class first, and soft ranks the classes by probability.",
)
@click.option("--similarity", type=click.Choice(["euclidean", "proximity"]), default="euclidean", show_default=True)
@click.option("--html", type=PATH, metavar="FILE", help="Also write a contact sheet.")
@jobs_option
def search(index_file: Path, paths: tuple[str, ...], html: Path | None, jobs: int | None, **options: Any) -> None:
    """Find the indexed pictures most like each query, as CSV on stdout.

    A PATH of - reads paths from stdin.

    \b
    Example:
      rfbof search photos.index beach.jpg --html matches.html
    """
    from rfbof.core.files import check_output, write_text
    from rfbof.core.threads import use_jobs
    from rfbof.search.index import load_index

    if html:
        check_output(html, "--html", (".html", ".htm"))
    loaded = load_index(index_file)
    queries = picture_paths(paths)
    failures = Failures()
    with use_jobs(jobs):
        answers = failures.skipping(loaded.stream(queries, **options))
        if html:  # Before the CSV, whose reader may stop early.
            from rfbof.report.contact_sheet import contact_sheet

            answers = iter(everything := list(answers))
            write_text(html, contact_sheet(everything))
        for number, answer in enumerate(answers):
            if number == 0:
                write_rows(sys.stdout, [("query", "rank", "image", "label", "distance")])
            for rank, match in enumerate(answer.matches, 1):
                write_rows(sys.stdout, [(answer.query, rank, match.image, match.label, round(match.distance, 6))])
    failures.finish()


@click.command(cls=Command)
@click.argument("index_file", type=PATH, metavar="INDEX")
@click.option("--html", type=PATH, metavar="FILE", help="Also write a page that shows the groups.")
@jobs_option
def duplicates(index_file: Path, html: Path | None, jobs: int | None) -> None:
    """List the groups of copies in an index, as CSV on stdout.

    The picture with most pixels comes first in each group. Nothing is deleted.

    \b
    Example:
      rfbof duplicates photos.index --html copies.html
    """
    from rfbof.api.indexes import find_duplicates
    from rfbof.core.files import check_output, write_text
    from rfbof.report.contact_sheet import duplicates_sheet

    if html:
        check_output(html, "--html", (".html", ".htm"))
    found = find_duplicates(index_file, jobs=jobs)
    failures = Failures()
    failures.add(found.unreadable)
    if html:
        write_text(html, duplicates_sheet(found.groups))
    write_rows(sys.stdout, [("group", "image", "pixels", "bytes", "identical")])
    for number, group in enumerate(found.groups, 1):
        for copy in group:
            write_rows(
                sys.stdout, [(number, copy.image, copy.pixels, copy.bytes, "yes" if copy.is_identical else "no")]
            )
    n_pictures = sum(map(len, found.groups))
    note(f"Copies: {counted(n_pictures, 'image')} in {counted(len(found.groups), 'group')}. Nothing was deleted.")
    failures.finish()


COMMANDS = (index, search, duplicates)
