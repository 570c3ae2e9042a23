"""VLAD: how the descriptors in each word or leaf differ from the training descriptors there.

With `order: 2` their spread is compared too, which makes it a Fisher vector with hard assignment.
"""

from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from rfbof.codebooks.codebook import Assignment, Codebook, CodebookSettings
from rfbof.codebooks.learning import ROWS_PER_TASK, VocabularyRecipe, learned_vocabulary, projected_sample
from rfbof.codebooks.vocabulary import TreeSettings, VocabularySettings, WordSettings
from rfbof.core.schema import Count, Floats2D, Record, require
from rfbof.core.simd import helper, kernel
from rfbof.core.stages import kept
from rfbof.core.threads import parallel_each, slices
from rfbof.descriptors.layout import BlockKind
from rfbof.descriptors.part import Evidence, Part
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import TrainingSet

f32, u64 = np.float32, np.uint64


@kernel
def _sum_residuals(
    rows: np.ndarray, slots: np.ndarray, cells: np.ndarray, n_cells: int, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By cell and slot: the sums of the residuals and of their squares, and the number of rows."""
    width = u64(rows.shape[1])
    sums = np.zeros((n_cells, len(mean), 2, rows.shape[1]), np.float32)
    counts = np.zeros((n_cells, len(mean)), np.float32)
    for tree in slots:
        for level in cells:
            for i in range(u64(len(rows))):
                cell, slot = level[i], tree[i]
                counts[cell, slot] += 1
                for k in range(width):
                    residual = f32(rows[i, k]) - mean[slot, k]
                    sums[cell, slot, 0, k] += residual
                    sums[cell, slot, 1, k] += residual * residual
    return sums, counts


@helper
def _normalise(sums: np.ndarray, count: float, deviation: np.ndarray, block: np.ndarray) -> bool:
    """Standardise one slot's sums, and take signed square roots that have unit length. False if they are all 0."""
    width = u64(len(deviation))
    for k in range(width):
        block[k] = sums[0, k] / deviation[k]
    for k in range(u64(len(block)) - width):
        block[width + k] = (sums[1, k] / (deviation[k] * deviation[k]) - count) * f32(0.5**0.5)
    mass = f32(0)
    for k in range(u64(len(block))):
        mass += abs(block[k])
    factor = f32(1 / mass) if mass else f32(0)
    for k in range(u64(len(block))):
        block[k] = np.copysign(np.sqrt(abs(block[k]) * factor), block[k])
    return bool(mass)


@kernel
def _pool(
    rows: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    n_cells: int,
    mean: np.ndarray,
    deviation: np.ndarray,
    order: int,
) -> np.ndarray:
    """Of unit length. A cell's slots count equally, so that no repeated pattern dominates, and so do the cells."""
    sums, counts = _sum_residuals(rows, slots, cells, n_cells, mean)
    blocks = np.zeros((n_cells, len(mean), order * rows.shape[1]), np.float32)
    filled = np.zeros(n_cells, np.int64)
    for cell, slot in np.ndindex(counts.shape):
        if counts[cell, slot]:
            filled[cell] += _normalise(sums[cell, slot], counts[cell, slot], deviation[slot], blocks[cell, slot])
    pooled = blocks.reshape(n_cells, -1)
    for cell in range(n_cells):
        factor = f32(1 / np.sqrt(max(filled[cell] * np.count_nonzero(filled), 1)))
        for k in range(u64(pooled.shape[1])):
            pooled[cell, k] *= factor
    return pooled


class Moments(Record):
    """The mean and standard deviation of the sampled rows in each slot."""

    mean: Floats2D
    deviation: Floats2D


@kept(Moments)
def _learned_moments(training: TrainingSet, recipe: VocabularyRecipe) -> Moments:
    rows = projected_sample(training, recipe).rows
    vocabulary = learned_vocabulary(training, recipe)
    middle = np.full((vocabulary.size, vocabulary.width), 128, np.float32)
    sums = np.zeros((vocabulary.size, 2, vocabulary.width))
    counts = np.zeros((vocabulary.size, 1))

    def measure(some: slice) -> tuple[np.ndarray, np.ndarray]:
        one_cell = np.zeros((1, len(rows[some])), np.uint32)
        return _sum_residuals(rows[some], vocabulary.assign(rows[some]), one_cell, 1, middle)

    def add(measured: tuple[np.ndarray, np.ndarray]) -> None:
        sums[:] += measured[0][0]
        counts[:] += measured[1].T

    parallel_each(measure, slices(len(rows), ROWS_PER_TASK), add)
    mean = sums[:, 0] / np.maximum(counts, 1)
    scatter = np.maximum(sums[:, 1] - counts * mean**2, 0)
    # Ten imaginary rows of average spread, and one level of noise, keep a small slot's deviation sensible.
    variance = (scatter + 10 * scatter.sum(axis=0) / counts.sum()) / (counts + 10) + 1
    return Moments(mean=(mean + 128).astype(np.float32), deviation=np.sqrt(variance).astype(np.float32))


class Residuals(Codebook):
    block_kind: ClassVar[BlockKind] = "plain"

    settings: "VLADSettings"
    moments: Moments

    @model_validator(mode="after")
    def _check_moments(self) -> Self:
        shape = self.vocabulary.size, self.vocabulary.width
        require(self.moments.mean.shape == self.moments.deviation.shape == shape, "moments")
        require(self.moments.deviation.min() > 0, "moments")
        return self

    @property
    def cell_width(self) -> int:
        return self.vocabulary.size * self.settings.order * self.vocabulary.width

    def pool(self, assignment: Assignment) -> np.ndarray:
        settings = self.settings
        cells = settings.cells(assignment.bag)
        moments = self.moments.mean, self.moments.deviation
        return _pool(assignment.rows, assignment.slots, cells, settings.n_cells, *moments, settings.order)

    def _residuals(self, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """What each row adds to its slot's sums."""
        scores = (rows - self.moments.mean[slots]) / self.moments.deviation[slots]
        return np.hstack([scores, (scores**2 - 1) * 0.5**0.5][: self.settings.order])

    def share_score(self, picture: Picture, terms: np.ndarray, slopes: np.ndarray) -> Evidence | None:
        """Unlike things share a coarse slot. So within it, a keypoint that pulls the score up gets more."""
        evidence = super().share_score(picture, terms, slopes)
        assignment = self.assign(picture)
        assert evidence
        n_places = self.settings.n_cells * self.vocabulary.size
        slopes = slopes.reshape(n_places, -1)
        lengths = np.linalg.norm(self.pool(assignment).reshape(n_places, -1), axis=1)
        for cells in self.settings.cells(assignment.bag):
            for slots in assignment.slots[:, : len(cells)]:
                places = cells * self.vocabulary.size + slots
                residuals = self._residuals(assignment.rows, slots)
                sums = np.zeros(slopes.shape)
                np.add.at(sums, places, residuals)
                # Normalising a slot is taken for one factor.
                factors = lengths / np.maximum(np.linalg.norm(sums, axis=1), 1)
                pulls = factors[places] * np.einsum("ij,ij->i", residuals, slopes[places])
                evidence.values[:] += pulls - np.bincount(places, pulls)[places] / np.bincount(places)[places]
        return evidence


class VLADSettings(WordSettings, TreeSettings, CodebookSettings):
    record: ClassVar[type[Part]] = Residuals
    uses_distances: ClassVar[bool] = True

    type: Literal["vlad"] = "vlad"
    over: Literal["words", "leaves"] = "words"
    order: Annotated[Count, Field(le=2)] = 1
    words: Count = 256
    trees: Count = 4
    depth: Count | None = 6

    def unread(self) -> dict[str, str]:
        unused = TreeSettings if self.over == "words" else WordSettings
        return dict.fromkeys(unused.model_fields, f"with `over: {self.over}`")

    def vocabulary_settings(self) -> VocabularySettings:
        return self.only(WordSettings) if self.over == "words" else self.only(TreeSettings)

    def learn(self, training: TrainingSet, **learned: Any) -> Part:
        return super().learn(training, moments=_learned_moments(training, self.recipe), **learned)
