"""Has a run become worse than a baseline?"""

from typing import NamedTuple

from rfbof.core.errors import warn
from rfbof.experiment.results import Results
from rfbof.experiment.scores import all_series


class Change(NamedTuple):
    series: str
    measure: str
    before: float
    after: float | None
    status: str  # "same", "better", "worse" or "missing".


def _measures(results: Results) -> dict[tuple[str, str], float]:
    found = {}
    for series in all_series(results):
        found[series.title, "error"] = series.interval.mean
        if "retrieval" in results.tables:
            found |= {(series.title, f"mAP, {row.filter}"): row.map for row in series.rows("retrieval").itertuples()}
    return found


def _splits(results: Results) -> list[list[object]]:
    return results.tables["splits"].drop(columns="group", errors="ignore").to_numpy().tolist()


def compare(baseline: Results, candidate: Results, tolerance: float) -> list[Change]:
    """Check each of the baseline's mean errors and mAPs."""
    if _splits(baseline) != _splits(candidate):
        warn("The two runs have different splits, so some of any change is chance.")
    changes = []
    later = _measures(candidate)
    for key, before in _measures(baseline).items():
        after, status = later.get(key), "missing"
        if after is not None:
            loss = after - before if key[1] == "error" else before - after
            status = "same" if abs(loss) <= tolerance + 1e-9 else "worse" if loss > 0 else "better"
        changes.append(Change(*key, before, after, status))
    return changes
