"""K-means on uint8 rows, with whole-number centres. Every sum is exact, so any CPU and thread count agree."""

import numpy as np

from rfbof.codebooks.nearest import WordSearch
from rfbof.core.progress import track
from rfbof.core.seeds import generator
from rfbof.core.simd import kernel
from rfbof.core.threads import parallel_map, serial_libraries, slices

LEAST_ROWS_PER_WORD, MOST_ROWS_PER_WORD = 32, 512
u64 = np.uint64


@kernel
def _move_rows(rows: np.ndarray, before: np.ndarray, after: np.ndarray, sums: np.ndarray) -> int:
    """Update each word's sum for the rows that changed word, and return how many did."""
    moved = 0
    for i in range(u64(len(rows))):
        if before[i] != after[i]:
            moved += 1
            row, loser, winner = rows[i], sums[before[i]], sums[after[i]]
            for k in range(u64(len(row))):
                loser[k] -= row[k]
            for k in range(u64(len(row))):
                winner[k] += row[k]
    return moved


def _iterate(rows: np.ndarray, words: np.ndarray, iterations: int, rng: np.random.Generator) -> np.ndarray:
    n_words = len(words)
    tasks = [rows[some] for some in slices(len(rows), 8192)]
    # Rows start in a spare word, so that the first round is a move like any other.
    assigned = np.full(len(rows), n_words, np.uint32)
    sums = np.zeros((n_words + 1, rows.shape[1]), np.int64)
    for _ in track(range(iterations), "k-means", iterations, "round"):
        with serial_libraries():
            nearest = np.concatenate(parallel_map(WordSearch(words).nearest, tasks))
        if not _move_rows(rows, assigned, nearest, sums):
            break
        assigned = nearest
        counts = np.bincount(assigned, minlength=n_words)
        words = np.rint(sums[:-1] / np.maximum(counts, 1)[:, None]).astype(np.uint8)
        words[counts == 0] = rows[rng.integers(len(rows), size=np.count_nonzero(counts == 0))]
    return words


def fit_words(rows: np.ndarray, n_words: int, iterations: int, seed: int) -> np.ndarray:
    """Run Lloyd's algorithm from random rows, and return (n_words, d) uint8 centres.

    The early rounds only move words to roughly the right place, which a subset does as well. So the first 40% of
    them see an eighth of the rows, the next 40% half, and the last 20% all, up to 512 rows for each word.
    """
    rng = generator(seed, "k-means")
    words = rows[rng.choice(len(rows), n_words, replace=False)]
    early = 2 * iterations // 5
    for share, rounds in ((8, early), (2, early), (1, iterations - 2 * early)):
        size = max(min(len(rows), MOST_ROWS_PER_WORD * n_words) // share, LEAST_ROWS_PER_WORD * n_words)
        subset = rows if size >= len(rows) else rows[np.sort(rng.choice(len(rows), size, replace=False))]
        words = _iterate(subset, words, rounds, rng)
    return words
