"""An index in format 1, which is one record, and what today's parts are made of it."""

from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.classifiers.kinds import AnyClassifier
from rfbof.classifiers.space import Space
from rfbof.core.schema import Floats2D, Ints1D, Record, require, within
from rfbof.methods.encoder import Encoder
from rfbof.methods.method import Method
from rfbof.search.describer import Describer, Plan, Teaching
from rfbof.search.fitting import Scales
from rfbof.search.segments import NO_CLASS, UNKNOWN, Segments, digest_rows, in_memory


class Format1Index(Record):
    """Class c has the rows `starts[c]:starts[c + 1]`, and pictures in no class come last."""

    method: Method
    seed: int
    encoder: Encoder
    learned_from: int
    root: str
    images: list[str]
    digests: list[str]
    classes: tuple[str, ...]
    starts: Ints1D
    vectors: Floats2D
    space: Space
    classifier: AnyClassifier | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        n_rows, width = self.vectors.shape
        require(0 < len(self.images) == len(self.digests) == n_rows, "vectors")
        require(width == self.encoder.width == len(self.space.scale), "vectors")
        require(len(self.starts) == len(self.classes) + 1 and within(self.starts, n_rows + 1), "classes")
        require(self.starts[0] == 0 and (np.diff(self.starts) >= 0).all(), "classes")
        require(not self.classifier or self.classifier.shape == (width, len(self.classes)), "classifier")
        return self

    def describer(self) -> Describer:
        plan = Plan(method=self.method, seed=self.seed, keypoints=True)
        teaching = (
            Teaching(classes=self.classes, digests=digest_rows(self.digests)) if plan.method.uses_labels else None
        )
        return Describer(plan=plan, encoder=self.encoder, learned_among=self.learned_from, teaching=teaching)

    def scales(self) -> Scales:
        return Scales(space=self.space, coder=None, fitted_among=len(self.images))

    def segments(self) -> Segments:
        labels = np.searchsorted(self.starts, np.arange(len(self.images)), side="right") - 1
        labels[labels == len(self.classes)] = NO_CLASS
        return in_memory(
            self.images,
            {
                "labels": labels.astype(np.int32),
                "digests": digest_rows(self.digests),
                "stamps": np.full((len(labels), 3), UNKNOWN, np.int64),
                "vectors": self.vectors,
            },
        )
