"""Sampling and learning for any number of codebooks on one training set, with equal stages run once."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Protocol, TypeVar

import numpy as np

from rfbof.codebooks.base import DescriptorSettings, Moments
from rfbof.codebooks.codebook import Codebook, CodebookKind
from rfbof.codebooks.projection import Projection, ProjectionSettings, fit_projection
from rfbof.codebooks.sampling import Sample, Sampling, draw_sample
from rfbof.codebooks.vlad import measure_moments
from rfbof.codebooks.vocabulary import Lesson, TreeSettings, Vocabulary, WordSettings
from rfbof.core.progress import stage
from rfbof.core.schema import Record, Settings
from rfbof.core.threads import blocks, parallel_map
from rfbof.descriptors.bags import Extraction

Learned = TypeVar("Learned", bound=Record)


class Store(Protocol):
    """Returns what these settings gave before on this training set, or else computes it."""

    def __call__(
        self, kind: type[Learned], settings: Sequence[Settings], compute: Callable[[], Learned]
    ) -> Learned: ...


def no_store(kind: type[Learned], settings: Sequence[Settings], compute: Callable[[], Learned]) -> Learned:
    return compute()


def _project(sample: Sample, projection: Projection) -> np.ndarray:
    if projection.keeps_bytes and sample.rows.dtype == np.uint8:
        return sample.rows

    def project(block: slice) -> np.ndarray:
        return projection.apply(sample.rows[block], None if sample.positions is None else sample.positions[block])

    with stage("projection"):
        return np.concatenate(list(parallel_map(project, blocks(len(sample.rows), 32768))))


def learn_codebooks(
    wanted: Sequence[CodebookKind],
    bags: Callable[[Extraction], Sequence[Any]],
    labels: np.ndarray,
    groups: np.ndarray,
    seed: int,
    store: Store = no_store,
) -> dict[CodebookKind, Codebook]:
    """`labels` numbers each bag's class from 0. Bags of one group are drawn together by an image bootstrap."""

    def from_one_sample(kinds: list[CodebookKind]) -> dict[CodebookKind, Codebook]:
        quota = kinds[0].descriptors.quota(len(labels))

        @cache
        def sample() -> Sample:
            source, positions = kinds[0].descriptors.only(Extraction), any(kind.descriptors.position for kind in kinds)
            with stage("sample"):
                return draw_sample(bags(source), quota, seed, positions=positions)

        @cache
        def projection(descriptors: DescriptorSettings) -> Projection:
            # Scaling each column by itself is only for float descriptors that go straight to trees.
            def fit() -> Projection:
                same_scale = sample().rows.dtype == np.uint8 or any(kind.uses_distances for kind in kinds)
                return fit_projection(sample(), descriptors.only(ProjectionSettings), seed, keep_distances=same_scale)

            return store(Projection, [descriptors], fit)

        @cache
        def lesson(descriptors: DescriptorSettings) -> Lesson:
            rows = _project(sample(), projection(descriptors))
            return Lesson(rows, sample().counts, quota, labels, groups, int(labels.max()) + 1, seed)

        @cache
        def vocabulary(descriptors: DescriptorSettings, learner: WordSettings | TreeSettings) -> Vocabulary:
            return store(Vocabulary, [descriptors, learner], lambda: learner.learn(lesson(descriptors)))

        def measure(descriptors: DescriptorSettings, learner: WordSettings | TreeSettings) -> Moments:
            return measure_moments(lesson(descriptors).rows, vocabulary(descriptors, learner))

        moments = cache(lambda *key: store(Moments, key, partial(measure, *key)))
        return {
            kind: Codebook(
                settings=kind,
                projection=projection(kind.descriptors),
                vocabulary=vocabulary(kind.descriptors, kind.vocabulary_settings()),
                moments=moments(kind.descriptors, kind.vocabulary_settings()) if kind.needs_moments else None,
            )
            for kind in kinds
        }

    by_sample: dict[tuple[Settings, Settings], list[CodebookKind]] = {}
    for kind in wanted:
        by_sample.setdefault((kind.descriptors.only(Extraction), kind.descriptors.only(Sampling)), []).append(kind)
    return {kind: learned for kinds in by_sample.values() for kind, learned in from_one_sample(kinds).items()}
