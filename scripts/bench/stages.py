"""The stages of the paper's experiment through the Python API, on Caltech classes 61 to 70, at 1× and 10× size."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cv2
import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier

import rfbof
from rfbof.core.threads import job_count, serial_libraries
from scripts.bench.measure import caltech, row, timed
from tests.vlfeat import VLFeat

CLASSES = 60, 10
SIZES = (4, 6, 8, 10)
TREES = {"max_depth": 12, "min_samples_leaf": 10, "random_state": 0}


@cache
def bags(each: int, skip: int = 0) -> tuple[list[np.ndarray], list[int]]:
    paths, labels = caltech(*CLASSES, each, skip)
    return [bag.descriptors for bag in rfbof.DenseSIFT().transform(paths)], labels


def sampled(each_bag: int, held_out: bool = False) -> tuple[np.ndarray, np.ndarray]:
    (descriptors, labels), rng = bags(6, 25) if held_out else bags(25), np.random.default_rng(0)
    parts = [bag[rng.permutation(len(bag))[:each_bag]] for bag in descriptors]
    return np.vstack(parts), np.repeat(labels, list(map(len, parts)))


def _opencv_sift(image: np.ndarray) -> object:
    frames = rfbof.dense_sift(image)[0].tolist()
    keypoints = [cv2.KeyPoint(x, y, size / 1.5, 0) for x, y, size in frames]  # OpenCV's bins are 1.5 × size wide.
    return lambda: cv2.SIFT_create().compute(image, keypoints)


def sift() -> None:
    usual = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in caltech(*CLASSES, 3)[0]]
    large = [cv2.resize(image, None, fx=10**0.5, fy=10**0.5, interpolation=cv2.INTER_CUBIC) for image in usual[::6]]
    rfbof.dense_sift(usual[0])
    with serial_libraries():
        for name, images in (("Dense SIFT, an image, one thread", usual), ("The same, 10× the pixels", large)):
            ours, theirs = (
                timed(lambda f, images: [len(f(image)) for image in images], extract, images)[0] / len(images)
                for extract in (rfbof.dense_sift, VLFeat().dense_sift)
            )
            row(name, ours, "VLFeat", theirs)
        row(
            "Dense SIFT, one image",
            timed(rfbof.dense_sift, usual[0])[0],
            "OpenCV's SIFT",
            timed(_opencv_sift(usual[0]), repeats=3)[0],
        )


def _forest_peers(n_trees: int) -> Iterator[tuple[str, RandomForestClassifier]]:
    yield "scikit-learn", RandomForestClassifier(n_trees, n_jobs=-1, **TREES)
    try:
        from sklearnex.ensemble import RandomForestClassifier as IntelForest
    except ImportError:
        return
    yield "scikit-learn-intelex", IntelForest(n_trees, n_jobs=-1, **TREES)


def _hard_accuracy(forest: RandomForestClassifier, rows: np.ndarray, labels: np.ndarray) -> float:
    votes = sum(np.eye(CLASSES[1])[tree.predict(rows).astype(int)] for tree in forest.estimators_)
    return (votes.argmax(axis=1) == labels).mean()


def forest() -> None:
    test = sampled(1000, held_out=True)
    rfbof.DescriptorForest(2).fit(*test).predict(test[0])
    for each_bag, n_trees in ((1000, 50), (10_000, 4)):
        rows, labels = sampled(each_bag)
        seconds, ours = timed(rfbof.DescriptorForest(n_trees, **TREES).fit, rows, labels)
        for name, peer in _forest_peers(n_trees):
            theirs, _ = timed(peer.fit, rows.astype(np.float32), labels)
            accuracies = f"held-out accuracy {ours.score(*test):.3f} and {_hard_accuracy(peer, *test):.3f}"
            row(f"Forest fit, {len(rows):,} rows, {n_trees} trees", seconds, name, theirs, accuracies)
            if name == "scikit-learn" and n_trees == 50:
                _traversal(ours, peer)


def _traversal(ours: rfbof.DescriptorForest, peer: RandomForestClassifier) -> None:
    images, labels = bags(25)
    for count in (10, 100):
        rows = np.vstack(images[:count])
        row(
            f"Forest `apply`, {len(rows):,} rows",
            timed(ours.apply, rows)[0],
            "scikit-learn",
            timed(peer.apply, rows)[0],
        )

    def histogram(bag: np.ndarray) -> list[np.ndarray]:
        floats = bag.astype(np.float32)
        return [np.bincount(tree.tree_.apply(floats), minlength=tree.tree_.node_count) for tree in peer.estimators_]

    codebook = rfbof.TerminalNodeCodebook(bootstrap="descriptor").fit(images, labels)
    with ThreadPoolExecutor(job_count()) as pool:
        theirs = timed(lambda: list(pool.map(histogram, images[:100])))[0]
    row("Traversal and TN histograms, 100 images", timed(codebook.transform, images[:100])[0], "scikit-learn", theirs)


def kmeans() -> None:
    images = bags(25)[0]
    rfbof.KMeansCodebook(9).fit_transform(images[:1])
    for each_bag in (1000, 10_000):
        rows = sampled(each_bag)[0]
        floats, check = rows.astype(np.float32), rows[:: each_bag // 1000].astype(np.float32)
        seconds, ours = timed(rfbof.KMeansCodebook(sample="all").fit, [rows])

        def inertia(centres: np.ndarray, check: np.ndarray = check) -> float:
            return faiss.knn(check, centres.astype(np.float32), 1)[0].sum(dtype=float)

        # FAISS trains on at most 256 rows a word unless told otherwise. That is its fastest setting, so it stays.
        theirs = faiss.Kmeans(128, 600, niter=20)
        peers = {"FAISS": (timed(theirs.train, floats)[0], theirs.centroids)}
        if each_bag == 1000:
            elapsed, model = timed(KMeans(600, init="random", n_init=1, max_iter=20, random_state=0).fit, floats)
            peers["scikit-learn"] = elapsed, model.cluster_centers_
        for name, (elapsed, centres) in peers.items():
            excess = inertia(ours.codebook_.vocabulary.words) / inertia(centres) - 1
            row(f"K-means fit, {len(rows):,} rows, 600 words", seconds, name, elapsed, f"our inertia {excess:+.2%}")
    encoders = {"FAISS": lambda bag: theirs.index.search(bag, 1)[1][:, 0], "scikit-learn": model.predict}
    for some in (images[:10], images[:100]):
        seconds = timed(ours.transform, some)[0]
        for name, nearest in encoders.items():
            elapsed = timed(lambda f, some: [np.bincount(f(bag.astype(np.float32))) for bag in some], nearest, some)[0]
            row(f"K-means encoding, {len(some)} images", seconds, name, elapsed)


def image_forest() -> None:
    images, labels = bags(25)
    forests = (kind(bootstrap="descriptor") for kind in (rfbof.OOBCodebook, rfbof.TerminalNodeCodebook))
    codebooks = [rfbof.KMeansCodebook(), *forests]
    usual = [codebook.fit_transform(images, labels) for codebook in codebooks]
    # Ten times the rows: each image's descriptors are dealt into ten bags. TN's are left out to bound the peer's time.
    large = [codebook.transform([bag[part::10] for bag in images for part in range(10)]) for codebook in codebooks[:2]]
    rfbof.ForestClassifier(2).fit(usual[0], labels).predict(usual[0])
    for name, tables, truth in (("all three methods", usual, labels), ("KMeans and OOB", large, np.repeat(labels, 10))):
        ours, theirs = (
            timed(
                lambda model, tables, y: [model.fit(table, y).predict(table) for table in tables], model, tables, truth
            )[0]
            for model in (rfbof.ForestClassifier(500), RandomForestClassifier(500, n_jobs=-1))
        )
        row(f"RF_img, {name}, {len(truth):,} images", ours, "scikit-learn", theirs)
