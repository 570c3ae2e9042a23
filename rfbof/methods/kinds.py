"""The kinds of part that a method's `type` may name."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from rfbof.codebooks.kmeans import KMeansSettings
from rfbof.codebooks.oob import OOBSettings
from rfbof.codebooks.terminal_nodes import TerminalNodeSettings
from rfbof.codebooks.vlad import VLADSettings
from rfbof.core.kinds import Registry
from rfbof.descriptors.part import Part, PartSettings
from rfbof.descriptors.patterns import PatternSettings
from rfbof.descriptors.statistics import StatisticsSettings
from rfbof.descriptors.vectors import VectorSettings
from rfbof.descriptors.whole_image import GlobalSettings

PARTS = Registry(
    PartSettings,
    KMeansSettings,
    OOBSettings,
    TerminalNodeSettings,
    VLADSettings,
    StatisticsSettings,
    GlobalSettings,
    PatternSettings,
    VectorSettings,
)


def _parse_part(stored: Any) -> Part:
    if isinstance(stored, Part):
        return stored
    settings = PARTS.parse(stored.get("settings") if isinstance(stored, Mapping) else None)
    return settings.record.model_validate({**stored, "settings": settings})


AnyPartSettings = Annotated[SerializeAsAny[PartSettings], BeforeValidator(PARTS.parse)]
AnyPart = Annotated[SerializeAsAny[Part], BeforeValidator(_parse_part)]
