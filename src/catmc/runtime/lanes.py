"""Sixteen float32 numbers as one value inside a kernel.

LLVM's loop vectoriser does badly on the short loops that factor models are made of, and does not
vectorise `exp` at all. A `Lanes` value is an LLVM vector, which becomes whatever registers the
processor has. It supports + - * / with other lanes and with scalars.

`load` and `store` take a flat position in a C-contiguous float32 array and check no bounds, so
arrays are padded to a multiple of `WIDTH`: see `padded` and `zeros`.
"""

import ctypes
import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from catmc.runtime.jit import Array

WIDTH = 16
RUN = 8  # numbers that `transpose` takes from each line
Lanes = Any
_SMALL = 2048  # numbers, below which aligning an array costs more than it saves

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_RUN = ir.VectorType(ir.FloatType(), RUN)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
# Lanes are worked in the order written. Reordering turns a product with 1 / x into a division.
_FLAGS = ("contract", "nsz")
_ROUNDER = 1.5 * 2**23  # adding it leaves a number's whole part in the lowest bits
# 2^r on [-1/2, 1/2], through Chebyshev points.
_POWERS_OF_TWO = [1.0, 0.693147181, 0.24022349, 0.0555038101, 0.00966636852, 0.00133813025]


def padded(count: int) -> int:
    """The least multiple of `WIDTH` that is at least `count`."""
    return -(-count // WIDTH) * WIDTH


def zeros(*shape: int) -> Array:
    """A float32 array that starts on a cache line, where loads are twice as fast."""
    return _aligned(np.zeros, shape)


def empty(*shape: int) -> Array:
    """Like `zeros`, for an array that is about to be written whole."""
    return _aligned(np.empty, shape)


def _aligned(allocate: Callable[..., Array], shape: tuple[int, ...]) -> Array:
    size = math.prod(shape)
    if size < _SMALL:
        return allocate(shape, np.float32)
    spare = allocate(size + WIDTH, np.float32)
    address = ctypes.addressof(ctypes.c_char.from_buffer(spare.data))  # `.ctypes` is slow
    first = -address % (4 * WIDTH) // 4
    return spare[first : first + size].reshape(shape)


def pad(values: Array) -> Array:
    """A float32 copy, with its last axis zero-padded to a multiple of `WIDTH`."""
    result = zeros(*values.shape[:-1], padded(values.shape[-1]))
    result[..., : values.shape[-1]] = values
    return result


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _constant(value: float, kind: Any = _FLOATS) -> Any:
    return ir.Constant(kind, [value] * WIDTH)


def _spread(builder: Any, scalar: Any, kind: Any = _FLOATS) -> Any:
    first = builder.insert_element(_constant(0, kind), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _constant(0, _INTS))


def _as_lanes(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [
        arg if kind == _LANES else _spread(builder, context.cast(builder, arg, kind, types.float32))
        for arg, kind in zip(args, signature.args, strict=True)
    ]


def _define_operator(instruction: str, function: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _LANES if _LANES in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _as_lanes(context, builder, signature, args)
        return getattr(builder, instruction)(*operands, flags=_FLAGS)

    type_callable(function)(lambda context: typer)
    for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
        lower_builtin(function, *kinds)(lower)


for _instruction, _name in {"fadd": "add", "fsub": "sub", "fmul": "mul", "fdiv": "truediv"}.items():
    _define_operator(_instruction, getattr(operator, _name))
    _define_operator(_instruction, getattr(operator, f"i{_name}"))


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = _LANES) -> Any:
    """An intrinsic's typing and code, where `emit(builder, *vectors)` writes the instructions."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *_as_lanes(context, builder, signature, args))

    return result(*kinds), lower


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _FLOATS.as_pointer())


def _is_buffer(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _fold(builder: Any, value: Any, join: Callable[..., Any]) -> Any:
    for half in (8, 4, 2, 1):
        swap = ir.Constant(_INTS, [lane ^ half for lane in range(WIDTH)])
        value = join(builder, value, builder.shuffle_vector(value, value, swap))
    return builder.extract_element(value, ir.IntType(32)(0))


def _picks(lanes: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))


def _unzip(builder: Any, left: Any, right: Any) -> list[Any]:
    """The even lanes of both, and the odd ones."""
    picks = (_picks(range(first, 2 * WIDTH, 2)) for first in (0, 1))
    return [builder.shuffle_vector(left, right, pick) for pick in picks]


def _zip(builder: Any, even: Any, odd: Any) -> list[Any]:
    """The reverse of `_unzip`."""
    order = [lane // 2 + lane % 2 * WIDTH for lane in range(2 * WIDTH)]
    return [builder.shuffle_vector(even, odd, _picks(h)) for h in (order[:WIDTH], order[WIDTH:])]


def _exp(builder: Any, x: Any) -> Any:
    """2^n * 2^r, with n the nearest whole number to x / log 2, and a polynomial for 2^r."""
    x = _larger(builder, _smaller(builder, x, _constant(60.0)), _constant(-60.0))
    scaled = builder.fmul(x, _constant(1 / math.log(2)), flags=_FLAGS)
    rounded = builder.fadd(scaled, _constant(_ROUNDER), flags=_FLAGS)
    whole = builder.fsub(rounded, _constant(_ROUNDER), flags=_FLAGS)
    series = _polynomial(builder, builder.fsub(scaled, whole, flags=_FLAGS), _POWERS_OF_TWO)
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _constant(23, _INTS))
    return builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)


def _log(builder: Any, x: Any) -> Any:
    """n log 2 + log m, with m near 1 and log m = 2 atanh((m - 1) / (m + 1)) as a series."""
    bits = builder.bitcast(x, _INTS)
    power = builder.ashr(builder.sub(bits, _constant(0x3F3504F3, _INTS)), _constant(23, _INTS))
    near = builder.bitcast(builder.sub(bits, builder.shl(power, _constant(23, _INTS))), _FLOATS)
    ratio = builder.fdiv(builder.fsub(near, _constant(1.0)), builder.fadd(near, _constant(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2, 2 / 3, 2 / 5, 2 / 7])
    whole = builder.fmul(builder.sitofp(power, _FLOATS), _constant(math.log(2)))
    return builder.fadd(whole, builder.fmul(series, ratio))


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _constant(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        product = builder.fmul(value, x, flags=_FLAGS)
        value = builder.fadd(product, _constant(float(coefficient)), flags=_FLAGS)
    return value


def _intrinsic(definition: Callable[..., Any]) -> Any:
    return intrinsic(definition)


@_intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    """The lanes that start at a flat position."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_LANES(array, types.intp), lower) if _is_buffer(array) else None


@_intrinsic
def store(typing: Any, array: Any, position: Any, value: Any) -> Any:
    """Write lanes at a flat position."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return (types.none(array, types.intp, _LANES), lower) if _is_buffer(array) else None


@_intrinsic
def add_to(typing: Any, array: Any, position: Any, value: Any) -> Any:
    """Add lanes to those at a flat position."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        total = builder.fadd(builder.load(address, align=4), args[2])
        builder.store(total, address, align=4)

    return (types.none(array, types.intp, _LANES), lower) if _is_buffer(array) else None


@_intrinsic
def prefetch(typing: Any, array: Any, position: Any) -> Any:
    """Start bringing a flat position of any array from memory. It may be out of bounds."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.none(array, types.intp), lower


@_intrinsic
def splat(typing: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _lanewise(lambda builder, lanes: lanes, value)


def _marks(comparison: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = ir.Constant(_INTS, list(range(WIDTH)))
        inside = builder.icmp_signed(comparison, order, _spread(builder, args[0], _INTS))
        return builder.select(inside, _constant(1.0), _constant(0.0))

    return _LANES(types.int32), lower


@_intrinsic
def first_lanes(typing: Any, count: Any) -> Any:
    """One in the first `count` lanes, and zero in the rest."""
    return _marks("<")


@_intrinsic
def one_lane(typing: Any, lane: Any) -> Any:
    """One in this lane, if there is such a lane, and zero in the rest."""
    return _marks("==")


@_intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, lanes: Any) -> Any:
        return _fold(builder, lanes, ir.IRBuilder.fadd)

    return _lanewise(emit, value, result=types.float32)


@_intrinsic
def pair_sums(typing: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring lanes: eight of `left`, then eight of `right`."""
    return _lanewise(lambda builder, *both: builder.fadd(*_unzip(builder, *both)), left, right)


def _transposition(emit: Callable[..., None], array: Any, lines: Any, out: Any) -> Any:
    """An intrinsic's typing and code. `emit` gets the addresses of the runs and of the lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, places, target = (
            context.make_array(signature.args[n])(context, builder, args[n]) for n in (0, 1, 3)
        )
        length, runs = reduce(builder.mul, cgutils.unpack_tuple(builder, source.shape)[1:]), []
        start = builder.gep(source.data, [args[2]])
        for lane in range(WIDTH):
            line = builder.load(cgutils.gep(builder, places.data, lane))
            run = builder.gep(start, [builder.mul(line, length)])
            runs.append(builder.bitcast(run, _RUN.as_pointer()))
        turned = [builder.gep(target.data, [args[4]])]
        for _ in range(RUN - 1):
            turned.append(builder.gep(turned[-1], [builder.extract_value(target.shape, 1)]))
        emit(builder, runs, [builder.bitcast(place, _FLOATS.as_pointer()) for place in turned])

    if _is_buffer(array) and _is_buffer(out) and out.ndim == 2 and lines.dtype == types.intp:
        return types.none(array, lines, types.intp, out, types.intp), lower
    return None


@_intrinsic
def transpose(typing: Any, array: Any, lines: Any, first: Any, out: Any, position: Any) -> Any:
    """Write `RUN` lanes, a line of `out` apart from a flat position on.

    The nth holds `array[lines[lane]].flat[first + n]`.
    """

    def emit(builder: Any, runs: list[Any], turned: list[Any]) -> None:
        values, joined = [builder.load(run, align=4) for run in runs], _picks(range(WIDTH))
        values = [builder.shuffle_vector(*values[n : n + 2], joined) for n in range(0, WIDTH, 2)]
        for _ in range(3):
            halves = [_unzip(builder, *values[n : n + 2]) for n in range(0, RUN, 2)]
            values = [half[side] for side in (0, 1) for half in halves]
        for value, place in zip(values, turned, strict=True):
            builder.store(value, place, align=4)

    return _transposition(emit, array, lines, out)


@_intrinsic
def transpose_back(typing: Any, array: Any, lines: Any, first: Any, out: Any, position: Any) -> Any:
    """Copy to `array` from where `transpose`, with the same arguments, would copy it to."""

    def emit(builder: Any, runs: list[Any], turned: list[Any]) -> None:
        values = [builder.load(place, align=4) for place in turned]
        for _ in range(3):
            values = [half for n in range(RUN // 2) for half in _zip(builder, *values[n::4])]
        for lane, run in enumerate(runs):
            both, start = values[lane // 2], lane % 2 * RUN
            part = builder.shuffle_vector(both, both, _picks(range(start, start + RUN)))
            builder.store(part, run, align=4)

    return _transposition(emit, array, lines, out)


@_intrinsic
def largest(typing: Any, value: Any) -> Any:
    """The greatest lane."""
    return _lanewise(lambda b, lanes: _fold(b, lanes, _larger), value, result=types.float32)


@_intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    return _lanewise(_larger, left, right)


@_intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    return _lanewise(_smaller, left, right)


@_intrinsic
def where_positive(typing: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above zero, and zero in the rest."""

    def emit(builder: Any, test: Any, value: Any) -> Any:
        zero = _constant(0.0)
        return builder.select(builder.fcmp_ordered(">", test, zero), value, zero)

    return _lanewise(emit, test, value)


@_intrinsic
def where_equal(typing: Any, left: Any, right: Any, value: Any) -> Any:
    """`value` in the lanes where the other two are equal, and zero in the rest."""

    def emit(builder: Any, left: Any, right: Any, value: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", left, right), value, _constant(0.0))

    return _lanewise(emit, left, right, value)


@_intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        name = f"llvm.sqrt.v{WIDTH}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [lanes])

    return _lanewise(emit, value)


@_intrinsic
def log(typing: Any, value: Any) -> Any:
    """The natural logarithm of positive, normal numbers, to about 1e-7."""
    return _lanewise(_log, value)


@_intrinsic
def exp(typing: Any, value: Any) -> Any:
    """e^x to about 1e-6, with x held to [-60, 60] so that no result is infinite or subnormal."""
    return _lanewise(_exp, value)
