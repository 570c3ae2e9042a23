"""Every classification figure, derived from the predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from rfbof.classifiers.metrics import balanced_error, class_rates, confusion_matrix
from rfbof.experiment.results import Results
from rfbof.experiment.statistics import Interval, error_interval, paired_interval, verdict


@dataclass(frozen=True)
class Series:
    """One method at one point of the sweep, over all its splits."""

    method: str
    point: dict[str, str]
    predictions: pd.DataFrame
    n_train: float
    results: Results

    @property
    def title(self) -> str:
        return ", ".join([self.method, *(f"{key} = {value}" for key, value in self.point.items())])

    @property
    def n_test(self) -> float:
        return len(self.predictions) / len(self.errors)

    @property
    def n_classes(self) -> int:
        """In one split."""
        return _matching(self.results.tables["splits"], self.point).groupby("split")["label"].nunique().max()

    @cached_property
    def wrong(self) -> pd.Series:
        return self.predictions["label"] != self.predictions["predicted"]

    @cached_property
    def errors(self) -> np.ndarray:
        return self.wrong.groupby(self.predictions["split"]).mean().to_numpy()

    @cached_property
    def interval(self) -> Interval:
        return error_interval(self.errors, self.n_test / self.n_train, self.pictures)

    @cached_property
    def pictures(self) -> np.ndarray:
        """A number for the picture of each prediction."""
        return self.predictions["image"].factorize()[0]

    @property
    def published(self) -> float | None:
        return self.results.run["config"].get("reference", {}).get(self.method)

    @property
    def verdict(self) -> str:
        """There is none where an override or a sweep has changed the protocol."""
        is_swept = any(key.split(".")[0] in ("dataset", "splits") for key in self.point)
        if self.published is None or is_swept or self.method in self.results.run.get("departures", ()):
            return ""
        return verdict(self.interval, self.published)

    @property
    def balanced_accuracy(self) -> float:
        splits = self.predictions.groupby("split")
        errors = [balanced_error(rows["label"].to_numpy(), self.wrong[rows.index].to_numpy()) for _, rows in splits]
        return 1 - float(np.mean(errors))

    @cached_property
    def classes(self) -> list[str]:
        present = {*self.predictions["label"].unique(), *self.predictions["predicted"].unique()}
        return [name for name in dict.fromkeys([*self.results.run["classes"], *sorted(present)]) if name in present]

    @cached_property
    def matrix(self) -> np.ndarray:
        return confusion_matrix(self.predictions["label"], self.predictions["predicted"], self.classes)

    @cached_property
    def has_look_alike(self) -> np.ndarray:
        """For each prediction, whether its picture's group is in training too. Only a given split allows that."""
        splits = _matching(self.results.tables["splits"], self.point)
        if "group" not in splits:
            return np.zeros(len(self.predictions), bool)
        trained = splits[(splits["role"] == "train") & (splits["group"] != "")]
        leaked = splits.merge(trained[["split", "group"]].drop_duplicates())
        tested = pd.MultiIndex.from_frame(self.predictions[["split", "image"]])
        return tested.isin(pd.MultiIndex.from_frame(leaked[["split", "image"]]))

    def rows(self, name: str) -> pd.DataFrame:
        """This series' part of another raw table."""
        return _matching(self.results.tables[name], {"method": self.method, **self.point})


def _matching(table: pd.DataFrame, values: dict[str, str]) -> pd.DataFrame:
    for key, value in values.items():
        table = table[table[key] == value] if key in table else table
    return table


def all_series(results: Results) -> list[Series]:
    splits = results.tables["splits"]
    training = splits[splits["role"] == "train"]
    found = []
    for (method, *values), rows in results.tables["predictions"].groupby(["method", *results.swept], sort=False):
        point = dict(zip(results.swept, values, strict=True))
        found.append(Series(method, point, rows, _matching(training, point).groupby("split").size().mean(), results))
    return found


def summary(series: Sequence[Series]) -> pd.DataFrame:
    def row(one: Series) -> dict[str, object]:
        return {
            "method": one.method,
            "error_mean": one.interval.mean,
            "error_std": one.errors.std(ddof=1) if len(one.errors) > 1 else 0.0,
            "balanced_accuracy": one.balanced_accuracy,
            "error_low": one.interval.low,
            "error_high": one.interval.high,
            "n_splits": len(one.errors),
            "published": np.nan if one.published is None else one.published,
            "verdict": one.verdict,
            **one.point,
        }

    return pd.DataFrame(map(row, series))


def paired(first: Series, second: Series) -> Interval:
    """The first's error less the second's. They must have the same splits."""
    gaps = first.wrong.to_numpy(float) - second.wrong.to_numpy(float)
    return paired_interval(first.errors - second.errors, first.n_test / first.n_train, gaps, first.pictures)


def differences(series: Sequence[Series]) -> pd.DataFrame:
    """Each pair of methods at each point, on the splits that they share."""
    points: dict[tuple[str, ...], list[Series]] = {}
    for one in series:
        points.setdefault(tuple(one.point.values()), []).append(one)

    def rows() -> Iterator[dict[str, object]]:
        for first, second in (pair for methods in points.values() for pair in combinations(methods, 2)):
            gap = paired(first, second)
            figures = dict(zip(("difference", "low", "high", "p_value"), gap, strict=True))
            yield {"method": first.method, "minus": second.method, **figures, **first.point}

    return pd.DataFrame(rows())


def rates(series: Sequence[Series]) -> pd.DataFrame:
    tables = (
        pd.DataFrame({"method": s.method, "label": s.classes, **class_rates(s.matrix), **s.point}) for s in series
    )
    return pd.concat(tables, ignore_index=True)
