"""Bags in, one vector for each bag out.

Every codebook takes `Bag`s or bare (n, d) arrays, of uint8 or floats, and these arguments:

- `sample`, `max_sample`: descriptors to learn from, for each bag (or "all") and in total.
- `root`, `pca`, `whiten`, `position`: RootSIFT, PCA, and the keypoint's place as two more features.
- `pyramid`: grids to pool in, such as (1, 2) or [(1, 1), (3, 1)].
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from rfbof.codebooks.base import DescriptorSettings
from rfbof.codebooks.codebook import Codebook, CodebookKind
from rfbof.codebooks.kmeans import KMeansSettings
from rfbof.codebooks.learning import learn_codebooks
from rfbof.codebooks.oob import OOBSettings
from rfbof.codebooks.terminal_nodes import TerminalNodeSettings
from rfbof.codebooks.vlad import VLADSettings
from rfbof.core.errors import RfbofError
from rfbof.core.threads import parallel_map, use_jobs
from rfbof.data.images import image_name
from rfbof.descriptors.bags import LazyBags, as_bag
from rfbof.estimators.base import RandomState, TakesItems, number_labels, seed_of, settings_of
from rfbof.models.encoding import warn_blank

Pyramid = Sequence[int | tuple[int, int]]


def _indexable(bags: Iterable[Any]) -> Sequence[Any]:
    return bags if isinstance(bags, Sequence) else list(bags)


class _Codebook(TransformerMixin, TakesItems):
    _kind: ClassVar[type[CodebookKind]]
    random_state: RandomState
    n_jobs: int | None

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _learn(self, bags: Sequence[Any], y: Any, groups: Any) -> Codebook:
        if not len(bags):
            raise RfbofError("There are no bags to learn from.")
        settings: Any = settings_of(self, self._kind, descriptors=settings_of(self, DescriptorSettings))
        labels = np.zeros(len(bags), int)
        if y is not None and "trees" in type(settings.vocabulary_settings()).model_fields:
            self.classes_, labels = number_labels(y, len(bags))
        groups = np.arange(len(bags)) if groups is None else number_labels(groups, len(bags))[1]
        with use_jobs(self.n_jobs):
            learned = learn_codebooks([settings], lambda _: bags, labels, groups, seed_of(self.random_state))[settings]
        self.codebook_ = learned.for_new_images()
        return learned

    def _pool(self, codebook: Codebook, bags: Sequence[Any], training: bool) -> np.ndarray:
        def pool(number: int) -> bool:
            bag = as_bag(bags[number])
            table[number] = codebook.pool(bag, number if training else None)
            return not len(bag.descriptors)

        table = np.empty((len(bags), codebook.groups()[0].width), np.float32)
        with use_jobs(self.n_jobs):
            for number in np.flatnonzero(list(parallel_map(pool, range(len(bags))))).tolist():
                warn_blank(image_name(bags.images[number], number) if isinstance(bags, LazyBags) else f"bag {number}")
        return table

    def fit(self, X: Iterable[Any], y: Any = None, groups: Any = None) -> Self:
        """Learn the vocabulary. An image bootstrap draws bags with the same `groups` value together."""
        self._learn(_indexable(X), y, groups)
        return self

    def fit_transform(self, X: Iterable[Any], y: Any = None, groups: Any = None) -> np.ndarray:
        bags = _indexable(X)
        return self._pool(self._learn(bags, y, groups), bags, training=True)

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        check_is_fitted(self, "codebook_")
        return self._pool(self.codebook_, _indexable(X), training=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "codebook_")
        return np.array([f"{self.codebook_.settings.type}_{i}" for i in range(self.codebook_.width)], object)


class KMeansCodebook(_Codebook):
    """A normalised histogram of nearest words: shape (bags, cells × words)."""

    _kind = KMeansSettings

    def __init__(
        self, words: int = 600, *, iterations: int = 20, sample: int | str = 1000, max_sample: int = 1_000_000,
        root: bool = False, pca: int | None = None, whiten: float = 0.5, position: float = 0, pyramid: Pyramid = (1,),
        random_state: RandomState = 0, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())


class TerminalNodeCodebook(_Codebook):
    """A normalised histogram over the leaves of a forest grown on the descriptors: shape (bags, cells × leaves)."""

    _kind = TerminalNodeSettings

    def __init__(
        self, trees: int = 50, *, depth: int | None = 12, min_leaf: int = 10, bootstrap: str = "image",
        sample: int | str = 1000, max_sample: int = 1_000_000,
        root: bool = False, pca: int | None = None, whiten: float = 0.5, position: float = 0, pyramid: Pyramid = (1,),
        random_state: RandomState = 0, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())


class OOBCodebook(_Codebook):
    """Histograms of the descriptors' class probabilities: shape (bags, cells × (classes − 1) × bins).

    `fit_transform` counts only the votes of trees that left a descriptor out, so it differs from
    `fit().transform()`, as in scikit-learn's `TargetEncoder`. Use `fit_transform` on training bags; a Pipeline does.
    """

    _kind = OOBSettings

    def __init__(
        self, trees: int = 50, *, bins: int = 16, depth: int | None = 12, min_leaf: int = 10, bootstrap: str = "image",
        sample: int | str = 1000, max_sample: int = 1_000_000,
        root: bool = False, pca: int | None = None, whiten: float = 0.5, position: float = 0, pyramid: Pyramid = (1,),
        random_state: RandomState = 0, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())


class VLADCodebook(_Codebook):
    """Residuals pooled `over` "words" or forest "leaves": shape (bags, cells × slots × order × d)."""

    _kind = VLADSettings

    def __init__(
        self, words: int = 256, *, over: str = "words", order: int = 1, iterations: int = 20,
        trees: int = 4, depth: int | None = 6, min_leaf: int = 10, bootstrap: str = "image",
        sample: int | str = 1000, max_sample: int = 1_000_000,
        root: bool = False, pca: int | None = None, whiten: float = 0.5, position: float = 0, pyramid: Pyramid = (1,),
        random_state: RandomState = 0, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self._keep(locals())
