"""Building an index, or bringing one up to date. Only pictures whose bytes it has not seen are described."""

from dataclasses import dataclass, replace

import numpy as np

from rfbof.classifiers.classifier import Classifier
from rfbof.classifiers.space import fit_space
from rfbof.classifiers.training_table import TrainingTable
from rfbof.core.errors import RfbofError, bullets
from rfbof.core.stages import Memory
from rfbof.data.datasets import Dataset
from rfbof.data.images import unreadable_images
from rfbof.data.screening import with_digests
from rfbof.methods.encoder import Encoder, learn_encoders
from rfbof.methods.encoding import encode_tables
from rfbof.methods.fitting import labelled_pictures
from rfbof.methods.method import Method
from rfbof.search.index import Index
from rfbof.search.ranking import class_starts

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
    return any(part.counts_out_of_bag for part in method.part_settings)


def _is_reusable(old: Index, method: Method, seed: int, dataset: Dataset) -> bool:
    if (old.method.features, old.seed) != (method.features, seed):
        return False
    if _counts_out_of_bag(method):  # Its filter learns from out-of-bag vectors, which are not stored.
        return False
    parts = method.part_settings
    classes = {example.label for example in dataset.examples} - {""}
    if any(part.uses_labels for part in parts) and classes != set(old.classes):
        return False
    is_outgrown = old.learned_from < min(ENOUGH_TO_LEARN_FROM, len(dataset.examples) / OUTGROWN_FACTOR)
    return not (is_outgrown and any(part.samplings() for part in parts))


def _without_unreadable(dataset: Dataset, known: set[str]) -> tuple[Dataset, list[str]]:
    """Also without the classes that then have no picture."""
    unseen = [example for example in dataset.examples if example.digest not in known]
    broken = {unseen[i]: reason for i, reason in unreadable_images(dataset.paths(unseen)).items()}
    examples = [example for example in dataset.examples if example not in broken]
    if not examples:
        raise RfbofError(f"None of the pictures can be read:{bullets(broken.values())}")
    classes = dict.fromkeys(example.label for example in examples if example.label)
    return replace(dataset.keep(examples), classes=tuple(classes)), list(broken.values())


def _updated_vectors(dataset: Dataset, old: Index) -> np.ndarray:
    old_rows = {digest: row for row, digest in enumerate(old.digests)}
    vectors = old.vectors[[old_rows.get(example.digest, 0) for example in dataset.examples]]
    new_rows = [row for row, example in enumerate(dataset.examples) if example.digest not in old_rows]
    paths = dataset.paths(dataset.examples[row] for row in new_rows)
    vectors[new_rows] = encode_tables([old.encoder], paths)[0]
    return vectors


def _fit_filter(
    dataset: Dataset, vectors: np.ndarray, encoder: Encoder, method: Method, seed: int
) -> Classifier | None:
    if len(dataset.classes) < 2:
        return None
    examples = [example for example in dataset.examples if example.label]
    labels = dataset.labels(examples)
    groups = dataset.groups(examples)
    table = TrainingTable(vectors[: len(examples)], labels, groups, len(dataset.classes), encoder.layout(), seed)
    return method.classifier.fit(table)


def update_index(dataset: Dataset, method: Method, seed: int, old: Index | None = None) -> Update:
    dataset = with_digests(dataset.keep(dataset.by_class(dataset.examples)))
    reusable = old if old and _is_reusable(old, method, seed, dataset) else None
    known = set(reusable.digests) if reusable else set()
    dataset, unreadable = _without_unreadable(dataset, known)
    images = [example.image for example in dataset.examples]
    digests = [example.digest for example in dataset.examples]
    starts = class_starts(dataset.labels(dataset.examples), len(dataset.classes))

    memory = Memory()
    if reusable:
        encoder = reusable.encoder
        vectors = _updated_vectors(dataset, reusable)
    else:
        pictures = labelled_pictures(dataset, dataset.examples, seed)
        (encoder,) = learn_encoders([method.features], pictures, memory).values()
        (vectors,) = encode_tables([encoder], pictures.images, memory, training=True)

    if (
        reusable
        and (reusable.method, reusable.digests) == (method, digests)
        and np.array_equal(reusable.starts, starts)
    ):
        classifier = reusable.classifier
    else:
        classifier = _fit_filter(dataset, vectors, encoder, method, seed)
    if _counts_out_of_bag(method):  # Described again as a query would be, so that a picture finds itself.
        (vectors,) = encode_tables([encoder], dataset.paths(), memory)

    index = Index(
        method=method,
        seed=seed,
        encoder=encoder.for_new_images(),
        learned_from=reusable.learned_from if reusable else len(images),
        root=str(dataset.root.resolve()),
        images=images,
        digests=digests,
        classes=dataset.classes,
        starts=starts,
        vectors=vectors,
        space=fit_space(vectors, encoder.layout()),
        classifier=classifier,
    )
    reused = sum(digest in known for digest in digests)
    removed = len(set(old.images) - set(images)) if old else 0
    return Update(index, len(images) - reused, reused, removed, unreadable)
