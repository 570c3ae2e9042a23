"""VLAD: how the descriptors in each word or leaf differ from the training descriptors there.

With `order: 2` their spread is compared too, which makes it a Fisher vector with hard assignment.
"""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from rfbof.codebooks.base import Assignment, CodebookSettings, Moments
from rfbof.codebooks.vocabulary import TreeSettings, Vocabulary, WordSettings
from rfbof.core.schema import Count
from rfbof.core.simd import kernel
from rfbof.core.threads import blocks, parallel_map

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


@kernel
def _normalise(sums: np.ndarray, counts: np.ndarray, deviation: np.ndarray, order: int) -> np.ndarray:
    """Standardise and take signed square roots. Each slot gets unit length, so that no repeated pattern dominates."""
    n_cells, n_slots, _, width = sums.shape
    out = np.zeros((n_cells, n_slots, order * width), np.float32)
    for cell in range(n_cells):
        for slot in range(n_slots):
            count = counts[cell, slot]
            if count:
                block = out[cell, slot]
                for k in range(u64(width)):
                    block[k] = sums[cell, slot, 0, k] / deviation[slot, k]
                for k in range(u64(width * (order - 1))):
                    spread = sums[cell, slot, 1, k] / (deviation[slot, k] * deviation[slot, k]) - count
                    block[u64(width) + k] = spread * f32(0.5**0.5)
                mass = f32(0)
                for k in range(u64(len(block))):
                    mass += abs(block[k])
                factor = f32(1 / mass) if mass else f32(0)
                for k in range(u64(len(block))):
                    block[k] = np.copysign(np.sqrt(abs(block[k]) * factor), block[k])
    return out


def measure_moments(rows: np.ndarray, vocabulary: Vocabulary) -> Moments:
    middle = np.full((vocabulary.size, rows.shape[1]), 128, np.float32)

    def measure(block: slice) -> tuple[np.ndarray, np.ndarray]:
        cells = np.zeros((1, len(rows[block])), np.uint32)
        return _sum_residuals(rows[block], vocabulary.assign(rows[block]), cells, 1, middle)

    sums, counts = np.zeros((len(middle), 2, rows.shape[1])), np.zeros((len(middle), 1))
    for part, count in parallel_map(measure, blocks(len(rows), 32768)):
        sums += part[0]
        counts += count.T
    mean = sums[:, 0] / np.maximum(counts, 1)
    scatter = np.maximum(sums[:, 1] - counts * mean**2, 0)
    # Ten imaginary rows of average spread, and one level of noise, keep a small slot's deviation sensible.
    variance = (scatter + 10 * scatter.sum(axis=0) / counts.sum()) / (counts + 10) + 1
    return Moments(mean=(mean + 128).astype(np.float32), deviation=np.sqrt(variance).astype(np.float32))


class VLADSettings(WordSettings, TreeSettings, CodebookSettings):
    column_kind: ClassVar[Literal["histogram", "plain"]] = "plain"
    uses_distances: ClassVar[bool] = True
    needs_moments: ClassVar[bool] = True

    type: Literal["vlad"] = "vlad"
    over: Literal["words", "leaves"] = "words"
    order: Annotated[Count, Field(le=2)] = 1
    words: Count = 256
    trees: Count = 4
    depth: Count | None = 6

    def vocabulary_settings(self) -> WordSettings | TreeSettings:
        return self.only(WordSettings) if self.over == "words" else self.only(TreeSettings)

    def cell_width(self, vocabulary: Vocabulary) -> int:
        return vocabulary.size * self.order * vocabulary.width

    def pool(self, assignment: Assignment, moments: Moments | None) -> np.ndarray:
        assert moments
        sums, counts = _sum_residuals(
            assignment.rows, assignment.slots, self.cells(assignment.bag), self.n_cells, moments.mean
        )
        cells = _normalise(sums, counts, moments.deviation, self.order).reshape(self.n_cells, -1)
        cells /= np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1e-12)
        return cells / max(np.linalg.norm(cells), np.float32(1e-12))
