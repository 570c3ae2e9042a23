"""Classical image recognition and retrieval with random-forest codebooks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use, which keeps Numba and scikit-learn out of `rfbof --help`.
_HOMES = {
    "api.classifiers": ("evaluate", "train"),
    "api.experiments": ("run",),
    "api.indexes": ("build_index", "find_duplicates"),
    "core.errors": ("RfbofError", "RfbofWarning"),
    "descriptors.bags": ("Bag",),
    "descriptors.sift": ("dense_sift",),
    "estimators.classifiers": ("ForestClassifier", "ImageClassifier", "KernelSVM", "LinearClassifier"),
    "estimators.codebooks": ("KMeansCodebook", "OOBCodebook", "TerminalNodeCodebook", "VLADCodebook"),
    "estimators.descriptors": ("DenseColour", "DenseSIFT", "GlobalFeatures", "SlidingWindows"),
    "estimators.networks": ("NetworkFeatures", "NetworkTokens"),
    "estimators.forest": ("DescriptorForest",),
    "methods.explain": ("explain",),
    "methods.model": ("Model", "load"),
    "search.index": ("Index", "load_index"),
}
__all__ = [name for names in _HOMES.values() for name in names]

if TYPE_CHECKING:
    from rfbof.api.classifiers import evaluate as evaluate
    from rfbof.api.classifiers import train as train
    from rfbof.api.experiments import run as run
    from rfbof.api.indexes import build_index as build_index
    from rfbof.api.indexes import find_duplicates as find_duplicates
    from rfbof.core.errors import RfbofError as RfbofError
    from rfbof.core.errors import RfbofWarning as RfbofWarning
    from rfbof.descriptors.bags import Bag as Bag
    from rfbof.descriptors.sift import dense_sift as dense_sift
    from rfbof.estimators.classifiers import ForestClassifier as ForestClassifier
    from rfbof.estimators.classifiers import ImageClassifier as ImageClassifier
    from rfbof.estimators.classifiers import KernelSVM as KernelSVM
    from rfbof.estimators.classifiers import LinearClassifier as LinearClassifier
    from rfbof.estimators.codebooks import KMeansCodebook as KMeansCodebook
    from rfbof.estimators.codebooks import OOBCodebook as OOBCodebook
    from rfbof.estimators.codebooks import TerminalNodeCodebook as TerminalNodeCodebook
    from rfbof.estimators.codebooks import VLADCodebook as VLADCodebook
    from rfbof.estimators.descriptors import DenseColour as DenseColour
    from rfbof.estimators.descriptors import DenseSIFT as DenseSIFT
    from rfbof.estimators.descriptors import GlobalFeatures as GlobalFeatures
    from rfbof.estimators.descriptors import SlidingWindows as SlidingWindows
    from rfbof.estimators.forest import DescriptorForest as DescriptorForest
    from rfbof.estimators.networks import NetworkFeatures as NetworkFeatures
    from rfbof.estimators.networks import NetworkTokens as NetworkTokens
    from rfbof.methods.explain import explain as explain
    from rfbof.methods.model import Model as Model
    from rfbof.methods.model import load as load
    from rfbof.search.index import Index as Index
    from rfbof.search.index import load_index as load_index


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rfbof.{module}"), name)
    raise AttributeError(f"module 'rfbof' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
