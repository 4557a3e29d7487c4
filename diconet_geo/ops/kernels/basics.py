"""Small steps that several kernels use."""

import ctypes
import time
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import Array, step
from .shared import FOLD_SHIFT, HASH_MULTIPLIERS, KEPT_BITS, STAGE_STRIDE

_MONOTONIC = ctypes.CFUNCTYPE(ctypes.c_double)(time.monotonic)
#: The address of `time.monotonic`. It differs between processes, so kernels take it as an argument.
CLOCK = ctypes.cast(_MONOTONIC, ctypes.c_void_p).value


@intrinsic
def now(typing: Any, clock: Any) -> Any:
    """Return the time, given `CLOCK`."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), [])

    return types.float64(types.intp), lowering


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask the cache for `array[index]`, which need not exist."""

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, every_cache, of_data = flag(0), flag(3), flag(1)
        builder.call(function, [address, for_reading, every_cache, of_data])

    return types.void(array, types.intp), lowering


@step
def salted(salt: int, stage: int) -> int:
    """As `ops.noise.salted`."""
    return salt + (stage * STAGE_STRIDE & (2**62 - 1))


@step
def hashed(key: int) -> Any:
    """As `ops.noise.hashed`."""
    key = (key ^ (key >> FOLD_SHIFT)) * HASH_MULTIPLIERS[0]
    key = (key ^ (key >> FOLD_SHIFT)) * HASH_MULTIPLIERS[1]
    key = (key ^ (key >> FOLD_SHIFT)) * HASH_MULTIPLIERS[2]
    return np.float32(key >> (64 - KEPT_BITS)) * np.float32(2.0 ** (1 - KEPT_BITS))


@step
def grouped(group: Array, groups: int) -> tuple[Array, Array]:
    """Return the rows sorted stably by their int32 `group`, and where each group starts."""
    first = np.zeros(groups + 2, np.int64)
    for own in group:
        first[own + 2] += 1
    for own in range(groups):
        first[own + 2] += first[own + 1]
    order = np.empty(len(group), np.int32)
    for row in range(len(group)):
        order[first[group[row] + 1]] = row
        first[group[row] + 1] += 1
    return order, first[:-1]
