"""Probabilities from a classifier's scores, fitted on scores that it gave to pictures it had not learned from.

Three things are fitted. A softmax gets its sharpness. Each class's score gets a gain and an offset that depend on how
rare the class is, since a class with few pictures scores low even on its own. And confidence gets a ceiling that falls
with a picture's strength: its best score, less something for lying far from the training pictures. A picture of no
class can beat its rivals clearly and still be weak.
"""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from rfbof.core.schema import Floats1D, Record, require
from rfbof.core.simd import kernel
from rfbof.data.groups import class_group_sizes, groups_by_class

SHARPNESS_BOUNDS = 1e-2, 1e4
# A score's scale grows about as the root of its class's size. Held-out scores move that belief as far as they can.
USUAL_EXPONENT, EXPONENT_SPREAD, SHIFT_SPREAD = 0.5, 0.25, 0.5
# The mean confidence that pictures of known classes give up, so that those of no class get a low one.
RESERVE = 0.025
MOST_CEILED = 0.4  # The share of such pictures that the ceiling may reach.
# The ceiling at each strength, in units of the least that has none. It drops at once, since confidence that is given
# up just under 1 warns nobody, and then falls to chance.
CEILING_STRENGTHS = (0, 0.57, 0.95, 1)
CEILING_HEIGHTS = (0.05, 0.74, 0.87, 1)
REMOTENESS_WEIGHT = 0.4  # Beside the best score's 1, with both in standard deviations.
LEAST_REMOTENESS_SPREAD = 0.03


class HeldOut(NamedTuple):
    """Scores from fits that did not see the row's group."""

    scores: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    remoteness: np.ndarray | None = None  # The log of the squared distance from the mean training picture.


def softmax(scores: np.ndarray) -> np.ndarray:
    # Not SciPy's, whose import would delay every `predict`.
    odds = np.exp(scores.astype(np.float64) - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _ceiling(strength: np.ndarray, sure_strength: float, n_classes: int) -> np.ndarray:
    height = np.interp(strength / sure_strength, CEILING_STRENGTHS, CEILING_HEIGHTS)
    # Never as low as chance, where the order of the classes would be lost.
    return np.maximum(height, (1 + height / 2) / n_classes)


class Calibration(Record):
    """The logits are `gains × scores + offsets`. There is no ceiling from a strength of `sure_strength`."""

    gains: Floats1D
    offsets: Floats1D
    sure_strength: Annotated[FiniteFloat, Field(ge=0)] = 0.0
    usual_remoteness: Floats1D | None = None  # By class.
    remoteness_cost: FiniteFloat = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.gains) == len(self.offsets), "calibration")
        require(self.usual_remoteness is None or len(self.usual_remoteness) == len(self.gains), "calibration")
        return self

    def sharpened(self, factor: float) -> Self:
        factor32 = np.float32(factor)
        return self.model_copy(update={"gains": self.gains * factor32, "offsets": self.offsets * factor32})

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return scores.astype(np.float64) * self.gains + self.offsets

    def strength(self, logits: np.ndarray, remoteness: np.ndarray | None) -> np.ndarray:
        lead = logits.max(axis=1) - logits.mean(axis=1)
        if remoteness is None or self.usual_remoteness is None:
            return lead
        return lead - self.remoteness_cost * (remoteness - self.usual_remoteness[logits.argmax(axis=1)])

    def probabilities(self, scores: np.ndarray, remoteness: np.ndarray | None = None) -> np.ndarray:
        logits = self.logits(scores)
        probabilities = softmax(logits)
        if not self.sure_strength:
            return probabilities
        # What is over the ceiling is spread over all classes, which keeps their order.
        chance = 1 / len(self.gains)
        lead = probabilities.max(axis=1) - chance
        allowed = _ceiling(self.strength(logits, remoteness), self.sure_strength, len(self.gains)) - chance
        kept = np.divide(allowed, lead, out=np.ones(len(lead)), where=lead > allowed)
        return chance + kept[:, None] * (probabilities - chance)


def class_sizes(labels: np.ndarray, groups: np.ndarray, n_classes: int) -> np.ndarray:
    """How much each class has to learn from. The n pictures of one group count as √n."""
    classes, counts = class_group_sizes(labels, groups)
    return np.maximum(np.bincount(classes, np.sqrt(counts), n_classes), 1)


def _row_weights(held_out: HeldOut, is_balanced: bool) -> np.ndarray:
    """They sum to 1. A class that is one group was unknown when it was held out, and counts only if all are so."""
    labels = held_out.labels
    groups_in_class = groups_by_class(labels, held_out.groups)
    weights = 1 / np.bincount(labels)[labels] if is_balanced else np.ones(len(labels))
    if groups_in_class.max() > 1:
        weights *= groups_in_class[labels] > 1
    return weights / weights.sum()


