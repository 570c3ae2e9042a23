"""The `vectors` method: features that the user computed elsewhere, for experiments."""

import hashlib
import io
import os
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import model_validator

from rfbof.core.errors import RfbofError, abridged
from rfbof.descriptors.layout import Block, BlockKind
from rfbof.descriptors.part import Description, Part, PartSettings
from rfbof.descriptors.picture import Picture
from rfbof.descriptors.training_set import TrainingSet

HOW_TO_SAVE = "Save it with numpy.savez(path, images=list_of_paths, vectors=table)."


def _content(path: str) -> tuple[bytes, str]:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise RfbofError(f"{path} cannot be read: {error.strerror}.") from error
    return content, hashlib.sha256(content).hexdigest()[:32]


def _spelling(name: str | bytes) -> str:
    return os.path.normpath(unicodedata.normalize("NFC", os.fsdecode(name)).replace("\\", "/"))


@lru_cache(maxsize=8)
def _read(path: str, digest: str) -> tuple[dict[str, int], np.ndarray]:
    """Each picture's row, and the table."""
    content, found = _content(path)
    if found != digest:
        raise RfbofError(f"{path} is not the same as when the run began.")
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            names = list(map(_spelling, arrays["images"].tolist()))
            vectors = arrays["vectors"].astype(np.float32, casting="same_kind")
    except MemoryError:
        raise
    except Exception as error:  # Damage surfaces as almost anything in zipfile and NumPy.
        raise RfbofError(f"{path} should hold `images` as text and `vectors` as numbers. {HOW_TO_SAVE}") from error
    if vectors.ndim != 2 or len(vectors) != len(names) or not vectors.size:
        raise RfbofError(f"{path} has {len(names):,} images and vectors of shape {vectors.shape}, not a row for each.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise RfbofError(f"{path} lists these images twice: {abridged(repeated, 4)}.")
    if len(broken := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise RfbofError(f"{path} has NaN or infinity for {abridged((names[row] for row in broken), 4)}.")
    return {name: row for row, name in enumerate(names)}, vectors


class GivenVectors(Part):
    settings: "VectorSettings"
    root: str

    def layout(self) -> list[Block]:
        _, vectors = _read(self.settings.path, self.settings.digest)
        return [Block(name="vectors", width=vectors.shape[1], kind=self.settings.kind, weight=self.settings.weight)]

    def describe(self, picture: Picture) -> Description:
        rows, vectors = _read(self.settings.path, self.settings.digest)
        name = _spelling(os.path.relpath(str(picture.reader.source), self.root))
        if name not in rows:
            raise RfbofError(
                f"{self.settings.path} has no vector for {name}. Its `images` should be relative to {self.root}, "
                f"but the first is {next(iter(rows))}."
            )
        return Description(vectors[rows[name]], is_blank=False)


class VectorSettings(PartSettings):
    record: ClassVar[type[Part]] = GivenVectors
    describes_any_picture: ClassVar[bool] = False

    type: Literal["vectors"] = "vectors"
    path: str
    digest: str = ""
    kind: BlockKind = "plain"

    @model_validator(mode="before")
    @classmethod
    def _pin_file(cls, data: Any) -> Any:
        """The digest becomes a setting, and so part of every key."""
        if not isinstance(data, Mapping) or "path" not in data:
            return data
        path = Path(str(data["path"])).expanduser().absolute()
        if not path.is_file():
            raise ValueError(f"there is no file {path}")
        return {**data, "path": str(path), "digest": _content(str(path))[1]}

    @property
    def side(self) -> int:
        return 1

    def learn(self, training: TrainingSet) -> GivenVectors:
        if not training.root:
            raise RfbofError("Given vectors are found by their pictures' names in a dataset. Use `rfbof run`.")
        if self.kind == "histogram" and _read(self.path, self.digest)[1].min() < 0:
            raise RfbofError(f"{self.path} has negative values, so its `kind` cannot be histogram.")
        return GivenVectors(settings=self, root=training.root)
