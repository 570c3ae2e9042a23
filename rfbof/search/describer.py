"""What an index learns once, from a sample of its pictures, and describes every picture with."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from rfbof.core.schema import Bytes2D, Floats2D, KeyRecord, Settings, require
from rfbof.core.seeds import generator
from rfbof.core.stages import Memory
from rfbof.core.threads import parallel_map
from rfbof.data.datasets import Dataset, Example
from rfbof.data.groups import place_in_class
from rfbof.data.images import Reader, UnreadableImage, unreadable_images
from rfbof.data.screening import file_digest
from rfbof.methods.encoder import Encoder, learn_encoders
from rfbof.methods.encoding import encode_tables
from rfbof.methods.fitting import labelled_pictures
from rfbof.methods.method import Method
from rfbof.search.landmarks import STORED, Detected, LandmarkCodebook, detect, learn_landmark_codebook
from rfbof.search.segments import DIGEST_BYTES, digest_rows

# Learning cannot be resumed, so it is kept short. Large files are slow to decode.
MOST_PICTURES, MOST_FILE_BYTES, LEAST_PICTURES = 1000, 300 * 10**6, 30
LANDMARK_PICTURES = 100
TAUGHT_SHARE = 0.75  # A codebook that learns from labels leaves the rest for the filter's trial.
# A codebook from a few pictures serves many badly, so it is learned again once the collection outgrows it.
OUTGROWN_FACTOR, ENOUGH_TO_LEARN_FROM = 10, 200


class Plan(Settings):
    method: Method
    seed: int
    keypoints: bool

    @property
    def counts_out_of_bag(self) -> bool:
        return any(part.counts_out_of_bag for part in self.method.part_settings)

    @property
    def learns(self) -> bool:
        return any(part.samplings() for part in self.method.part_settings)


class Teaching(KeyRecord):
    """The labels that a codebook learned from. `vectors` are those pictures' out-of-bag ones, where it has such."""

    classes: tuple[str, ...]
    digests: Bytes2D
    vectors: Floats2D | None = None


class Describer(KeyRecord):
    plan: Plan
    encoder: Encoder
    learned_among: int  # How many pictures the index had then.
    teaching: Teaching | None = None
    codebook: LandmarkCodebook | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.encoder.check_storable()
        if self.teaching:
            count = len(self.teaching.digests)
            require(self.teaching.digests.shape == (count, DIGEST_BYTES), "digests")
            vectors = self.teaching.vectors
            require(vectors is None or vectors.shape == (count, self.encoder.width), "vectors")
        return self

    def has_encoder_for(self, plan: Plan, dataset: Dataset) -> bool:
        if (self.plan.method.features, self.plan.seed) != (plan.method.features, plan.seed):
            return False
        if self.teaching and set(self.teaching.classes) != set(dataset.classes):
            return False
        if self.teaching and len(self.teaching.digests) >= self.learned_among:  # No trial would be possible.
            return False
        is_outgrown = self.learned_among < min(ENOUGH_TO_LEARN_FROM, len(dataset.examples) / OUTGROWN_FACTOR)
        return not (is_outgrown and plan.learns)

    def suits(self, plan: Plan, dataset: Dataset) -> bool:
        return self.has_encoder_for(plan, dataset) and plan.keypoints == bool(self.codebook)

    def with_plan(self, plan: Plan) -> "Describer":
        return Describer(**{**dict(self), "plan": plan})


def _sample(dataset: Dataset, file_sizes: np.ndarray, plan: Plan) -> list[Example]:
    """In a random order. For a codebook that learns from labels, the classes take turns."""
    order = generator(plan.seed, "index sample").permutation(len(dataset.examples))
    count = max(LEAST_PICTURES, np.count_nonzero(file_sizes[order[:MOST_PICTURES]].cumsum() <= MOST_FILE_BYTES))
    if plan.method.uses_labels:
        order = order[np.argsort(place_in_class(dataset.labels(dataset.examples)[order]), kind="stable")]
        count = max(min(count, round(TAUGHT_SHARE * len(order))), len(dataset.classes) + 1)
    return [dataset.examples[number] for number in order[:count]]


def _learn_encoder(dataset: Dataset, sample: Sequence[Example], plan: Plan, memory: Memory) -> Describer:
    sample = dataset.by_class(sample)
    pictures = labelled_pictures(dataset, sample, plan.seed)
    (encoder,) = learn_encoders([plan.method.features], pictures, memory).values()
    teaching = None
    if plan.method.uses_labels:
        digests = digest_rows(parallel_map(file_digest, dataset.paths(sample)))
        vectors = None
        if plan.counts_out_of_bag:
            (vectors,) = encode_tables([encoder], pictures.images, memory, training=True)
        teaching = Teaching(classes=dataset.classes, digests=digests, vectors=vectors)
    return Describer(
        plan=plan, encoder=encoder.for_new_images(), learned_among=len(dataset.examples), teaching=teaching
    )


def _learn_from_readable(dataset: Dataset, sample: Sequence[Example], plan: Plan, memory: Memory) -> Describer:
    """Pictures are checked only once one has failed, which spares most folders a pass."""
    while True:
        try:
            return _learn_encoder(dataset, sample, plan, memory)
        except UnreadableImage:
            broken = unreadable_images(dataset.paths(sample))
            if len(broken) in (0, len(sample)):
                raise
            sample = [example for number, example in enumerate(sample) if number not in broken]


def learn_describer(
    dataset: Dataset, file_sizes: np.ndarray, plan: Plan, memory: Memory, kept: Describer | None = None
) -> Describer:
    """With `kept`, its encoder stays."""
    sample = _sample(dataset, file_sizes, plan)
    describer = kept or _learn_from_readable(dataset, sample, plan, memory)

    def keypoints(path: str) -> Detected | None:
        try:
            return detect(Reader(path), describer.encoder.reading, STORED, memory)
        except UnreadableImage:  # The pass that describes it names it.
            return None

    codebook = None
    if plan.keypoints:
        found = parallel_map(keypoints, dataset.paths(sample[:LANDMARK_PICTURES]), "finding keypoints")
        codebook = learn_landmark_codebook([one for one in found if one])
    return Describer(**{**dict(describer), "plan": plan, "codebook": codebook})
