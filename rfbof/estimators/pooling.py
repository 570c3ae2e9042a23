"""What the codebook estimators share: they hand their bags to the stages that the commands run on pictures."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from rfbof.codebooks.codebook import CodebookSettings
from rfbof.codebooks.learning import DescriptorSettings
from rfbof.core.errors import RfbofError
from rfbof.core.threads import use_jobs
from rfbof.data.images import Reading
from rfbof.data.sources import source_name
from rfbof.descriptors.part import Part
from rfbof.descriptors.training_set import LabelledPictures, TrainingSet
from rfbof.estimators.bags import GivenBags, LazyBags, as_pictures
from rfbof.estimators.base import RandomState, TakesItems, arguments_of, groups_of, number_labels, seed_of
from rfbof.estimators.columns import column_names, with_layout
from rfbof.methods.encoder import Encoder
from rfbof.methods.encoding import encode_tables

Pyramid = Sequence[int | tuple[int, int]]

NO_READING = Reading(side=1)  # Bags are not read.


def _indexable(bags: Iterable[Any]) -> Sequence[Any]:
    return bags if isinstance(bags, Sequence) else list(bags)


def _names(bags: Sequence[Any]) -> list[str]:
    if isinstance(bags, LazyBags):
        return [source_name(image, number) for number, image in enumerate(bags.images)]
    return [f"bag {number}" for number in range(len(bags))]


class _Pooler(TransformerMixin, TakesItems):
    _kind: ClassVar[type[CodebookSettings]]

    def __init__(
        self,
        sample: int | str,
        max_sample: int,
        root: bool,
        pca: int | None,
        whiten: float,
        position: float,
        pyramid: Pyramid,
        random_state: RandomState,
        n_jobs: int | None,
    ) -> None:
        self.sample = sample
        self.max_sample = max_sample
        self.root = root
        self.pca = pca
        self.whiten = whiten
        self.position = position
        self.pyramid = pyramid
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _settings(self) -> CodebookSettings:
        descriptors = DescriptorSettings.of(
            extractor=GivenBags(), **arguments_of(self, DescriptorSettings.model_fields)
        )
        return self._kind.of(descriptors=descriptors, **arguments_of(self, self._kind.model_fields))

    def _learn(self, bags: Sequence[Any], y: Any, groups: Any) -> Part:
        if not len(bags):
            raise RfbofError("There are no bags to learn from.")
        settings = self._settings()
        labels = np.zeros(len(bags), int)
        if y is not None and settings.uses_labels:
            self.classes_, labels = number_labels(y, len(bags))
        n_classes = int(labels.max()) + 1
        seed = seed_of(self.random_state)
        items = LabelledPictures(as_pictures(bags), labels, groups_of(groups, len(bags)), n_classes, seed)
        with use_jobs(self.n_jobs):
            learned = settings.learn(TrainingSet(items, NO_READING, mirror=False, samplings=settings.samplings()))
        self.codebook_ = learned.for_new_images()
        return learned

    def _pool(self, codebook: Part, bags: Sequence[Any], training: bool) -> np.ndarray:
        encoder = Encoder(reading=NO_READING, parts={"codebook": codebook})
        with use_jobs(self.n_jobs):
            (table,) = encode_tables([encoder], as_pictures(bags), training=training, names=_names(bags))
        return with_layout(table, encoder.layout())

    def fit(self, X: Iterable[Any], y: Any = None, groups: Any = None) -> Self:
        """Learn the vocabulary. An image bootstrap draws the bags that have the same value in `groups` together."""
        self._learn(_indexable(X), y, groups)
        return self

    def fit_transform(self, X: Iterable[Any], y: Any = None, groups: Any = None) -> np.ndarray:
        bags = _indexable(X)
        return self._pool(self._learn(bags, y, groups), bags, training=True)

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        check_is_fitted(self, "codebook_")
        return self._pool(self.codebook_, _indexable(X), training=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The codebook's type and each column's number, such as "kmeans_3"."""
        check_is_fitted(self, "codebook_")
        return column_names(self.codebook_.layout())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(RfbofError):  # A mistake in the arguments is for `fit` to name.
            tags.target_tags.required = self._settings().uses_labels
        return tags


def _with_row_index(table: Any, bags: Any) -> Any:
    if hasattr(table, "iloc") and getattr(bags, "row_index", None) is not None:
        table.index = bags.row_index
    return table


class CodebookEstimator(_Pooler, auto_wrap_output_keys=None):
    """scikit-learn makes a data frame of what `_Pooler` returns. This gives it the index that the pictures had."""

    def fit_transform(self, X: Iterable[Any], y: Any = None, groups: Any = None) -> np.ndarray:
        """Learn the vocabulary, and return a float32 row for each training bag."""
        return _with_row_index(super().fit_transform(X, y, groups), X)

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        """A float32 row for each new bag."""
        return _with_row_index(super().transform(X), X)
