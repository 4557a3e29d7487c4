"""Short float32 vectors for kernels, so that a small network runs on 16 vertices at once.

`+`, `-`, `*` and `/` work on two vectors, or on a vector and a number. LLVM turns them into the
instructions of the machine at hand. Nothing checks an index: callers pad their arrays.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import step
from .shared import NOISE_INCREMENT, NOISE_MULTIPLIER, NOISE_UNIT

LANES = 16
#: The length of a row in a table that `load_columns` and `store_columns` transpose.
ROW = 4

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_MANTISSA, _EXPONENT_BIAS = 23, 127
_FLAGS = ("contract", "nsz", "arcp")


class Vector(types.Type):
    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"Vector{length}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.length))


_LANES, _ROW = Vector(LANES), Vector(ROW)


def _shuffled(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT, len(order)), order)
    )


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments as vectors of the result's length: a number fills every lane."""
    length, found = signature.return_type.length, []
    for value, kind in zip(values, signature.args):
        if not isinstance(kind, Vector):
            empty = ir.Constant(ir.VectorType(_FLOAT, length), ir.Undefined)
            number = context.cast(builder, value, kind, types.float32)
            single = builder.insert_element(empty, number, _INT(0))
            value = _shuffled(builder, single, empty, [0] * length)
        found.append(value)
    return found


def _pointer(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    """Return the address of `array[index]`, the first two arguments. The index may be a tuple."""
    (array_kind, index_kind), (array, index) = signature.args[:2], values[:2]
    indices = [(index, index_kind)]
    if isinstance(index_kind, types.BaseTuple):
        indices = list(zip(cgutils.unpack_tuple(builder, index), index_kind))
    at = [context.cast(builder, value, kind, types.intp) for value, kind in indices]
    field = partial(context.data_model_manager[array_kind].get, builder, array)
    shape, strides = (cgutils.unpack_tuple(builder, field(name)) for name in ("shape", "strides"))
    layout = shape, strides, array_kind.layout
    address = cgutils.get_item_pointer2(context, builder, field("data"), *layout, at)
    return builder.bitcast(address, pointee.as_pointer())


def _define(operations: tuple[Any, ...], instruction: str) -> None:
    def typing(context: Any) -> Callable[..., Any]:
        def result(left: Any, right: Any) -> Any:
            return next((kind for kind in (left, right) if isinstance(kind, Vector)), None)

        return result

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _vectors(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=_FLAGS)

    for operation in operations:
        type_callable(operation)(typing)
        for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(operation, *kinds)(lowering)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")


def _filling(kind: Vector) -> Any:
    def fill(typing: Any, number: Any) -> Any:
        return kind(number), lambda *arguments: _vectors(*arguments)[0]

    return intrinsic(fill)


def _loading(kind: Vector) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointee = context.get_value_type(kind)
        return builder.load(_pointer(context, builder, signature, values, pointee), align=4)

    def load(typing: Any, array: Any, index: Any) -> Any:
        return kind(array, index), lowering

    return intrinsic(load)


def _choosing(comparison: str) -> Any:
    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = _vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)

    def choose(typing: Any, left: Any, right: Any) -> Any:
        return _LANES(left, right), lowering

    return intrinsic(choose)


#: `filled(number)` and `load(array, index)` give `LANES` floats; the other two give `ROW`.
filled, load = _filling(_LANES), _loading(_LANES)
filled_row, load_row = _filling(_ROW), _loading(_ROW)
#: The greater and the lesser of two vectors, lane by lane.
maximum, minimum = _choosing(">"), _choosing("<")


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into `array`, from `index` on."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _pointer(context, builder, signature, values, values[2].type)
        builder.store(values[2], address, align=4)

    return types.void(array, index, vector), lowering


@intrinsic
def where_below(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where `left < right`, and `otherwise` in the others."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, then, otherwise = _vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return _LANES(left, right, then, otherwise), lowering


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while half := sums.type.count // 2:
            low, high = (_shuffled(builder, sums, sums, range(i, i + half)) for i in (0, half))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, _INT(0))

    return types.float32(vector), lowering


@intrinsic
def _frexp(typing: Any, vector: Any) -> Any:
    """Return the mantissas in [1, 2) and the exponents of positive numbers."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole, real = ir.VectorType(_INT, LANES), ir.VectorType(_FLOAT, LANES)
        bits, one = builder.bitcast(values[0], whole), whole([_EXPONENT_BIAS << _MANTISSA] * LANES)
        exponent = builder.ashr(builder.sub(bits, one), whole([_MANTISSA] * LANES))
        mantissa = builder.or_(builder.and_(bits, whole([2**_MANTISSA - 1] * LANES)), one)
        parts = builder.bitcast(mantissa, real), builder.sitofp(exponent, real)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(vector), lowering


@step
def log(vector: Any) -> Any:
    """Return the logarithms of positive numbers, within 2e-6, by the series of artanh."""
    mantissa, exponent = _frexp(vector)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    return math.log(2) * exponent + s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9)))))


@intrinsic
def load_columns(typing: Any, table: Any, index: Any) -> Any:
    """Return the `ROW` columns of the `LANES` rows that start at `index` of a flat `table`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = LANES * ROW
        address = _pointer(context, builder, signature, values, ir.VectorType(_FLOAT, size))
        rows = builder.load(address, align=4)
        columns = [_shuffled(builder, rows, rows, range(c, size, ROW)) for c in range(ROW)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_LANES, ROW)(table, index), lowering


@intrinsic
def store_columns(typing: Any, table: Any, index: Any, columns: Any) -> Any:
    """Write what `load_columns` reads."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, b, c, d = cgutils.unpack_tuple(builder, values[2])
        halves = [_shuffled(builder, *pair, range(2 * LANES)) for pair in ((a, b), (c, d))]
        order = (column * LANES + row for row in range(LANES) for column in range(ROW))
        rows = _shuffled(builder, halves[0], halves[1], order)
        builder.store(rows, _pointer(context, builder, signature, values, rows.type), align=4)

    return types.void(table, index, columns), lowering


@intrinsic
def draw(typing: Any, states: Any, index: Any) -> Any:
    """Advance the int32 generators `states[index : index + LANES]`; return noise in [-1, 1]."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole, real = ir.VectorType(_INT, LANES), ir.VectorType(_FLOAT, LANES)
        address = _pointer(context, builder, signature, values, whole)
        state = builder.mul(builder.load(address, align=4), whole([NOISE_MULTIPLIER] * LANES))
        state = builder.add(state, whole([NOISE_INCREMENT] * LANES))
        builder.store(state, address, align=4)
        return builder.fmul(builder.sitofp(state, real), real([NOISE_UNIT] * LANES))

    return _LANES(states, index), lowering
