"""The `sample` dataset: generated pictures of shapes in clutter, for demos and tests. It is not real data."""

import hashlib
import shutil
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock
from PIL import Image

from rfbof.core.files import cache_folder
from rfbof.core.seeds import generator

CLASSES = ("cross", "grid", "rings", "star", "triangle")
IMAGES_PER_CLASS = 40
HEIGHT, WIDTH = 96, 128


def _strokes(shape: str) -> list[np.ndarray]:
    """Closed outlines inside the unit circle, as complex points."""
    if shape == "cross":
        return [np.array([0.25 + 1j, -0.25 + 1j, -0.25 - 1j, 0.25 - 1j]) * turn for turn in (1, 1j)]
    if shape == "grid":
        return [np.array([at + 0.8j, at - 0.8j]) * turn for at in (-0.75, -0.25, 0.25, 0.75) for turn in (1, 1j)]
    if shape == "rings":
        return [radius * np.exp(2j * np.pi * np.arange(40) / 40) for radius in (0.55, 1)]
    points, stride = (5, 2) if shape == "star" else (3, 1)
    return [-1j * np.exp(2j * np.pi * stride * np.arange(points) / points)]


def draw_sample(shape: str, number: int) -> np.ndarray:
    rng = generator(0, "sample", shape, number)
    picture = cv2.resize(rng.uniform(110, 230, (3, 4, 3)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    picture = picture.clip(0, 255).astype(np.uint8)

    def draw(outline: np.ndarray, colour: np.ndarray) -> None:
        points = np.rint(np.stack([outline.real, outline.imag], axis=1)).astype(np.int32)
        cv2.polylines(picture, [points], True, colour.tolist(), 2, cv2.LINE_AA)

    for _ in range(7):
        start = complex(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT))
        draw(np.array([start, start + complex(*rng.normal(0, 22, 2))]), rng.uniform(20, 170, 3))
    centre = complex(WIDTH / 2, HEIGHT / 2) + complex(*rng.uniform(-12, 12, 2))
    pose, colour = rng.uniform(20, 36) * np.exp(1j * rng.normal(0, 0.3)), rng.uniform(0, 120, 3)
    colour[CLASSES.index(shape) % 3] += 70
    for outline in _strokes(shape):
        draw(centre + pose * outline, colour)
    return (picture + rng.normal(0, 5, picture.shape)).clip(0, 255).astype(np.uint8)


def sample_root() -> Path:
    """The folder of the `sample` dataset, with a subfolder of 40 generated pictures for each of 5 classes.

    They are drawn on first use, into the cache, since the data folder may be read-only.

    Returns
    -------
    Path

    Examples
    --------
    >>> from rfbof.data.sample import sample_root
    >>> len(list(sample_root().glob("star/*.png")))
    40
    """
    root = cache_folder() / f"sample-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]}"
    if not root.is_dir():
        root.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(root.with_suffix(".lock")):
            if not root.is_dir():
                work = root.with_suffix(".partial")
                shutil.rmtree(work, ignore_errors=True)
                for shape in CLASSES:
                    (work / shape).mkdir(parents=True)
                    for number in range(IMAGES_PER_CLASS):
                        Image.fromarray(draw_sample(shape, number)).save(
                            work / shape / f"{number:02}.png", compress_level=1
                        )
                work.rename(root)
    return root
