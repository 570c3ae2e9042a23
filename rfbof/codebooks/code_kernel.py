"""Short codes for rows, whose distances are lower bounds of the rows' own. They leave few words to measure.

Take any axes A that lengthen no vector. Then e(x) = (Ax, √(‖x‖² − ‖Ax‖²)) brings no two points further apart, and
nor does clipping it to a box. A *code* is e(x) in 32 small integers. So the distance between two codes, less the two
rounding errors, is at most that between the points.
"""

from typing import NamedTuple

import numpy as np

from rfbof.core.simd import convert, helper, kernel, load, maximum, minimum, splat, sqrt, store
from rfbof.core.simd_integers import dot_bytes
from rfbof.core.tiles import GROUP, LANES, group_dots, scratch

CODE = 32  # Its last value is what the axes leave out.
CODE_QUADS = CODE // 4
REACH = 63  # A code's values lie within this of 0.
OFFSET = REACH + 1  # Added to each, so that it is stored unsigned.
FLOAT_SLACK = 0.1  # In code levels. It is far more than float32 loses.
TOP_BITS = np.uint32(0x80808080).view(np.int32)  # As a quad of int8, −128 four times.
f32, i32 = np.float32, np.int32


class Coder(NamedTuple):
    axes: np.ndarray  # As int8 quads. The last row is no axis, but the origin less 128.
    shifts: np.ndarray  # The origin's dot product with each axis, and with itself.
    per_product: np.float32  # Code levels for each unit of a dot product with an axis.
    per_level: np.float32  # Code levels for each unit of distance.
    usual_rest: np.float32  # Taken from the last value, to centre it.


class Codes(NamedTuple):
    quads: np.ndarray  # As tiles. The rest have a value for each row.
    squares: np.ndarray  # The code's squared length.
    errors: np.ndarray  # The length of its rounding error.
    own_terms: np.ndarray  # ‖x‖² − 256 Σx, which turns a word's score into its squared distance.


@helper
def _own_terms(tile: np.ndarray):  # type: ignore[no-untyped-def]
    products = sums = splat(i32(0), LANES)
    for k in range(len(tile)):
        quads = load(tile, k * LANES, LANES)
        products, sums = dot_bytes(products, quads, quads ^ TOP_BITS), dot_bytes(sums, quads, TOP_BITS)
    return products + sums


@helper
def _embed(products: np.ndarray, own_terms, coder: Coder, values: np.ndarray) -> None:  # type: ignore[no-untyped-def]
    """Write e(x) in code levels."""
    last = CODE - 1
    with_origin = load(products, last * LANES, LANES)
    rest = convert(own_terms + coder.shifts[last] - with_origin - with_origin, np.float32) * coder.per_level**2
    for axis in range(last):
        value = convert(load(products, axis * LANES, LANES) - coder.shifts[axis], np.float32) * coder.per_product
        store(values, axis * LANES, value)
        rest -= value * value
    store(values, last * LANES, sqrt(maximum(rest, 0)) - coder.usual_rest)


@helper
def _round(values: np.ndarray, codes: Codes, tile: int) -> None:
    squares, errors = splat(i32(0), LANES), splat(f32(0), LANES)
    for k in range(CODE_QUADS):
        quads = splat(i32(0), LANES)
        for byte in range(4):
            value = minimum(maximum(load(values, (4 * k + byte) * LANES, LANES), -REACH), REACH) + OFFSET
            code = convert(value + f32(0.5), np.int32)
            error = value - convert(code, np.float32)
            errors += error * error
            squares += (code - OFFSET) * (code - OFFSET)
            quads += code * (1 << 8 * byte)
        store(codes.quads, (tile * CODE_QUADS + k) * LANES, quads)
    store(codes.squares, tile * LANES, squares)
    store(codes.errors, tile * LANES, sqrt(errors) + FLOAT_SLACK)


@kernel
def encode(tiles: np.ndarray, coder: Coder) -> Codes:
    n_tiles, depth, _ = tiles.shape
    n_rows = n_tiles * LANES
    quads = scratch(n_rows * CODE_QUADS, np.int32).reshape(n_tiles, CODE_QUADS, LANES)
    codes = Codes(quads, np.empty(n_rows, np.int32), np.empty(n_rows, np.float32), np.empty(n_rows, np.int32))
    products, values = scratch(CODE * LANES, np.int32), scratch(CODE * LANES, np.float32)
    for number in range(n_tiles):
        tile = tiles[number]
        for axis in range(0, CODE, GROUP):
            for i, dots in enumerate(group_dots(tile, depth, coder.axes, axis, axis + 1, axis + 2, axis + 3)):
                store(products, (axis + i) * LANES, dots)
        own_terms = _own_terms(tile)
        store(codes.own_terms, number * LANES, own_terms)
        _embed(products, own_terms, coder, values)
        _round(values, codes, number)
    return codes
