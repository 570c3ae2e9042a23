"""Training one model, with an estimate of its error on new images."""

import numpy as np

from rfbof.core.progress import bar
from rfbof.data.datasets import Dataset, Example
from rfbof.data.splits import fold
from rfbof.descriptors.memo import Memo
from rfbof.models.encoding import chunks, encode
from rfbof.models.fitting import fit_method
from rfbof.models.method import Method
from rfbof.models.model import Estimate, Model

FOLDS = 5
ENOUGH_HELD_OUT = 400  # More folds than this needs would cost time and hardly change the estimate.


def balanced_error(labels: np.ndarray, wrong: np.ndarray) -> float:
    classes = np.unique(labels, return_inverse=True)[1]
    return float((np.bincount(classes, wrong) / np.bincount(classes)).mean())


def train_model(dataset: Dataset, method: Method, seed: int, *, estimate: bool = True) -> Model:
    """The estimate is cross-validated with the codebooks refitted, since a forest codebook has seen the labels."""
    memo = Memo()

    def fit(examples: tuple[Example, ...]) -> Model:
        labels = [example.label for example in examples]
        model = fit_method(method, dataset.paths(examples), labels, dataset.classes, seed, memo)
        progress.update()
        return model

    splits = []
    held_out: list[str] = []
    for split in (fold(dataset, FOLDS, seed, number) for number in range(FOLDS * estimate)):
        if split.test and len(held_out) < ENOUGH_HELD_OUT:
            splits.append(split)
            held_out += [example.label for example in split.test]
    predicted: list[str] = []
    with bar("training", len(splits) + 1, "fit", overall=True) as progress:
        for split in splits:
            model = fit(split.train)
            for chunk in chunks(encode([model.encoder], dataset.paths(split.test), memo=memo)):
                predicted += list(model.classes_[model.classify(chunk).argmax(axis=1)])
        model = fit(dataset.by_class(dataset.examples))
    update: dict[str, object] = {"training_digests": tuple(example.digest for example in dataset.examples)}
    if splits:
        wrong = np.array(predicted) != np.array(held_out)
        balanced = balanced_error(np.array(held_out), wrong)
        update["estimate"] = Estimate(
            error=float(wrong.mean()), balanced_error=balanced, n_images=len(wrong), folds=len(splits)
        )
    return model.model_copy(update=update)
