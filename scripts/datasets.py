"""The real pictures that the scripts measure on, as lists of (path, label)."""

import gzip
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from rfbof.core.files import data_folder
from rfbof.data.layouts import open_path
from rfbof.data.opening import open_named

Pictures = list[tuple[str, str]]

SETS = ("kth-tips", "neu", "flowers17", "corel", "caltech")
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.


@cache
def classes_of(name: str) -> dict[str, list[str]]:
    """Each class's pictures. Of Caltech, the first 20 classes after the 40th that have 40 pictures or more."""
    named = {"corel": "corel1k", "caltech": "caltech101"}
    dataset = open_named(named[name]) if name in named else open_path(data_folder() / name)
    paths = defaultdict(list)
    for example, path in zip(dataset.examples, dataset.paths(), strict=True):
        paths[example.label].append(str(Path(path).resolve()))
    classes = dataset.classes
    if name == "caltech":
        classes = [label for label in classes[40:] if len(paths[label]) >= 40][:20]
    return {label: paths[label] for label in classes}


def draw(name: str, n_train: int, n_test: int, seed: int) -> tuple[Pictures, Pictures]:
    """That many training pictures of each class, and up to that many others."""
    rng = np.random.default_rng(seed)
    train: Pictures = []
    test: Pictures = []
    for label, paths in classes_of(name).items():
        shuffled = [(path, label) for path in rng.permutation(paths).tolist()]
        train += shuffled[:n_train]
        test += shuffled[n_train : n_train + n_test]
    return train, test


def fashion_arrays(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The pixels and labels of the part "train" or "t10k"."""

    def read(kind: str, header_bytes: int) -> np.ndarray:
        content = gzip.decompress((FASHION_MNIST / f"{part}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def fashion_mnist(folder: Path, part: str, count: int) -> Pictures:
    """The first pictures of a part, saved in class folders."""
    pictures = []
    images, labels = fashion_arrays(part)
    for number, (pixels, label) in enumerate(zip(images[:count], labels, strict=False)):
        path = folder / part / str(label) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        pictures.append((str(path), str(label)))
    return pictures


def solar_cells() -> Pictures:
    """PyPI's elpv-dataset, with the probability of a defect as the class."""
    import elpv_dataset

    folder = Path(elpv_dataset.__file__).parent / "data"
    rows = (line.split() for line in (folder / "labels.csv").read_text().splitlines())
    return [(str(folder / path), f"{float(grade):.2f}") for path, grade, _ in rows]
