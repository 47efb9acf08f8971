"""Sixteen float32 numbers as one value inside a kernel.

LLVM's loop vectoriser does badly on the short loops that factor models are made of, and does not
vectorise `exp` at all. A `Lanes` value is an LLVM vector, which becomes whatever registers the
processor has. It supports + - * / with other lanes and with scalars.

`load` and `store` take a flat position in a C-contiguous float32 array and check no bounds, so
arrays are padded to a multiple of `WIDTH`: see `padded` and `zeros`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from catmc.kernels.jit import Array

WIDTH = 16
Lanes = Any
_SMALL = 2048  # numbers, below which aligning an array costs more than it saves

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)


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
    first = -spare.ctypes.data % (4 * WIDTH) // 4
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
        return getattr(builder, instruction)(*operands)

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


def _exp(builder: Any, x: Any) -> Any:
    """2^n * e^r, with n the nearest whole number to x / log 2, and a Taylor series for e^r."""
    x = _larger(builder, _constant(-60.0), _smaller(builder, _constant(60.0), x))
    scaled = builder.fmul(x, _constant(1 / math.log(2)))
    biased = builder.fptosi(builder.fadd(scaled, _constant(127.5)), _INTS)  # n + 127
    whole = builder.sitofp(builder.sub(biased, _constant(127, _INTS)), _FLOATS)
    rest = builder.fsub(x, builder.fmul(whole, _constant(math.log(2))))
    series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(7)])
    exponent = builder.shl(biased, _constant(23, _INTS))
    return builder.fmul(series, builder.bitcast(exponent, _FLOATS))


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
        product = builder.fmul(value, x)
        value = builder.fadd(product, _constant(float(coefficient)))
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
