"""What the columns of a picture's vector mean."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from rfbof.core.schema import Count, Positive, Settings

Weight = Annotated[float, Field(ge=0, le=1e6)]
BlockKind = Literal["histogram", "mixed", "plain"]


class Block(Settings):
    """Neighbouring columns that are compared together. A vector's blocks, in order, are its layout.

    A `histogram` is square-rooted first, `mixed` columns have different units and are standardised one by one, and
    `plain` ones are used as they are.
    """

    name: str
    width: Count
    kind: BlockKind
    weight: Positive = 1.0


def layout_width(layout: Sequence[Block]) -> int:
    return sum(block.width for block in layout)


def block_columns(layout: Sequence[Block]) -> list[slice]:
    columns = []
    start = 0
    for block in layout:
        columns.append(slice(start, start + block.width))
        start += block.width
    return columns


def fused_layout(parts: Mapping[str, tuple[Sequence[Block], float]]) -> list[Block]:
    """Join layouts, by name. Each has the total weight that stands beside it, however many blocks it has."""
    fused = []
    for name, (layout, weight) in parts.items():
        factor = weight / math.hypot(*(block.weight for block in layout))
        for block in layout:
            full_name = f"{name}.{block.name}" if len(layout) > 1 else name
            fused.append(block.replace(name=full_name, weight=block.weight * factor))
    return fused
