"""Bags in, one vector for each bag out. A bag is a `Bag` or a bare (n, d) array, of uint8 or floats."""

from rfbof.codebooks.kmeans import KMeansSettings
from rfbof.codebooks.oob import OOBSettings
from rfbof.codebooks.terminal_nodes import TerminalNodeSettings
from rfbof.codebooks.vlad import VLADSettings
from rfbof.estimators.base import RandomState
from rfbof.estimators.pooling import CodebookEstimator, Pyramid


class KMeansCodebook(CodebookEstimator):
    """A normalised histogram of nearest words, of length cells × `words`.

    Parameters
    ----------
    words : int, default=600
        The size of the vocabulary.
    iterations : int, default=20
        Rounds of k-means.
    sample : int or "all", default=1000
        Descriptors to learn from, for each bag.
    max_sample : int, default=1_000_000
        A limit on their total, unless `sample` is "all".
    root : bool, default=False
        Take RootSIFT: the square root of each descriptor divided by its sum.
    pca : int, optional
        Principal components to keep.
    whiten : float, default=0.5
        With `pca`: 0 keeps each component's variance, and 1 makes them equal.
    position : float, default=0
        Append the keypoint's x and y, with this many times the spread of an average column.
    pyramid : sequence of int or (int, int), default=(1,)
        Grids of cells to pool in, such as (1, 2) or [(1, 1), (3, 1)].
    random_state : int, RandomState or None, default=0
        Decides everything random.
    n_jobs : int, optional
        Threads to use. The default is every core, and -2 is all but one. No result depends on it.

    Attributes
    ----------
    codebook_ : Codebook
        The learned `projection` and `vocabulary`.

    Examples
    --------
    >>> import numpy as np
    >>> from rfbof import KMeansCodebook
    >>> rng = np.random.default_rng(0)
    >>> labels = [0, 1, 2] * 4
    >>> bags = [rng.normal(label, size=(100, 8)) for label in labels]
    >>> KMeansCodebook(words=10, pca=4).fit_transform(bags).shape
    (12, 10)
    """

    _kind = KMeansSettings

    def __init__(
        self,
        words: int = 600,
        *,
        iterations: int = 20,
        sample: int | str = 1000,
        max_sample: int = 1_000_000,
        root: bool = False,
        pca: int | None = None,
        whiten: float = 0.5,
        position: float = 0,
        pyramid: Pyramid = (1,),
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.words = words
        self.iterations = iterations
        super().__init__(sample, max_sample, root, pca, whiten, position, pyramid, random_state, n_jobs)


class TerminalNodeCodebook(CodebookEstimator):
    """A normalised histogram over the leaves of a forest grown on the descriptors, of length cells × leaves.

    Parameters
    ----------
    trees : int, default=50
        The number of trees.
    depth : int or None, default=12
        Their greatest depth. None sets no limit.
    min_leaf : int, default=10
        The fewest distinct descriptors in a leaf.
    bootstrap : {"image", "descriptor"}, default="image"
        What each tree draws: whole bags within each class, or single descriptors as in the paper.
    sample, max_sample, root, pca, whiten, position, pyramid, random_state, n_jobs
        As for `KMeansCodebook`.

    Attributes
    ----------
    codebook_ : Codebook
        The learned `projection` and `vocabulary`.
    classes_ : ndarray
        The classes that the trees learned.

    References
    ----------
    Proceedings of ICIM 2013, the International Conference in Inductive Modelling. See docs/methods.md.

    Examples
    --------
    >>> import numpy as np
    >>> from rfbof import TerminalNodeCodebook
    >>> rng = np.random.default_rng(0)
    >>> labels = [0, 1, 2] * 4
    >>> bags = [rng.normal(label, size=(100, 8)) for label in labels]
    >>> TerminalNodeCodebook(trees=5, depth=1).fit_transform(bags, labels).shape
    (12, 10)
    """

    _kind = TerminalNodeSettings

    def __init__(
        self,
        trees: int = 50,
        *,
        depth: int | None = 12,
        min_leaf: int = 10,
        bootstrap: str = "image",
        sample: int | str = 1000,
        max_sample: int = 1_000_000,
        root: bool = False,
        pca: int | None = None,
        whiten: float = 0.5,
        position: float = 0,
        pyramid: Pyramid = (1,),
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.trees = trees
        self.depth = depth
        self.min_leaf = min_leaf
        self.bootstrap = bootstrap
        super().__init__(sample, max_sample, root, pca, whiten, position, pyramid, random_state, n_jobs)


class OOBCodebook(CodebookEstimator):
    """Histograms of the descriptors' class probabilities, of length cells × (classes − 1) × `bins`.

    `fit_transform` counts only the votes of trees that left a descriptor out, so it differs from
    `fit().transform()`, as in scikit-learn's `TargetEncoder`. Use `fit_transform` on training bags; a Pipeline does.

    Parameters
    ----------
    trees, depth, min_leaf, bootstrap
        As for `TerminalNodeCodebook`.
    bins : int, default=16
        Bins in each class's histogram.
    panels : int, default=4
        With the image bootstrap, a new bag is judged by the out-of-bag trees of this many training bags in turn, so
        that it has as few voters as they had. With 0 every tree judges it.
    sample, max_sample, root, pca, whiten, position, pyramid, random_state, n_jobs
        As for `KMeansCodebook`.

    Attributes
    ----------
    codebook_ : Codebook
        The learned `projection` and `vocabulary`.
    classes_ : ndarray
        The classes that the trees learned.

    References
    ----------
    Proceedings of ICIM 2013, the International Conference in Inductive Modelling. See docs/methods.md.

    Examples
    --------
    >>> import numpy as np
    >>> from rfbof import OOBCodebook
    >>> rng = np.random.default_rng(0)
    >>> labels = [0, 1, 2] * 4
    >>> bags = [rng.normal(label, size=(100, 8)) for label in labels]
    >>> OOBCodebook(bins=4).fit_transform(bags, labels).shape
    (12, 8)
    """

    _kind = OOBSettings

    def __init__(
        self,
        trees: int = 50,
        *,
        bins: int = 16,
        panels: int = 4,
        depth: int | None = 12,
        min_leaf: int = 10,
        bootstrap: str = "image",
        sample: int | str = 1000,
        max_sample: int = 1_000_000,
        root: bool = False,
        pca: int | None = None,
        whiten: float = 0.5,
        position: float = 0,
        pyramid: Pyramid = (1,),
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.trees = trees
        self.bins = bins
        self.panels = panels
        self.depth = depth
        self.min_leaf = min_leaf
        self.bootstrap = bootstrap
        super().__init__(sample, max_sample, root, pca, whiten, position, pyramid, random_state, n_jobs)


class VLADCodebook(CodebookEstimator):
    """How a bag's descriptors differ from the training ones in each slot, of length cells × slots × `order` × d.

    Parameters
    ----------
    words, iterations
        As for `KMeansCodebook`, with 256 words by default.
    over : {"words", "leaves"}, default="words"
        The slots: k-means words, or the leaves of a forest, which needs labels.
    order : {1, 2}, default=1
        With 2 the spread is compared as well as the mean, which makes it a Fisher vector with hard assignment.
    trees, depth, min_leaf, bootstrap
        As for `TerminalNodeCodebook`, with 4 trees of depth 6 by default.
    sample, max_sample, root, pca, whiten, position, pyramid, random_state, n_jobs
        As for `KMeansCodebook`.

    Attributes
    ----------
    codebook_ : Codebook
        The learned `projection` and `vocabulary`, and the `moments` of each slot.

    Examples
    --------
    >>> import numpy as np
    >>> from rfbof import VLADCodebook
    >>> rng = np.random.default_rng(0)
    >>> labels = [0, 1, 2] * 4
    >>> bags = [rng.normal(label, size=(100, 8)) for label in labels]
    >>> VLADCodebook(words=4, order=2).fit_transform(bags).shape
    (12, 64)
    """

    _kind = VLADSettings

    def __init__(
        self,
        words: int = 256,
        *,
        over: str = "words",
        order: int = 1,
        iterations: int = 20,
        trees: int = 4,
        depth: int | None = 6,
        min_leaf: int = 10,
        bootstrap: str = "image",
        sample: int | str = 1000,
        max_sample: int = 1_000_000,
        root: bool = False,
        pca: int | None = None,
        whiten: float = 0.5,
        position: float = 0,
        pyramid: Pyramid = (1,),
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.words = words
        self.over = over
        self.order = order
        self.iterations = iterations
        self.trees = trees
        self.depth = depth
        self.min_leaf = min_leaf
        self.bootstrap = bootstrap
        super().__init__(sample, max_sample, root, pca, whiten, position, pyramid, random_state, n_jobs)
