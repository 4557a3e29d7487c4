"""Sets of vertices as arrays of 64-bit words."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import Array, inlined

WORD = 64


@intrinsic
def ones(typing: Any, word: Any) -> Any:
    """Return the number of bits that are set in an int64."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def lowest(typing: Any, word: Any) -> Any:
    """Return the position of the lowest bit that is set in an int64."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), lowering


@intrinsic
def below(typing: Any, left: Any, right: Any) -> Any:
    """Return a bit for each lane of two vectors, which is set where `left < right`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered("<", *values)
        return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(WORD))

    return types.int64(left, right), lowering


@inlined
def has(words: Array, vertex: int) -> int:
    return words[vertex >> 6] >> (vertex & 63) & 1


@inlined
def add(words: Array, vertex: int) -> None:
    words[vertex >> 6] |= 1 << (vertex & 63)


@inlined
def remove(words: Array, vertex: int) -> None:
    words[vertex >> 6] &= ~(1 << (vertex & 63))
