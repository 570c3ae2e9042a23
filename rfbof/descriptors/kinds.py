"""The kinds of extractor that `descriptors.type` may name."""

from rfbof.core.kinds import Registry
from rfbof.descriptors.extractor import Extractor
from rfbof.descriptors.local_colour import ColourExtractor
from rfbof.descriptors.network import NetworkExtractor
from rfbof.descriptors.python import PythonExtractor
from rfbof.descriptors.sift import SIFTExtractor

EXTRACTORS = Registry(Extractor, SIFTExtractor, ColourExtractor, NetworkExtractor, PythonExtractor)
DEFAULT_EXTRACTOR = "sift"
