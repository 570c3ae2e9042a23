"""The KMeans method glued together from VLFeat, OpenCV and scikit-learn. As a program: MODEL FOLDER..."""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from tests.vlfeat import VLFeat

VLFEAT = VLFeat()


def describe(path: str) -> np.ndarray:
    grey = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
    if (shrink := 480 / max(grey.shape)) < 1:
        grey = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return VLFEAT.dense_sift(grey)[1]


def histograms(words: KMeans, paths: list[str]) -> list[np.ndarray]:
    def histogram(path: str) -> np.ndarray:
        nearest = words.predict(describe(path).astype(np.float32))
        return np.bincount(nearest, minlength=600) / len(nearest)

    words._n_threads = 1  # One image to a core is this stack's fastest arrangement.
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(histogram, paths))


def fit(paths: list[str], labels: list[int]) -> tuple[KMeans, RandomForestClassifier]:
    sample = np.vstack([describe(path)[::50] for path in paths[::2]]).astype(np.float32)
    words = KMeans(600, init="random", n_init=1, max_iter=20).fit(sample)
    return words, RandomForestClassifier(500, n_jobs=-1).fit(histograms(words, paths), labels)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    codebook, classifier = pickle.loads(Path(sys.argv[1]).read_bytes())
    pictures = [str(path) for folder in sys.argv[2:] for path in sorted(Path(folder).glob("*.jpg"))]
    print(*classifier.predict(histograms(codebook, pictures)), sep="\n")
