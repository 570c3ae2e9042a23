"""Building and updating an index file."""

import os
from collections.abc import Sequence
from pathlib import Path

from rfbof.api.recipes import choose
from rfbof.core.errors import RfbofError
from rfbof.core.storage import check_destination
from rfbof.core.threads import use_jobs
from rfbof.experiment.plan import ConfigSource
from rfbof.models.index import Index, load_index
from rfbof.models.indexing import Update, update_index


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
) -> Update:
    """Index a dataset, labelled or not, into `path`. An index there is updated, and keeps its method unless told."""
    path = Path(path)
    check_destination(path, Index)
    pictures, settings, seed = choose("index", dataset, preset, config, method, overrides)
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
