"""Options that commands share, and how every command reports problems."""

import codecs
import errno
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from typing import Any, TextIO, TypeVar

import click

from rfbof.core.errors import FurtherPagesWarning, RfbofError, RfbofWarning

Result = TypeVar("Result")

MOST_PAGE_WARNINGS = 3
INTERRUPTED, PIPE_CLOSED = 130, 141  # As a shell reports those signals.
PATH = click.Path(path_type=Path)
jobs_option = click.option(
    "--jobs", "-j", type=int, help="Threads to use. The default is every core, and -2 is all but one."
)
set_option = click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a config key.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
skip_option = click.option("--skip-unreadable", is_flag=True, help="Leave out pictures that cannot be read.")


def recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        scheduler_option,
        jobs_option,
        set_option,
        click.option("--method", metavar="NAME", help="A method of the config, or a type such as kmeans or tn."),
        click.option("--config", metavar="CONFIG", help="A config file, or a shipped config's name."),
        click.option(
            "--preset",
            type=click.Choice(["fast", "default", "best", "pretrained"]),
            help="Trade time for accuracy. pretrained is the most accurate, and downloads a network.",
        ),
    ):
        command = option(command)
    return command


def layout_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--class-folders",
            type=click.Choice(["auto", "top", "inner"]),
            help="Take the top folders for the classes, whatever their names, or the folders inside those.",
        ),
        click.option("--image-folder", metavar="DIR", help="Where a label file's pictures are."),
        click.option("--group-column", metavar="NAME", help="Its column of groups to keep together, such as patients."),
        click.option("--label-column", metavar="NAME", help="Its column of classes."),
        click.option("--image-column", metavar="NAME", help="A label file's column of pictures, by heading or number."),
    ):
        command = option(command)
    return command


def picture_paths(arguments: Iterable[str]) -> list[str]:
    """The pictures that PATH... names. A `-` stands for the lines of stdin, or what `find -print0` wrote there."""
    from rfbof.data.folders import expand_paths

    paths = []
    for argument in arguments:
        if argument == "-":
            content = sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8)
            lines = content.split(b"\0") if b"\0" in content else content.splitlines()
            paths += [os.fsdecode(line) for line in lines if line.strip()]
        else:
            paths.append(argument)
    return list(expand_paths(paths))


class Refusal(click.ClickException):
    exit_code = 2  # 1 means that the work was done, with bad news: a worse run, or some unreadable pictures.


def note(message: str) -> None:
    """Print on stderr, above any progress bar."""
    from rfbof.core import progress  # Not at the top, since `--help` needs no tqdm.

    progress.note(message)


class Failures:
    """Names each unreadable picture as it comes, and makes the command end non-zero."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, messages: Iterable[object]) -> None:
        for message in messages:
            self.count += 1
            note(f"Error: {message}")

    def skipping(self, results: Iterable[Result | Exception]) -> Iterator[Result]:
        for result in results:
            if isinstance(result, Exception):
                self.add([result])
            else:
                yield result

    def finish(self) -> None:
        if self.count:
            sys.exit(1)


def _show_warnings_once() -> None:
    shown: set[str] = set()
    with_pages: set[str] = set()
    default = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any) -> None:
        if not issubclass(category, RfbofWarning):
            default(message, category, *where)
            return
        text = str(message)
        if category is FurtherPagesWarning and text not in shown:
            with_pages.add(text)
            if len(with_pages) > MOST_PAGE_WARNINGS:
                text = "More TIFFs have several pages, and only the first page of each is read."
        if text not in shown:
            shown.add(text)
            note(f"Warning: {text}")

    warnings.showwarning = show  # type: ignore[assignment]
    warnings.simplefilter("always", RfbofWarning)
    warnings.filterwarnings("ignore", module=r"PIL\.")  # Remarks on metadata, which name no file.


class _Remarks:
    """Stands for stderr, and loses what cannot be written there. A closed log must not cost the work."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            _abandon(self._stream)
        return len(text)


def _abandon(stream: TextIO) -> None:
    """Send the rest to nowhere, or Python would fail again as it flushes on the way out."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


class Command(click.Command):
    def invoke(self, context: click.Context) -> Any:
        from rfbof.core.process import tune_process
        from rfbof.core.progress import show_progress

        tune_process()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        try:
            with ExitStack() as stack:
                stack.enter_context(redirect_stderr(_Remarks(sys.stderr)))
                stack.callback(sys.stdout.flush)
                stack.enter_context(warnings.catch_warnings())
                stack.enter_context(show_progress())
                _show_warnings_once()
                return super().invoke(context)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except RfbofError as error:
            raise Refusal(str(error)) from error
        except MemoryError as error:
            raise Refusal("Out of memory. Lower descriptors.sample, the codebook's size or --jobs.") from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                _abandon(sys.stdout)
                sys.exit(PIPE_CLOSED)
            remedy = (
                " Free some space and run it again; earlier files are whole." if error.errno == errno.ENOSPC else ""
            )
            raise Refusal(
                f"{error.filename or 'A file operation failed'}: {error.strerror or error}.{remedy}"
            ) from error


class Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)
