"""How a table's layout reaches the next step of a pipeline: on the array itself, or in a data frame's column names."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from rfbof.codebooks.codebook import Codebook
from rfbof.descriptors.layout import Block, BlockKind, fused_layout, layout_width
from rfbof.descriptors.statistics import BLOCK_KINDS
from rfbof.descriptors.whole_image import GlobalSettings
from rfbof.methods.kinds import PARTS

# FeatureUnion and ColumnTransformer put their step's name first. A weight is written only where it is not the usual.
# Blocks of one name are numbered from the second on.
COLUMN_NAME = re.compile(r"(?:(?P<step>.*)__)?(?P<block>[a-z_]+?)(?P<repeat>\d*)(?:_x(?P<weight>[\d.e+-]+))?_\d+")


class Vectors(np.ndarray):
    """A table that knows its `layout`. Choosing rows or joining tables keeps that; arithmetic gives a plain array."""

    layout: Sequence[Block] | None

    def __array_finalize__(self, original: Any) -> None:
        self.layout = getattr(original, "layout", None)

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        columns = key[1] if isinstance(key, tuple) and len(key) > 1 else ...
        keeps_columns = columns is ... or (isinstance(columns, slice) and columns == slice(None))
        return super().__getitem__(key) if keeps_columns else np.asarray(self)[key]

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, arguments, options)
        if function in (np.concatenate, np.hstack, np.vstack) and np.ndim(result) == 2:
            return with_layout(result, _joined_layout(arguments[0], result))
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_layout, (np.asarray(self), self.layout)


def with_layout(table: np.ndarray, layout: Sequence[Block] | None) -> np.ndarray:
    if layout is None:
        return np.asarray(table)
    vectors = table.view(Vectors)
    vectors.layout = layout
    return vectors


def _side_by_side(layouts: Sequence[Sequence[Block]]) -> Sequence[Block]:
    """Tables that are joined count equally, as the parts of a fusion do."""
    if len(layouts) == 1:
        return layouts[0]
    return fused_layout({f"part{number}": (layout, 1) for number, layout in enumerate(layouts)})


def _joined_layout(tables: Sequence[Any], joined: np.ndarray) -> Sequence[Block] | None:
    layouts = [layout for table in tables if (layout := layout_of(table))]
    if len(layouts) < len(tables):
        return None
    if sum(map(layout_width, layouts)) == joined.shape[1]:
        return _side_by_side(layouts)
    return layouts[0] if all(layout == layouts[0] for layout in layouts) else None


def _usual_blocks() -> dict[str, tuple[BlockKind, float]]:
    """The kind and weight of each block that a transformer can give, by name."""
    usual = {block.name: (block.kind, block.weight) for block in GlobalSettings().layout()}
    usual |= {name: (kind, 1) for name, kind in BLOCK_KINDS.items()}
    for name, settings in PARTS.kinds.items():
        if issubclass(settings.record, Codebook):
            usual[name] = settings.record.block_kind, 1
    return usual


def column_names(layout: Sequence[Block]) -> np.ndarray:
    usual = _usual_blocks()
    names = []
    seen: Counter[str] = Counter()
    for block in layout:
        seen[block.name] += 1
        stem = block.name if seen[block.name] == 1 else f"{block.name}{seen[block.name]}"
        if block.weight != usual[block.name][1]:
            stem += f"_x{block.weight}"
        names += [f"{stem}_{number}" for number in range(block.width)]
    return np.array(names, object)


def _named_layout(names: Sequence[Any]) -> Sequence[Block] | None:
    usual = _usual_blocks()
    stems = []
    for name in names:
        match = COLUMN_NAME.fullmatch(str(name))
        if not match or match["block"] not in usual:
            return None
        stems.append(match.group("step", "block", "weight", "repeat"))
    steps = defaultdict(list)
    for number, (_, own) in enumerate(groupby(stems, key=lambda stem: stem[0])):
        for (_, name, weight, _), columns in groupby(own):
            kind, usual_weight = usual[name]
            steps[number].append(
                Block.of(name=name, width=len(list(columns)), kind=kind, weight=weight or usual_weight)
            )
    return _side_by_side(list(steps.values()))


def layout_of(table: Any) -> Sequence[Block] | None:
    """The layout of a table that one of our transformers made, or None for any other."""
    if isinstance(table, Vectors):
        fits = table.layout and table.shape[1:] == (layout_width(table.layout),)
        return table.layout if fits else None
    names = list(getattr(table, "columns", ()))
    return _named_layout(names) if names else None
