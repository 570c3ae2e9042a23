"""Whether stored pictures show a query's scene, from another place or in another light.

Few words survive that. So for a few candidates the descriptors are rebuilt, and each meets its nearest in the query.
"""

import itertools

import cv2
import numpy as np

from rfbof.codebooks.vocabulary import Vocabulary
from rfbof.methods.geometry import fit_affine, mark_most_agreeing
from rfbof.search.landmarks import Detected, LandmarkCodebook, Unpacked, as_rebuilt, from_corner

MOST_PAIRS = 200
LEAST_AGREEING = 6
TOLERANCE = 5.0  # In pixels of the stored picture.


def _best_pairs(partners: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Rows (query's keypoint, stored keypoint), nearest first. None of the query's is used twice."""
    order = np.argsort(gaps, kind="stable")
    firsts = np.sort(np.unique(partners[order], return_index=True)[1])
    chosen = order[firsts[:MOST_PAIRS]]
    return np.column_stack([partners[chosen], chosen])


def scene_matches(query: Detected, stored: Unpacked, codebook: LandmarkCodebook) -> np.ndarray:
    """For each stored picture, how many places one affine transform carries the query's onto."""
    counts = np.zeros(len(stored.counts), int)
    if not len(query.keypoints.frames):
        return counts
    own = as_rebuilt(query.keypoints.descriptors)
    own_frames = from_corner(query.keypoints.frames)
    rebuilt = codebook.rebuilt(stored)
    frames = stored.frames()
    partners = Vocabulary(words=own).assign(rebuilt)[0]
    differences = cv2.absdiff(own[partners], rebuilt).astype(np.float32) if len(rebuilt) else rebuilt
    gaps = np.einsum("ij,ij->i", differences, differences)
    for picture, (start, stop) in enumerate(itertools.pairwise(stored.starts.tolist())):
        pairs = _best_pairs(partners[start:stop], gaps[start:stop])
        agrees = np.empty(len(pairs), bool)
        if mark_most_agreeing(own_frames, frames[start:stop], pairs, agrees) >= LEAST_AGREEING:
            first, second = pairs[agrees].T
            counts[picture] = fit_affine(own_frames[first, :2], frames[start + second, :2], TOLERANCE).matches
    return counts
