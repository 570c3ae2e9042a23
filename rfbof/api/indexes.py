"""Building and updating an index file."""

import os
from collections.abc import Sequence
from pathlib import Path

from rfbof.core.errors import RfbofError
from rfbof.core.storage import check_destination
from rfbof.core.threads import use_jobs
from rfbof.data.opening import locate, open_dataset
from rfbof.data.summary import announce_dataset
from rfbof.methods.config_file import ConfigSource
from rfbof.methods.presets import choose
from rfbof.search.index import Index, load_index
from rfbof.search.indexing import Update, update_index


def build_index(
    dataset: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    preset: str | None = None,
    config: ConfigSource | None = None,
    method: str | None = None,
    overrides: Sequence[str] = (),
    jobs: int | None = None,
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
    preset, config, method, overrides, jobs
        As for `train`.
    fresh : bool, default=False
        Start again instead of updating.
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
    check_destination(path, Index)
    place = locate(
        dataset,
        image_column=image_column,
        label_column=label_column,
        group_column=group_column,
        image_folder=image_folder,
        class_folders=class_folders,
    )
    settings, seed, source, folder = choose("index", preset, config, method, overrides, place)
    pictures = open_dataset(source, folder)
    announce_dataset(pictures, pictures)
    old = load_index(path) if not fresh and path.exists() and path.stat().st_size else None
    if old and not (preset or config or method):
        if not overrides:
            settings, seed = old.method, old.seed
        elif settings.parts != old.method.parts:
            raise RfbofError(
                f"{path} was made with other settings. Say what --set starts from, with --preset, --method or --config."
            )
    with use_jobs(jobs):
        update = update_index(pictures, settings.replace(mirror=False), seed, old)
    update.index.save(path)
    return update
