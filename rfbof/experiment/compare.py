"""Has a run become worse than a baseline?"""

from typing import NamedTuple

from rfbof.core.errors import RfbofError, abridged, warn
from rfbof.experiment.results import Results
from rfbof.experiment.scores import Series, all_series, paired
from rfbof.experiment.statistics import Interval


class Change(NamedTuple):
    series: str
    measure: str
    before: float
    after: float | None
    status: str  # "same", "better", "worse" or "missing".
    gap: Interval | None  # Of the error, after less before, if the splits are the same.


def _measures(series: list[Series]) -> dict[tuple[str, str], float]:
    found = {}
    for one in series:
        found[one.title, "error"] = one.interval.mean
        if "retrieval" in one.results.tables:
            found |= {(one.title, f"mAP, {row.filter}"): row.map for row in one.rows("retrieval").itertuples()}
    return found


def _splits(results: Results) -> list[list[object]]:
    return results.tables["splits"].drop(columns="group", errors="ignore").to_numpy().tolist()


def _has_other_data(first: Results, second: Results, has_same_splits: bool) -> bool:
    if "dataset_digest" in first.run and "dataset_digest" in second.run:
        return first.run["dataset_digest"] != second.run["dataset_digest"]
    # Format 1 has a digest only of the pictures that its splits used.
    if has_same_splits:
        return first.run["data_digest"] != second.run["data_digest"]
    sources = [(one.run["config"].get("dataset", {}).get("name"), one.run["image_folder"]) for one in (first, second)]
    return sources[0] != sources[1]


def _check_comparable(baseline: Results, candidate: Results, has_same_splits: bool) -> None:
    before, after = (set(results.run["classes"]) for results in (baseline, candidate))
    if before != after:
        raise RfbofError(
            f"The runs have different classes ({len(before)} and {len(after)}), so their errors cannot be compared. "
            f"Only one has {abridged(sorted(before ^ after), 6)}."
        )
    if _has_other_data(baseline, candidate, has_same_splits):
        raise RfbofError("The runs are on different pictures or labels, so their errors cannot be compared.")


def compare(baseline: Results, candidate: Results, tolerance: float) -> list[Change]:
    """Check each of the baseline's mean errors and mAPs."""
    has_same_splits = _splits(baseline) == _splits(candidate)
    _check_comparable(baseline, candidate, has_same_splits)
    if not has_same_splits:
        warn("The two runs have different splits, so some of any change is chance, and there is no paired test.")
    earlier, later = ({one.title: one for one in all_series(results)} for results in (baseline, candidate))
    afters = _measures(list(later.values()))
    changes = []
    for (title, measure), before in _measures(list(earlier.values())).items():
        after, status, gap = afters.get((title, measure)), "missing", None
        if after is not None:
            loss = after - before if measure == "error" else before - after
            status = "same" if abs(loss) <= tolerance + 1e-9 else "worse" if loss > 0 else "better"
            gap = paired(later[title], earlier[title]) if has_same_splits and measure == "error" else None
        changes.append(Change(title, measure, before, after, status, gap))
    return changes
