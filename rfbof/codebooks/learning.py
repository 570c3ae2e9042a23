"""The stages by which a codebook learns: a projection from the sample, and a vocabulary from the projected sample."""

from typing import NamedTuple

import numpy as np

from rfbof.codebooks.projection import Projection, ProjectionSettings, fit_projection
from rfbof.codebooks.vocabulary import ProjectedSample, Vocabulary, VocabularySettings
from rfbof.core.progress import timed
from rfbof.core.stages import kept, shared
from rfbof.core.threads import parallel_map, slices
from rfbof.descriptors.sampling import Sampling
from rfbof.descriptors.training_set import TrainingSet

ROWS_PER_TASK = 32768


class DescriptorSettings(ProjectionSettings, Sampling):
    """A config's `descriptors`."""


class VocabularyRecipe(NamedTuple):
    """Every setting that a vocabulary depends on."""

    descriptors: DescriptorSettings
    keep_distances: bool
    vocabulary: VocabularySettings


@kept(Projection)
def learned_projection(training: TrainingSet, descriptors: DescriptorSettings, keep_distances: bool) -> Projection:
    sample = training.sample(descriptors.only(Sampling))
    return fit_projection(sample, descriptors.only(ProjectionSettings), training.seed, keep_distances=keep_distances)


@shared
def _projected_rows(training: TrainingSet, sampling: Sampling, projection: Projection) -> np.ndarray:
    sample = training.sample(sampling)
    if projection.keeps_bytes and sample.rows.dtype == np.uint8:
        return sample.rows

    def project(rows: slice) -> np.ndarray:
        return projection.apply(sample.rows[rows], None if sample.positions is None else sample.positions[rows])

    with timed("projection"):
        return np.concatenate(parallel_map(project, slices(len(sample.rows), ROWS_PER_TASK)))


def projected_sample(training: TrainingSet, recipe: VocabularyRecipe) -> ProjectedSample:
    sampling = recipe.descriptors.only(Sampling)
    projection = learned_projection(training, recipe.descriptors, recipe.keep_distances)
    rows = _projected_rows(training, sampling, projection)
    return ProjectedSample(rows, training.sample(sampling).counts, training.quota(sampling))


@kept(Vocabulary)
def learned_vocabulary(training: TrainingSet, recipe: VocabularyRecipe) -> Vocabulary:
    return recipe.vocabulary.learn_vocabulary(projected_sample(training, recipe), training)
