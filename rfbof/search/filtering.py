"""The class filter, and the trial that decides whether `auto` uses it.

Folders are often years or albums. A filter fitted to those sends a query to a folder by chance, and hides the rest.
"""

import math
from dataclasses import replace

import numpy as np

from rfbof.classifiers.classifier import ClassifierSettings
from rfbof.classifiers.metrics import wilson_interval
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.schema import Record
from rfbof.core.seeds import generator
from rfbof.core.threads import parallel_map
from rfbof.data.folds import random_folds
from rfbof.data.groups import number_groups
from rfbof.search.copies import NEIGHBOURS, STANDING_OUT
from rfbof.search.distances import Distances
from rfbof.search.ranking import class_tiers, first_of_sort
from rfbof.search.segments import in_memory

FOLDS, ENOUGH_QUERIES, MOST_QUERIES = 4, 200, 300
TOP = 20
LEAST_SKILL = 0.5  # Of the way from chance to always right. Below it, the first page is wrong as often as right.
LEAST_NEIGHBOUR_SKILL = 0.15  # Where even the nearest picture's folder says less, no classifier is tried.


class Verdict(Record):
    is_used: bool
    reason: str


class _Trial:
    """Pictures are held out, a fold at a time, and search the rest."""

    def __init__(self, table: TrainingTable, may_hold_out: np.ndarray) -> None:
        self.table = table
        folds = random_folds(table.labels, table.groups, FOLDS, generator(table.seed, "filter"))
        shuffled = generator(table.seed, "queries").permutation(np.flatnonzero(may_hold_out))
        self.rounds: list[np.ndarray] = []
        for fold in range(FOLDS):
            queries = shuffled[folds[shuffled] == fold][:MOST_QUERIES]
            if len(queries) and sum(map(len, self.rounds)) < ENOUGH_QUERIES:
                self.rounds.append(queries)
        self.queries = np.concatenate([np.empty(0, int), *self.rounds])
        segments = in_memory([""] * len(table.labels), {"labels": table.labels, "vectors": table.vectors})
        distances = Distances(segments, table.space)
        distances.prepare()
        found = parallel_map(lambda row: distances.to(table.vectors[row]), self.queries)
        self.distances = dict(zip(self.queries.tolist(), found, strict=True))

    def _searched(self, queries: np.ndarray) -> np.ndarray:
        """Without the queries' groups and look-alikes. Repeat shots share a folder, which proves nothing about it."""
        is_left_out = np.isin(self.table.groups, self.table.groups[queries])
        rank = min(NEIGHBOURS, len(self.table.labels) // self.table.n_classes // 2)
        for query in queries.tolist():
            distances = self.distances[query]
            is_left_out |= distances < STANDING_OUT * np.partition(distances, rank)[rank]
        return np.flatnonzero(~is_left_out)

    def accuracy(self, is_right: np.ndarray) -> float:
        """With every folder counting equally."""
        labels = self.table.labels[self.queries]
        return float(np.mean([is_right[labels == label].mean() for label in np.unique(labels)]))

    def skill(self, accuracy: float) -> float:
        chance = 1 / max(2, len(np.unique(self.table.labels[self.queries])))
        return (accuracy - chance) / (1 - chance)

    def by_neighbours(self) -> float:
        is_right = []
        for queries in self.rounds:
            rows = self._searched(queries)
            for query in queries.tolist():
                nearest = rows[first_of_sort(self.distances[query][rows], 1)]
                is_right.append(self.table.labels[query] in self.table.labels[nearest])
        return self.accuracy(np.array(is_right))

    def _precision(self, query: int, rows: np.ndarray, tiers: np.ndarray) -> float:
        labels = self.table.labels[rows]
        is_relevant = labels == self.table.labels[query]
        top = np.clip(is_relevant.sum(), 1, TOP)
        return is_relevant[np.lexsort((self.distances[query][rows], tiers[labels]))[:top]].mean()

    def by_classifier(self, settings: ClassifierSettings) -> np.ndarray:
        """For each query: whether its folder was predicted, and its precision without and with the filter."""
        table = self.table
        outcomes = []
        for queries in self.rounds:
            rows = self._searched(queries)
            known, labels = np.unique(table.labels[rows], return_inverse=True)
            probabilities = np.zeros((len(queries), table.n_classes))
            if len(known) > 1:
                groups = number_groups(table.groups[rows].tolist())
                rest = replace(table, stored=table.vectors[rows], labels=labels, groups=groups, n_classes=len(known))
                probabilities[:, known] = settings.fit(rest).probabilities(table.vectors[queries])
            for query, own in zip(queries.tolist(), probabilities, strict=True):
                is_right = own.any() and own.argmax() == table.labels[query]
                tiers = class_tiers(own, "auto", table.n_classes)
                outcomes.append(
                    (is_right, self._precision(query, rows, 0 * tiers), self._precision(query, rows, tiers))
                )
        return np.array(outcomes, float)


def _lower_bound(share: float, count: int) -> float:
    """With 95% confidence, which is the lower end of a 90% interval."""
    return wilson_interval(share, count, level=0.9)[0]


def try_filter(table: TrainingTable, settings: ClassifierSettings, may_hold_out: np.ndarray) -> Verdict:
    """`may_hold_out` is false for the rows whose labels a codebook learned from, since their vectors give them away."""
    too_few = Verdict(is_used=False, reason="too few pictures can be held out to show that the folders are classes")
    if not may_hold_out.any():
        return too_few
    trial = _Trial(table, may_hold_out)
    count = len(trial.queries)
    if not count or trial.skill(_lower_bound(1, count)) < LEAST_SKILL:
        return too_few
    if trial.skill(trial.by_neighbours()) < LEAST_NEIGHBOUR_SKILL:
        return Verdict(is_used=False, reason="pictures in one folder are hardly more alike than any others")
    is_right, unfiltered, filtered = trial.by_classifier(settings).T
    accuracy = trial.accuracy(is_right)
    finding = f"the folder of a held-out picture is predicted {accuracy:.0%} of the time"
    if trial.skill(accuracy) < LEAST_SKILL:
        return Verdict(is_used=False, reason=f"{finding}, which is too seldom")
    if trial.skill(_lower_bound(accuracy, count)) < LEAST_SKILL:
        return too_few
    gains = filtered - unfiltered
    if gains.mean() <= gains.std() / math.sqrt(count):
        return Verdict(is_used=False, reason=f"{finding}, but filtering does not improve the matches")
    gain = f"filtering raises precision from {unfiltered.mean():.0%} to {filtered.mean():.0%}"
    return Verdict(is_used=True, reason=f"{finding}, and {gain}")


def describe_verdict(verdict: Verdict) -> str:
    choice = "filters by folder" if verdict.is_used else "goes by likeness alone"
    return f"Search {choice} (--filter auto): {verdict.reason}."
