"""Building an index, or bringing one up to date. Only pictures whose bytes it has not seen are described."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfbof.codebooks.codebook import Codebook
from rfbof.core.errors import RfbofError, bullets
from rfbof.core.progress import track
from rfbof.data.datasets import Dataset, Example
from rfbof.data.screening import unreadable_images, with_digests
from rfbof.descriptors.memo import Memo
from rfbof.models.encoding import encode, encode_tables
from rfbof.models.fitting import learn_encoders
from rfbof.models.index import Index
from rfbof.models.method import Method
from rfbof.models.ranking import class_starts
from rfbof.models.space import fit_space
from rfbof.models.training_table import TrainingTable

# A codebook from a few pictures serves many badly, so it is learned again once the collection outgrows it.
OUTGROWN_FACTOR, ENOUGH_TO_LEARN_FROM = 10, 200


@dataclass(frozen=True)
class Update:
    index: Index
    described: int
    reused: int
    removed: int
    unreadable: list[str]


def _counts_out_of_bag(method: Method) -> bool:
    return any(part.type == "oob" for _, part in method.parts)


def _is_reusable(old: Index, method: Method, seed: int, examples: Sequence[Example]) -> bool:
    codebooks = [part for part in old.encoder.parts.values() if isinstance(part, Codebook)]
    outgrown = codebooks and old.learned_from < min(ENOUGH_TO_LEARN_FROM, len(examples) / OUTGROWN_FACTOR)
    # A forest codebook knows its classes. An OOB filter also needs out-of-bag vectors, which are not stored.
    other_classes = {example.label for example in examples} - {""} != set(old.classes)
    outdated = _counts_out_of_bag(method) or (other_classes and any(part.vocabulary.trees for part in codebooks))
    return (old.method.parts, old.seed) == (method.parts, seed) and not outgrown and not outdated


def update_index(dataset: Dataset, method: Method, seed: int, old: Index | None = None) -> Update:
    dataset = with_digests(dataset.keep(dataset.by_class(dataset.examples)))
    reusable = old if old and _is_reusable(old, method, seed, dataset.examples) else None
    known = {digest: row for row, digest in enumerate(reusable.digests)} if reusable else {}
    unseen = [example for example in dataset.examples if example.digest not in known]
    broken = {unseen[i]: reason for i, reason in unreadable_images(dataset.paths(unseen)).items()}
    examples = [example for example in dataset.examples if example not in broken]
    if not examples:
        raise RfbofError(f"None of the pictures can be read:{bullets(broken.values())}")
    classes = tuple(name for name in Counter(example.label for example in examples) if name)
    numbers = {name: number for number, name in enumerate((*classes, ""))}
    labels = np.array([numbers[example.label] for example in examples])

    new_rows, memo = [row for row, example in enumerate(examples) if example.digest not in known], Memo()
    paths = dataset.paths(examples[row] for row in new_rows)
    encoder = (
        reusable.encoder if reusable else learn_encoders([method], paths, labels, np.arange(len(labels)), seed, memo)[0]
    )
    vectors = np.empty((len(examples), encoder.width), np.float32)
    stream = track(encode([encoder], paths, training=not reusable, memo=memo), "indexing", len(paths))
    for row, encoded in zip(new_rows, stream, strict=True):
        vectors[row] = encoded.vectors[0]
    for row, example in enumerate(examples):
        if reusable and example.digest in known:
            vectors[row] = reusable.vectors[known[example.digest]]

    starts, images = class_starts(labels, len(classes)), [example.image for example in examples]
    table = TrainingTable(vectors[: starts[-1]], labels[: starts[-1]], len(classes), encoder.groups(), seed)
    unchanged = reusable and not new_rows and reusable.method == method and np.array_equal(reusable.starts, starts)
    if reusable and unchanged and reusable.digests == [example.digest for example in examples]:
        classifier = reusable.classifier
    else:
        classifier = method.classifier.fit(table) if len(classes) > 1 else None
    if _counts_out_of_bag(method):
        vectors = encode_tables([encoder], paths, memo=memo)[0]  # As a query is described, so a picture finds itself.
    index = Index(
        method=method,
        seed=seed,
        encoder=encoder.for_new_images(),
        learned_from=reusable.learned_from if reusable else len(examples),
        root=str(dataset.root.resolve()),
        images=images,
        digests=[example.digest for example in examples],
        classes=classes,
        starts=starts,
        vectors=vectors,
        space=fit_space(vectors, encoder.groups()),
        classifier=classifier,
    )
    removed = len(set(old.images) - set(images)) if old else 0
    return Update(index, len(new_rows), len(examples) - len(new_rows), removed, list(broken.values()))
