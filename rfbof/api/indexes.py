"""Building and updating an index file, and finding the copies in one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rfbof.core.cluster import use_scheduler
from rfbof.core.errors import RfbofError
from rfbof.core.schema import explained
from rfbof.core.storage import check_destination
from rfbof.core.threads import use_jobs
from rfbof.data.opening import locate, open_dataset
from rfbof.data.summary import announce_dataset
from rfbof.methods.config_file import ConfigSource
from rfbof.methods.presets import Choice, choose
from rfbof.search.describer import Plan
from rfbof.search.duplicates import Duplicates, group_copies
from rfbof.search.fitting import MOST_CLASSES, MOST_ROWS
from rfbof.search.index import Index, load_index
from rfbof.search.indexing import Update, sole_writer, update_index
from rfbof.search.settings import RetrievalSettings


def _plan(choice: Choice) -> Plan:
    with explained(choice.retrieval, "retrieval"):
        retrieval = RetrievalSettings.model_validate(choice.retrieval)
    return Plan(method=choice.method.replace(mirror=False), seed=choice.seed, keypoints=retrieval.keypoints)


def _overridden(old: Plan, new: Plan, overrides: Sequence[str], path: Path) -> Plan:
    """An index's own settings, with those sections of `new` that the overrides name."""
    sections = {re.split("[.=]", override)[0].strip() for override in overrides}
    if sections & {"methods", "descriptors"}:
        if new.method.parts != old.method.parts:
            raise RfbofError(
                f"{path} was made with other settings. Say what --set starts from, with --preset, --method or --config."
            )
        old = old.replace(method=new.method) if "methods" in sections else old
    method = old.method.replace(**{key: getattr(new.method, key) for key in sections & {"classifier", "pictures"}})
    seed = new.seed if "seed" in sections else old.seed
    return Plan(method=method, seed=seed, keypoints=new.keypoints if "retrieval" in sections else old.keypoints)


def build_index(
    dataset: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    preset: str | None = None,
    config: ConfigSource | None = None,
    method: str | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    image_folder: str | os.PathLike[str] | None = None,
    class_folders: str | None = None,
) -> Update:
    """Index pictures for search, or bring an index up to date, as `rfbof index` does.

    Parameters
    ----------
    dataset : str or path-like
        A folder, with or without classes, a label file, or a dataset's name.
    path : str or path-like
        The index's file. One that is there is updated, and keeps its method unless another is given.
    preset, config, method, overrides, jobs, scheduler
        As for `train`.
    fresh : bool, default=False
        Start again instead of updating. Without it, an update that would drop most of the pictures is refused.
    image_column, label_column, group_column, image_folder, class_folders
        As for `train`.

    Returns
    -------
    Update
        With the `index`, the numbers of pictures `described`, `reused` and `removed`, and why any were `unreadable`.

    Examples
    --------
    >>> import rfbof
    >>> rfbof.build_index("sample", "shapes.index", preset="fast").described
    200
    >>> rfbof.build_index("sample", "shapes.index").described
    0
    """
    path = Path(path)
    check_destination(path, "index")
    place = locate(
        dataset,
        image_column=image_column,
        label_column=label_column,
        group_column=group_column,
        image_folder=image_folder,
        class_folders=class_folders,
    )
    choice = choose("index", preset, config, method, overrides, place)
    plan = _plan(choice)
    with use_jobs(jobs), use_scheduler(scheduler), sole_writer(path.resolve()):
        pictures = open_dataset(choice.dataset, choice.folder)
        announce_dataset(pictures, pictures)
        old = load_index(path) if not fresh and path.exists() and path.stat().st_size else None
        if old and not (preset or config or method):
            plan = _overridden(old.describer.plan, plan, overrides, path)
        plan.method.check_size(min(len(pictures.examples), MOST_ROWS), len(pictures.classes[:MOST_CLASSES]))
        return update_index(path, pictures, plan, old)


def find_duplicates(index: Index | str | os.PathLike[str], *, jobs: int | None = None) -> Duplicates:
    """Find the groups of copies among an index's pictures, as `rfbof duplicates` does. Nothing is deleted.

    Parameters
    ----------
    index : Index, str or path-like
        An index, or its file. Its pictures must still be where they were indexed.
    jobs : int, optional
        As for `train`.

    Returns
    -------
    Duplicates
        Its `groups` are lists of copies, with the largest picture first. Each has an `image`, its `pixels` and `bytes`,
        and whether it `is_identical` to an earlier one. `unreadable` says why any picture could not be compared.

    Examples
    --------
    >>> import rfbof
    >>> rfbof.find_duplicates(rfbof.build_index("sample", "shapes.index", preset="fast").index).groups
    []
    """
    with use_jobs(jobs):
        return group_copies(index if isinstance(index, Index) else load_index(index))
