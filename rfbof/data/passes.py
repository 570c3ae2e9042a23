"""One pass over pictures: on threads, with helper processes where threads would stall, or on a cluster.

The results are the same wherever they are made.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from rfbof.core.checkpoints import Shelf
from rfbof.core.cluster import current_cluster
from rfbof.core.helpers import Helpers
from rfbof.core.progress import bar
from rfbof.core.schema import Record
from rfbof.core.threads import job_count, parallel_map, serial_libraries, slices, use_jobs
from rfbof.data.sources import FileContent, Source, path_of

Result = TypeVar("Result")
Joined = TypeVar("Joined", bound=Record)
Numbered = tuple[int, Source]
Work = Callable[[int, Source], Result]
Finish = Callable[[list[Result]], list[Result]]

PICTURES_PER_THREAD = 64  # In a batch. Threads wait for each other at its end.
BATCH_VALUES = 2**25  # In a batch's results.
# When pictures pass this fast, threads mostly wait for the interpreter. A helper takes about a second to start.
QUICK_SECONDS, LONG_SECONDS = 0.002, 3
MOST_HELPERS, HELPED_PICTURES, HELPED_BATCHES = 7, 32, 8
SENT_PICTURES, SENT_BYTES = 32, 2**25  # In one task for a cluster.


def _work_through(work: Work[Result], finish: Finish[Result], pictures: list[Numbered]) -> list[Result]:
    with use_jobs(1), serial_libraries():
        return finish([work(*picture) for picture in pictures])


def _with_contents(pictures: Iterator[Numbered], most: int) -> Iterator[list[Numbered]]:
    """Files travel with their tasks, so workers need not see the dataset, and cannot see another."""
    task: list[Numbered] = []
    size = 0
    for number, source in pictures:
        if path := path_of(source):
            source = FileContent.of(path)
            size += len(source.content)
        task.append((number, source))
        if len(task) >= min(SENT_PICTURES, most) or size >= SENT_BYTES:
            yield task
            task, size = [], 0
    if task:
        yield task


def _here(
    work: Work[Result],
    finish: Finish[Result],
    pictures: Iterator[Numbered],
    count: int | None,
    most: int,
    may_have_help: bool,
) -> Iterator[list[Result]]:
    jobs, done = job_count(), 0
    helpers = None
    with ExitStack() as stack:
        while batch := list(
            islice(pictures, min(PICTURES_PER_THREAD * jobs * (HELPED_BATCHES if helpers else 1), most))
        ):
            are_files = may_have_help and all(path_of(source) for _, source in batch)
            began = time.perf_counter()
            if helpers and are_files:
                tasks = [batch[some] for some in slices(len(batch), HELPED_PICTURES)]
                results = list(chain.from_iterable(parallel_map(helpers.run, tasks)))
            else:
                results = finish(parallel_map(lambda picture: work(*picture), batch))
            each = (time.perf_counter() - began) / len(batch)
            done += len(batch)
            expected = done if count is None else count - done  # A stream that has been long is likely to go on.
            if are_files and not helpers and jobs > 1 and each < QUICK_SECONDS and each * expected > LONG_SECONDS:
                started = Helpers(partial(_work_through, work, finish), min(jobs - 1, MOST_HELPERS), batch[:1])
                helpers = stack.enter_context(closing(started))
            yield results


def map_pictures(
    work: Work[Result],
    images: Iterable[Source],
    numbers: Iterable[int] | None = None,
    *,
    finish: Finish[Result] = list,
    values_each: int = 1,
    may_have_help: bool = False,
) -> Iterator[list[Result]]:
    """Every `work(number, image)`, in order and in batches. Between those nothing runs, so the caller may stop at any.

    Pictures are numbered from 0 unless given `numbers`. `finish` changes some results together, in the process that
    made them. `values_each` is about how large a result is. Both functions must pickle if they are to run on a
    cluster, and the pass `may_have_help` only if they also call no code from outside the package.
    """
    pictures = enumerate(images) if numbers is None else zip(numbers, images, strict=True)
    most = max(BATCH_VALUES // values_each, job_count())
    if cluster := current_cluster():
        return cluster.in_order(_work_through, ((work, finish, task) for task in _with_contents(pictures, most)))
    return _here(work, finish, pictures, len(images) if isinstance(images, Sized) else None, most, may_have_help)


def resumable_runs(
    count: int,
    size: int,
    work_on: Callable[[list[int]], Iterable[list[Result]]],
    join: Callable[[list[Result]], Joined],
    shelf: Shelf[Joined] | None,
    title: str,
) -> Iterator[tuple[slice, Joined]]:
    """Cut `count` pictures into runs of `size`, and `join` each run's results.

    The runs that a stopped command left on the `shelf` come first. `work_on` makes a pass over the others' pictures.
    """
    with bar(title, count, "image") as progress:
        missing = []
        for run in slices(count, size):
            if shelf and (saved := shelf.get(run.start)):
                progress.update(run.stop - run.start)
                yield run, saved
            else:
                missing.append(run)
        runs = deque(missing)
        results: list[Result] = []
        for batch in work_on([number for run in missing for number in range(run.start, run.stop)]):
            progress.update(len(batch))
            results += batch
            while runs and len(results) >= (length := runs[0].stop - runs[0].start):
                run, joined = runs.popleft(), join(results[:length])
                del results[:length]
                if shelf:
                    shelf.put(run.start, joined)
                yield run, joined
