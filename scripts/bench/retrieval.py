"""The retrieval paper's features, and search over many vectors."""

import tracemalloc
from collections.abc import Callable
from unittest.mock import patch

import cv2
import faiss
import numpy as np
from skimage.filters import gabor

import rfbof
from rfbof.classifiers.forest import ForestSettings
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.files import cache_folder
from rfbof.core.threads import serial_libraries
from rfbof.data.images import read_image, to_rgb
from rfbof.data.opening import open_named
from rfbof.descriptors.gabor import GaborFilter, gabor_bank
from rfbof.descriptors.whole_image import GlobalSettings
from rfbof.search.ranking import Collection, class_starts
from scripts.bench.measure import row, timed
from tests.twins import gabor_kernel

KERNELS = {one: gabor_kernel(one) for one in gabor_bank(5, 6, 0.05, 0.4)}


def _with_scikit_image(picture: np.ndarray, one: GaborFilter) -> list[np.ndarray]:
    return gabor(picture, one.frequency, one.angle, sigma_x=one.sigma_x, sigma_y=one.sigma_y)


def _with_opencv(picture: np.ndarray, one: GaborFilter) -> list[np.ndarray]:
    return [
        cv2.filter2D(picture, -1, part, borderType=cv2.BORDER_REFLECT)
        for part in (KERNELS[one].real, KERNELS[one].imag)
    ]


def _moments(convolve: Callable[..., list[np.ndarray]]) -> Callable[..., np.ndarray]:
    return lambda picture, bank: np.ravel([cv2.meanStdDev(cv2.magnitude(*convolve(picture, one))) for one in bank])


def extraction() -> None:
    """The peers run our code for every other feature, with their own Gabor filtering swapped in."""
    paths, settings = open_named("corel1k").paths()[::25], GlobalSettings()

    def each_image(count: int) -> tuple[float, np.ndarray]:
        seconds, vectors = timed(
            lambda: [settings.features(to_rgb(read_image(path, settings.side))) for path in paths[:count]], budget=2
        )
        return seconds / count, vectors[0]

    with serial_libraries():
        ours, vector = each_image(40)
        for name, convolve, count in (("cv2.filter2D", _with_opencv, 40), ("scikit-image", _with_scikit_image, 2)):
            with patch("rfbof.descriptors.whole_image.gabor_moments", _moments(convolve)):
                theirs, other = each_image(count)
            gap = np.abs(other / np.where(vector, vector, np.nan) - 1)
            row("Global features, an image, one thread", ours, name, theirs, f"values within {np.nanmax(gap):.1%}")


def _search(table: TrainingTable, queries: np.ndarray, count: int) -> None:
    """The collection is the real vectors, repeated with noise. The forest is grown on the real ones."""
    fit, rng, copies = ForestSettings().fit(table), np.random.default_rng(0), count // len(table.vectors)
    vectors = np.repeat(table.vectors, copies, axis=0)
    for start in range(0, count, 10_000):
        vectors[start : start + 10_000] *= rng.random((10_000, vectors.shape[1]), np.float32) + np.float32(0.5)
    collection = Collection(vectors, class_starts(np.repeat(table.labels, copies), 10), table.space)
    flat = faiss.IndexFlatL2(vectors.shape[1])
    flat.add(vectors)

    def ours(by: str) -> list[object]:
        return [collection.rank(query, fit.probabilities(query[None])[0], by, 20) for query in queries]

    theirs = timed(lambda: [flat.search(query[None], 20) for query in queries])[0] / len(queries)
    for by in ("soft", "none"):
        tracemalloc.start()
        ours(by)
        extra = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        memory = f"{extra / 1e6:.0f} MB beyond the vectors' {vectors.nbytes / 1e6:.0f} MB"
        row(
            f"A `{by}` query of {count:,} vectors",
            timed(ours, by)[0] / len(queries),
            "FAISS flat, unfiltered",
            theirs,
            memory,
        )


def search() -> None:
    """On the vectors of a default index, with a forest as the filter."""
    index = rfbof.build_index("corel1k", cache_folder() / "search.index").index
    vectors = index.vectors
    table = TrainingTable(vectors[::2].copy(), np.arange(500) // 50, np.arange(500), 10, index.encoder.layout(), 0)
    Collection(table.vectors, class_starts(table.labels, 10), table.space).rank(vectors[0], None, "none", 1)
    for count in (100_000, 1_000_000):
        _search(table, vectors[1::100], count)
