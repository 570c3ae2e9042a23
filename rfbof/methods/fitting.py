"""Fitting any number of methods on one training set. Experiments, `train` and `index` all come through here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rfbof.classifiers.packed import Table
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.checkpoints import Checkpoints
from rfbof.core.progress import timed
from rfbof.core.stages import Memory, Store
from rfbof.data.datasets import Dataset, Example
from rfbof.descriptors.training_set import LabelledPictures, with_mirrors
from rfbof.methods import tables
from rfbof.methods.encoder import Encoder, learn_encoders
from rfbof.methods.method import Features, Method
from rfbof.methods.model import Model


@dataclass(frozen=True)
class Fitted:
    """Methods that differ only in their classifier, with the training vectors that they share."""

    encoder: Encoder
    table: TrainingTable
    models: dict[Method, Model]


def labelled_pictures(dataset: Dataset, examples: Sequence[Example], seed: int, key: str = "") -> LabelledPictures:
    """Pictures in no class are given a class of their own, after the others."""
    labels = dataset.labels(examples)
    n_classes = max(len(dataset.classes), int(labels.max()) + 1)
    groups = dataset.groups(examples)
    return LabelledPictures(dataset.paths(examples), labels, groups, n_classes, seed, key, str(dataset.root))


def _batches(encoders: dict[Features, Encoder], n_pictures: int) -> Iterator[list[Features]]:
    """Those whose training vectors are made in one pass: they agree on mirroring, and fit in memory together."""
    for mirror in (False, True):
        batch: list[Features] = []
        used = 0
        for features in (one for one in encoders if one.mirror == mirror):
            size = tables.float_bytes(encoders[features], n_pictures, mirror)
            if batch and used + size > tables.TABLE_BYTES:
                yield batch
                batch, used = [], 0
            batch.append(features)
            used += size
        if batch:
            yield batch


def _fit_classifiers(
    methods: Sequence[Method], encoder: Encoder, vectors: Table, pictures: LabelledPictures, classes: Sequence[str]
) -> Fitted:
    labels = with_mirrors(pictures.labels, methods[0].mirror)
    groups = with_mirrors(pictures.groups, methods[0].mirror)
    table = TrainingTable(vectors, labels, groups, len(classes), encoder.layout(), pictures.seed)
    models = {}
    with timed("classifier"):
        for method in methods:
            models[method] = Model(classes=tuple(classes), encoder=encoder, classifier=method.classifier.fit(table))
    return Fitted(encoder, table, models)


def fit_methods(
    methods: Sequence[Method],
    pictures: LabelledPictures,
    classes: Sequence[str],
    memory: Memory | None = None,
    cache: Store | None = None,
    checkpoints: Checkpoints | None = None,
) -> Iterator[list[Fitted]]:
    """Yield the fitted methods, in batches that fit in memory. `checkpoints` are for one method alone."""
    families = defaultdict(list)
    for method in dict.fromkeys(methods):
        method.check_size(len(pictures.images), len(classes))
        families[method.features].append(method)
    encoders = learn_encoders(list(families), pictures, memory, cache or checkpoints)
    for method in methods:
        method.check_size(len(pictures.images), len(classes), encoders[method.features].width)
    for batch in _batches(encoders, len(pictures.images)):
        in_pass = [encoders[features] for features in batch]
        made = tables.training_tables(in_pass, pictures, batch[0].mirror, memory, checkpoints)
        # Each table is handed over, so that the caller can free it before the next batch's are made.
        yield [
            _fit_classifiers(families[features], encoders[features].for_new_images(), made.pop(0), pictures, classes)
            for features in batch
        ]


def fit_method(
    method: Method,
    pictures: LabelledPictures,
    classes: Sequence[str],
    memory: Memory | None = None,
    checkpoints: Checkpoints | None = None,
) -> Model:
    (fitted,) = next(fit_methods([method], pictures, classes, memory, checkpoints=checkpoints))
    return fitted.models[method]
