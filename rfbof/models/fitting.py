"""Fitting any number of methods on one training set. Experiments, `train` and `index` all come through here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rfbof.codebooks.learning import Store, learn_codebooks, no_store
from rfbof.core.progress import stage
from rfbof.data.images import Mirrored, Source
from rfbof.descriptors.bags import LazyBags
from rfbof.descriptors.memo import Memo
from rfbof.descriptors.whole_image import GlobalSettings
from rfbof.models.encoding import Encoder, encode_tables
from rfbof.models.method import Method
from rfbof.models.model import Model
from rfbof.models.training_table import TrainingTable

TABLE_BYTES = 2**30  # Training vectors held at once, unless one method alone needs more.


@dataclass(frozen=True)
class Fitted:
    """Methods that differ only in their classifier, with the training vectors that they share."""

    encoder: Encoder
    table: TrainingTable
    models: dict[Method, Model]


def learn_encoders(
    methods: Sequence[Method],
    images: Sequence[Source],
    labels: np.ndarray,
    groups: np.ndarray,
    seed: int,
    memo: Memo | None = None,
    store: Store = no_store,
) -> list[Encoder]:
    kinds = [part for method in methods for _, part in method.parts if not isinstance(part, GlobalSettings)]
    learned = learn_codebooks(kinds, lambda source: LazyBags(images, source, memo), labels, groups, seed, store)
    return [
        Encoder(
            parts={name: part if isinstance(part, GlobalSettings) else learned[part] for name, part in method.parts}
        )
        for method in methods
    ]


def _batches(encoders: list[Encoder], n_rows: int) -> list[list[int]]:
    batches: list[list[int]] = []
    room = 0
    for number, encoder in enumerate(encoders):
        size = 4 * n_rows * encoder.width
        if size > room:
            batches.append([])
            room = TABLE_BYTES
        batches[-1].append(number)
        room -= size
    return batches


def fit_methods(
    methods: Sequence[Method],
    images: Sequence[Source],
    labels: Sequence[str],
    classes: Sequence[str],
    seed: int,
    memo: Memo | None = None,
    store: Store = no_store,
) -> Iterator[list[Fitted]]:
    """Yield the fitted methods in batches that fit in memory. The methods must agree on `mirror`."""
    copies, numbers = 1 + methods[0].mirror, {name: number for number, name in enumerate(classes)}
    sources = [*images, *(map(Mirrored, images) if copies > 1 else ())]
    codes, groups = np.tile([numbers[label] for label in labels], copies), np.tile(np.arange(len(images)), copies)
    families: dict[object, list[Method]] = {}
    for method in dict.fromkeys(methods):
        families.setdefault(method.parts, []).append(method)
    members = list(families.values())
    encoders = learn_encoders([family[0] for family in members], sources, codes, groups, seed, memo, store)

    def finish(number: int, vectors: np.ndarray) -> Fitted:
        encoder = encoders[number].for_new_images()
        table = TrainingTable(vectors, codes, len(classes), encoder.groups(), seed, copies)
        with stage("classifier"):
            fits = {method: method.classifier.fit(table) for method in members[number]}
        return Fitted(
            encoder,
            table,
            {m: Model(classes=tuple(classes), encoder=encoder, classifier=fit) for m, fit in fits.items()},
        )

    for batch in _batches(encoders, len(sources)):
        yield list(
            map(finish, batch, encode_tables([encoders[number] for number in batch], sources, training=True, memo=memo))
        )


def fit_method(
    method: Method,
    images: Sequence[Source],
    labels: Sequence[str],
    classes: Sequence[str],
    seed: int,
    memo: Memo | None = None,
) -> Model:
    (fitted,) = next(fit_methods([method], images, labels, classes, seed, memo))
    return fitted.models[method]
