"""Training one model, with an estimate of its error on new images."""

from collections.abc import Sequence

import numpy as np

from rfbof.classifiers.metrics import balanced_error
from rfbof.core.progress import bar
from rfbof.core.stages import Memory
from rfbof.data.datasets import Dataset, Example
from rfbof.data.splits import Folds, Split
from rfbof.methods.encoding import strictly
from rfbof.methods.fitting import fit_method, labelled_pictures
from rfbof.methods.method import Method
from rfbof.methods.model import Estimate, Model

FOLDS = 5
ENOUGH_HELD_OUT = 400  # More folds than this needs would cost time and hardly change the estimate.


def _enough_folds(dataset: Dataset, seed: int) -> list[Split]:
    splits: list[Split] = []
    for split in Folds(dataset, FOLDS, seed):
        if split.test and sum(len(one.test) for one in splits) < ENOUGH_HELD_OUT:
            splits.append(split)
    return splits


def train_model(dataset: Dataset, method: Method, seed: int, *, estimate: bool = True) -> Model:
    """The estimate is cross-validated with the codebooks refitted, since a forest codebook has seen the labels."""
    memory = Memory()
    splits = _enough_folds(dataset, seed) if estimate else []

    def fit(examples: Sequence[Example]) -> Model:
        model = fit_method(method, labelled_pictures(dataset, examples, seed), dataset.classes, memory)
        progress.update()
        return model

    predicted = []
    with bar("training", len(splits) + 1, "fit", overall=True) as progress:
        for split in splits:
            answers = strictly(fit(split.train).stream(dataset.paths(split.test), memory))
            predicted += [answer.probabilities.argmax() for answer in answers]
        model = fit(dataset.by_class(dataset.examples))
    update: dict[str, object] = {"training_digests": tuple(example.digest for example in dataset.examples)}
    if splits:
        labels = dataset.labels([example for split in splits for example in split.test])
        wrong = np.array(predicted) != labels
        update["estimate"] = Estimate(
            error=float(wrong.mean()),
            balanced_error=balanced_error(labels, wrong),
            n_images=len(wrong),
            folds=len(splits),
        )
    return model.model_copy(update=update)
