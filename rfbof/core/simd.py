"""Fixed-width vectors for Numba kernels, where LLVM would not vectorise the loop by itself.

A vector is LLVM's portable `<lanes x type>`, of any power-of-two width: LLVM cuts it into the registers that the
CPU has. Those operations that name an instruction are in `simd_integers.py`.
"""

import hashlib
import math
import operator
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils, config, event
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from rfbof.core.progress import announce_once

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_CPU = config.CPU_NAME or binding.get_host_cpu_name(), _FEATURES
CPU_FEATURES = frozenset(feature[1:] for feature in _CPU[1].split(",") if feature.startswith("+"))
# Kernels in other files compile these in.
_SHARED = "core/simd.py", "core/simd_integers.py", "core/tiles.py", "codebooks/code_kernel.py"
_SOURCES = [(Path(__file__).parents[1] / name).read_bytes() for name in _SHARED]
_CACHE_TAG = hashlib.sha256(repr((_SOURCES, _CPU)).encode()).hexdigest()[:8]
_INT = ir.IntType(32)
CACHE_LINE = 64


class _CompileNotice(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].__module__.startswith("rfbof."):
            announce_once("Compiling for this CPU. Each step does this once, the first time that it is used.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile lazily, without the GIL, and with a disk cache if there is anywhere to keep one."""
    # Numba's cache watches only the kernel's own file, and numbers a function's entries without a lock, so one CPU
    # could be handed another's code. But it names the entries after the function.
    function.__qualname__ += f"_{_CACHE_TAG}"
    compiled = njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Neither the install nor the home folder can be written.
        compiled.enable_caching()
    return compiled


helper: Any = njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """On a cache-line boundary, so that no vector that is loaded from it spans two lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def aligned(values: np.ndarray, dtype: Any) -> np.ndarray:
    copy = aligned_empty(values.shape, dtype)
    copy[...] = values
    return copy


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def emit_shuffle(builder: Any, lanes: Any, first: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def emit_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT(0))
    return emit_shuffle(builder, [0] * vector.lanes, first)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for lane in (0, vector.lanes - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, index.type(lane)), array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), context.get_value_type(vector).as_pointer())


def emit_call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`array.ravel()[index : index + lanes]` of a C-contiguous array."""
    if not isinstance(lanes, types.IntegerLiteral) or array.layout != "C":
        return None
    vector = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, vector), align=1)

    return vector(array, index, lanes), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    if array.dtype != vector.dtype or array.layout != "C":
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, vector), align=1)

    return types.none(array, index, vector), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to fetch `array.ravel()[index]` into the cache. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.none(array, index), build


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(value, lanes), lambda context, builder, _, args: emit_vector(context, builder, args[0], value, vector)


@intrinsic
def join(_: Any, first: Any, second: Any) -> Any:
    joined = Vector(first.dtype, 2 * first.lanes)
    return joined(first, first), lambda context, builder, _, args: emit_shuffle(builder, range(joined.lanes), *args)


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Like `astype`, for values that the target can hold in 31 bits."""
    target = Vector(dtype.instance_type, vector.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        widen = {"int32": builder.bitcast, "int64": builder.trunc, "float32": builder.fptosi}
        widen |= {"uint8": builder.zext, "uint16": builder.zext}
        narrow = {"uint8": builder.trunc, "int16": builder.trunc, "int32": builder.bitcast, "float32": builder.sitofp}
        integers = widen[vector.dtype.name](args[0], ir.VectorType(_INT, vector.lanes))
        return narrow[target.dtype.name](integers, context.get_value_type(target))

    return target(vector, dtype), build


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    name = f"llvm.sqrt.v{vector.lanes}f32"
    return vector(vector), lambda context, builder, _, args: emit_call(builder, name, args[0].type, args[0])


def emit_less(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
    if vector.is_float:
        return builder.fcmp_ordered("<", left, right)
    return (builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned)("<", left, right)


def _apply(builder: Any, operation: str, vector: Vector, left: Any, right: Any) -> Any:
    if operation == "min":
        return builder.select(emit_less(builder, vector, left, right), left, right)
    if operation == "max":
        return builder.select(emit_less(builder, vector, right, left), left, right)
    instruction = f"f{operation}" if vector.is_float else operation
    return getattr(builder, instruction)(left, right)


def _lanewise(operation: str) -> Any:
    """An operation on a vector and a vector or scalar."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        if isinstance(right, Vector) and right != left:
            return None

        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _apply(builder, operation, left, args[0], emit_vector(context, builder, args[1], right, left))

        return left(left, right), build

    return apply


def _reduction(operation: str) -> Any:
    """Fold a vector in halves: a fixed order, so that every CPU gives the same float."""

    @intrinsic
    def reduce(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, lanes = args[0], vector.lanes
            while lanes := lanes // 2:
                halves = (emit_shuffle(builder, range(start, start + lanes), value) for start in (0, lanes))
                value = _apply(builder, operation, vector, *halves)
            return builder.extract_element(value, _INT(0))

        return vector.dtype(vector), build

    return reduce


def _overload_operator(name: str, operation: str) -> None:
    apply = _lanewise(operation)

    def implement(left, right):  # type: ignore[no-untyped-def]  # Numba compares the two signatures.
        return (lambda left, right: apply(left, right)) if isinstance(left, Vector) else None

    for spelling in (name, f"i{name.rstrip('_')}"):
        overload(getattr(operator, spelling), jit_options={"forceinline": True})(implement)


for _name, _operation in {"truediv": "div", "rshift": "ashr", "and_": "and_"}.items():
    _overload_operator(_name, _operation)
for _name in ("add", "sub", "mul", "xor"):
    _overload_operator(_name, _name)
minimum, maximum = _lanewise("min"), _lanewise("max")
lane_sum, lane_min = _reduction("add"), _reduction("min")


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(left < right, then, otherwise)`. `right` and `then` may be scalars."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        less = emit_less(builder, left, args[0], emit_vector(context, builder, args[1], right, left))
        return builder.select(less, emit_vector(context, builder, args[2], then, otherwise), args[3])

    return otherwise(left, right, then, otherwise), build