@kernel
def _log_loss(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, doubt: float, gains: np.ndarray, offsets: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """And its slopes in the gains and the offsets. A row's target gives the other classes `doubt` between them."""
    n_classes = scores.shape[1]
    logits, odds = np.empty(n_classes), np.empty(n_classes)
    loss, by_gain, by_offset = 0.0, np.zeros(n_classes), np.zeros(n_classes)
    for row in range(len(scores)):
        top, total = -np.inf, 0.0
        for label in range(n_classes):
            logits[label] = scores[row, label] * gains[label] + offsets[label]
            top = max(top, logits[label])
        for label in range(n_classes):
            odds[label] = np.exp(logits[label] - top)
            total += odds[label]
        log_total = top + np.log(total)
        for label in range(n_classes):
            target = 1 - doubt if label == labels[row] else doubt / max(n_classes - 1, 1)
            loss += weights[row] * target * (log_total - logits[label])
            slope = weights[row] * (odds[label] / total - target)
            by_gain[label] += slope * scores[row, label]
            by_offset[label] += slope
    return loss, by_gain, by_offset


def fit_softmax(held_out: HeldOut, sizes: np.ndarray | None) -> tuple[Calibration, float]:
    """The gains and offsets with the least log loss, and that loss. With the classes' `sizes`, all count equally.

    As in Platt scaling the targets are softened, so that a few groups without an error do not give certainty.
    """
    from scipy.optimize import minimize, minimize_scalar

    scores, labels = np.ascontiguousarray(held_out.scores, np.float64), held_out.labels.astype(np.intp)
    n_classes = scores.shape[1]
    weights = _row_weights(held_out, is_balanced=sizes is not None)
    doubt = 1 / (np.count_nonzero(np.bincount(held_out.groups)) + 2)
    log_sizes = np.zeros(n_classes) if sizes is None else np.log(sizes / sizes.max())
    # What any class scores on the others' pictures. A gain must stretch only what lies above that.
    floor = scores[labels[:, None] != np.arange(n_classes)].mean() if n_classes > 1 else 0

    def terms(
        log_sharpness: float, exponent: float = USUAL_EXPONENT, shift: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        gains = np.exp(log_sharpness - exponent * log_sizes)
        return gains, -gains * floor - shift * log_sizes

    def loss(*parameters: float) -> float:
        return _log_loss(scores, labels, weights, doubt, *terms(*parameters))[0]

    def penalised(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        gains, offsets = terms(*parameters)
        plain, by_gain, by_offset = _log_loss(scores, labels, weights, doubt, gains, offsets)
        by_log_gain = gains * (by_gain - floor * by_offset)
        slopes = np.array([by_log_gain.sum(), -by_log_gain @ log_sizes, -by_offset @ log_sizes])
        departure = parameters - [0, USUAL_EXPONENT, 0]
        pull = np.square(weights).sum() * departure * [0, EXPONENT_SPREAD**-2, SHIFT_SPREAD**-2]
        return plain + pull @ departure / 2, slopes + pull

    bounds = np.log(SHARPNESS_BOUNDS)
    best = [minimize_scalar(loss, bounds=bounds, method="bounded").x]
    if log_sizes.any():
        best = minimize(penalised, [*best, USUAL_EXPONENT, 0], jac=True, bounds=[bounds, (0, 1), (-3, 3)]).x
    gains, offsets = terms(*best)
    return Calibration(gains=gains.astype(np.float32), offsets=offsets.astype(np.float32)), loss(*best)


def _with_remoteness(calibration: Calibration, held_out: HeldOut) -> Calibration:
    scores, labels, groups, remoteness = held_out
    if remoteness is None:
        return calibration
    # Ten imaginary pictures of average remoteness keep a small class's mean sensible.
    n_classes = scores.shape[1]
    totals = np.bincount(labels, remoteness, n_classes) + 10 * remoteness.mean()
    usual = totals / (np.bincount(labels, minlength=n_classes) + 10)
    # The mean and the codebooks were fitted to these pictures. With few of them, every new one is more remote.
    overfit = 4 / len(np.unique(groups))
    spread = np.hypot(max(np.std(remoteness - usual[labels]), LEAST_REMOTENESS_SPREAD), overfit)
    cost = REMOTENESS_WEIGHT * calibration.strength(calibration.logits(scores), None).std() / spread
    return calibration.model_copy(update={"usual_remoteness": usual.astype(np.float32), "remoteness_cost": float(cost)})


def calibrate(held_out: HeldOut, sizes: np.ndarray | None, fitted: Calibration | None = None) -> Calibration:
    """`fit_softmax`, unless that is `fitted`, with a ceiling that costs the pictures `RESERVE` of their confidence."""
    from scipy.optimize import brentq

    calibration = fitted or fit_softmax(held_out, sizes)[0]
    logits = calibration.logits(held_out.scores)
    calibration = _with_remoteness(calibration, held_out)
    strength = calibration.strength(logits, held_out.remoteness)
    confidence = softmax(logits).max(axis=1)
    weights = _row_weights(held_out, is_balanced=sizes is not None)
    wanted = weights @ confidence - RESERVE

    def surplus(sure_strength: float) -> float:
        return weights @ np.minimum(confidence, _ceiling(strength, sure_strength, logits.shape[1])) - wanted

    highest = float(np.quantile(strength, MOST_CEILED))
    if highest <= 0 or surplus(1e-6 * highest) <= 0:
        return calibration
    sure_strength = highest if surplus(highest) > 0 else brentq(surplus, 1e-6 * highest, highest)
    return calibration.model_copy(update={"sure_strength": float(sure_strength)})
