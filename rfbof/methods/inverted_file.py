"""For each word, the pictures that have it. A query then reads only the lists of its own words.

Word w is in the pictures `owners[word_starts[w]:word_starts[w + 1]]`.
"""

import numpy as np

from rfbof.core.simd import kernel


@kernel
def invert(starts: np.ndarray, words: np.ndarray, n_words: int) -> tuple[np.ndarray, np.ndarray]:
    """`word_starts` and `owners`, by a counting sort. Picture i has the sorted `words[starts[i]:starts[i + 1]]`."""
    word_starts = np.zeros(n_words + 1, np.int32)
    for picture in range(len(starts) - 1):
        for i in range(starts[picture], starts[picture + 1]):
            word_starts[words[i] + 1] += i == starts[picture] or words[i] != words[i - 1]
    for word in range(n_words):
        word_starts[word + 1] += word_starts[word]
    owners = np.empty(word_starts[-1], np.int32)
    ends = word_starts.copy()
    for picture in range(len(starts) - 1):
        for i in range(starts[picture], starts[picture + 1]):
            if i == starts[picture] or words[i] != words[i - 1]:
                owners[ends[words[i]]] = picture
                ends[words[i]] += 1
    return word_starts, owners


def rarity_of(counts: np.ndarray, n_pictures: int) -> np.ndarray:
    """The inverse document frequency of words that are in `counts` of the pictures."""
    return np.log((n_pictures + 1) / np.maximum(counts, 1)).astype(np.float32)


@kernel
def shortlist(
    words: np.ndarray,
    word_starts: np.ndarray,
    owners: np.ndarray,
    rarity: np.ndarray,
    lengths: np.ndarray,
    excluded: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` pictures that share most of these sorted words, rare ones above all, and their scores."""
    scores = np.zeros(len(lengths), np.float32)
    for i, word in enumerate(words):
        if i == 0 or word != words[i - 1]:
            weight = rarity[word]
            for owner in owners[word_starts[word] : word_starts[word + 1]]:
                if owner < len(scores):  # A mapped list is too long to validate beforehand.
                    scores[owner] += weight
    best, best_scores = np.zeros(count, np.int64), np.zeros(count, np.float32)
    weakest = 0
    for picture in range(len(scores)):
        if scores[picture] > best_scores[weakest] * lengths[picture] and picture != excluded:
            best[weakest], best_scores[weakest] = picture, scores[picture] / lengths[picture]
            for place in range(count):
                if best_scores[place] < best_scores[weakest]:
                    weakest = place
    found = 0
    for place in range(count):
        best[found], best_scores[found] = best[place], best_scores[place]
        found += best_scores[place] > 0
    return best[:found], best_scores[:found]
