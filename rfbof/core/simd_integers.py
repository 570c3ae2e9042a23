"""Products, picks and masks of small integers. A product is exact with or without the CPU's own instruction."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rfbof.core.simd import CPU_FEATURES, Vector, emit_call, emit_less, emit_shuffle, emit_vector

HAS_BYTE_DOTS = bool(CPU_FEATURES & {"avx512vnni", "avxvnni"})
HAS_BYTE_PICKS = "avx512vbmi" in CPU_FEATURES
_BYTE, _SHORT, _INT = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def _by_register(builder: Any, name: str, result: ir.VectorType, count: int, operands: Sequence[Any]) -> Any:
    """Call an instruction on each of `count` equal pieces of the operands, and join the results."""
    pieces = []
    for piece in range(count):
        widths = (operand.type.count // count for operand in operands)
        lanes = [range(piece * width, (piece + 1) * width) for width in widths]
        cut = [emit_shuffle(builder, own, operand) for own, operand in zip(lanes, operands, strict=True)]
        pieces.append(emit_call(builder, name, result, *cut))
    while len(pieces) > 1:
        both = range(2 * pieces[0].type.count)
        pieces = [emit_shuffle(builder, both, *pieces[i : i + 2]) for i in range(0, len(pieces), 2)]
    return pieces[0]


def _add_neighbours(builder: Any, products: Any) -> Any:
    count = products.type.count
    return builder.add(*(emit_shuffle(builder, range(first, count, 2), products) for first in (0, 1)))


def _short_products(builder: Any, left: Any, right: Any) -> Any:
    count = left.type.count
    if "avx2" in CPU_FEATURES and "avx512bw" not in CPU_FEATURES:
        return _by_register(builder, "llvm.x86.avx2.pmadd.wd", ir.VectorType(_INT, 8), count // 16, (left, right))
    wide = ir.VectorType(_INT, count)
    return _add_neighbours(builder, builder.mul(builder.sext(left, wide), builder.sext(right, wide)))


@intrinsic
def dot_bytes(_: Any, totals: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each int32 lane the dot product of its four uint8 with four int8. `signed` may be one int32 of them."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, left, right = args[0], args[1], emit_vector(context, builder, args[2], signed, totals)
        if HAS_BYTE_DOTS:
            width = 16 if "avx512vnni" in CPU_FEATURES else 8
            name = f"llvm.x86.avx512.vpdpbusd.{32 * width}"
            return _by_register(builder, name, ir.VectorType(_INT, width), totals.lanes // width, (sums, left, right))
        shorts = ir.VectorType(_SHORT, 2 * totals.lanes)
        left, right, byte = builder.bitcast(left, shorts), builder.bitcast(right, shorts), shorts([8] * shorts.count)
        for a, b in ((builder.shl(left, byte), builder.shl(right, byte)), (left, right)):
            sums = builder.add(sums, _short_products(builder, builder.lshr(a, byte), builder.ashr(b, byte)))
        return sums

    return totals(totals, unsigned, signed), build


@intrinsic
def dot_shorts(_: Any, totals: Any, left: Any, right: Any) -> Any:
    """Add to each int32 lane the dot product of two int16 with two. `left` may be one pair, packed in an int32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = builder.bitcast(emit_vector(context, builder, args[1], left, totals), args[2].type)
        return builder.add(args[0], _short_products(builder, pairs, args[2]))

    return totals(totals, left, right), build


@intrinsic
def dot_small_bytes(_: Any, totals: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each uint16 lane, with wrapping, the dot product of two bytes under 128 with that lane's two int8.

    `unsigned` is an int32 that holds its two bytes twice.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        repeated = emit_vector(context, builder, args[1], unsigned, Vector(types.int32, totals.lanes // 2))
        left, right = builder.bitcast(repeated, ir.VectorType(_BYTE, signed.lanes)), args[2]
        if "avx2" in CPU_FEATURES:
            name = "llvm.x86.avx2.pmadd.ub.sw"
            sums = _by_register(builder, name, ir.VectorType(_SHORT, 16), totals.lanes // 16, (left, right))
        else:
            wide = ir.VectorType(_SHORT, signed.lanes)
            sums = _add_neighbours(builder, builder.mul(builder.zext(left, wide), builder.sext(right, wide)))
        return builder.add(args[0], sums)

    return totals(totals, unsigned, signed), build


@intrinsic
def pick_bytes(_: Any, low: Any, high: Any, places: Any) -> Any:
    """`concatenate([low, high])[places]`, for vectors of 64 bytes. Only for a CPU that `HAS_BYTE_PICKS`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_call(builder, "llvm.x86.avx512.vpermi2var.qi.512", args[0].type, args[0], args[2], args[1])

    return low(low, high, places), build


@intrinsic
def mask_at_most(_: Any, vector: Any, limit: Any) -> Any:
    """A uint64 whose bit i says whether lane i is at most `limit`, which may be a scalar."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_over = emit_less(builder, vector, emit_vector(context, builder, args[1], limit, vector), args[0])
        return builder.zext(builder.bitcast(builder.not_(is_over), ir.IntType(vector.lanes)), ir.IntType(64))

    return types.uint64(vector, limit), build


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The number of zeros below the lowest bit that is set."""
    return mask(mask), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return mask(mask), lambda context, builder, _, args: builder.ctpop(args[0])
