"""A user's cost as a C function, so that kernels are compiled once, whatever cost they call.

The function takes the address of a table of the instance's arrays, the address and the number of
the rows, and the part. It never raises: it returns NaN, and Python then finds out why.
"""

import ctypes
import inspect
import math
import re
import warnings
import zlib
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NoReturn

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .search_kernels import costs_of

_WORD = ir.IntType(64)
_SIGNATURE = types.float64(types.int64, types.int64, types.int64, types.int64)
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * 4)
_ROWS = types.Array(types.int64, 1, "C", readonly=True)
#: Each compiled cost, or why Numba refused it, by its code and all that the code was given.
_COMPILED: dict[Any, Any] = {}
#: A compiled cost may differ from the Python one by this share.
_ROUNDING = 1e-6


class PartCost:
    """The cost of a part of one instance, to be minimised. It runs in Python until `compile`.

    Attributes:
        function, table: the addresses that `call` takes.
        refusal: why a hook that was to be compiled runs in Python.
    """

    def __init__(
        self, name: str, python: Callable[[np.ndarray, int], Any], size: int, sense: int
    ) -> None:
        self.name, self.python, self.size, self.sense = name, python, size, sense
        self.is_compiled, self.refusal = False, ""
        self._trial = np.zeros(size, np.int64)
        self._error: BaseException | None = None
        self._held: Any = _CALLBACK(self._called)
        self.function, self.table = ctypes.cast(self._held, ctypes.c_void_p).value, 0

    @classmethod
    def of_hook(
        cls, name: str, hook: Callable[..., Any], attributes: Mapping[str, Any], sense: int
    ) -> "PartCost":
        """Return `hook(instance, rows, part)`, compiled if Numba takes it."""
        instance = read_only(attributes)
        cost = cls(name, lambda *given: hook(instance, *given), instance.num_nodes, sense)
        cost.compile(hook, {name: x for name, x in attributes.items() if _type_of(x) is not None})
        return cost

    def compile(self, hook: Callable[..., Any], attributes: Mapping[str, Any]) -> None:
        """Use the compiled `hook` from now on, unless Numba refuses it."""
        function = getattr(hook, "__func__", hook)
        function = getattr(function, "py_func", function)
        kinds = tuple(map(_type_of, attributes.values()))
        key = _identity(function), inspect.ismethod(hook), tuple(attributes), kinds
        if key not in _COMPILED:
            self.in_python(np.arange(min(self.size, 2)), 0)  # its own errors are the clearer ones
            _COMPILED[key] = _compiled(function, *key[1:])
        if isinstance(compiled := _COMPILED[key], str):
            self.refusal = compiled
            return
        table = np.array([word for x in attributes.values() for word in _words(x)], np.int64)
        self._key, self._in_python = key, (self.function, self._held)
        self._held, self.is_compiled = (compiled, table, attributes), True
        self.function, self.table = compiled.address, table.ctypes.data

    def verify(self, lists: Sequence[np.ndarray], parts: Sequence[int]) -> None:
        """Go back to Python if the compiled cost differs from it, and warn if that is used."""
        if self.is_compiled:
            expected = [self.in_python(rows, part) for rows, part in zip(lists, parts)]
            if not np.allclose(self.of(lists, parts), expected, _ROUNDING, 0):
                (self.function, self._held), self.is_compiled = self._in_python, False
                self.refusal = _COMPILED[self._key] = "it gives other numbers when it is compiled"
        if self.refusal:
            message = f"{self.name} runs in Python, which is slow, as {self.refusal}"
            warnings.warn(message, stacklevel=1)

    def trial(self) -> np.ndarray:
        """Return the array in which a kernel is to pass rows."""
        return np.zeros_like(self._trial) if self.is_compiled else self._trial

    def of(self, lists: Any, parts: Any) -> np.ndarray:
        """Return the cost of each of the `lists` of rows, in its part. `inf` forbids it."""
        rows = np.concatenate([np.zeros(0, np.int64), *lists])
        return self.of_joined(rows, np.cumsum([0, *map(len, lists)]), parts)

    def of_joined(self, rows: np.ndarray, bounds: np.ndarray, parts: Any) -> np.ndarray:
        """As `of`, for lists that lie one after another between `bounds`."""
        parts, lists = np.array(parts, np.int64), pairwise(bounds)
        if not self.is_compiled:
            return np.array([self.in_python(rows[a:b], p) for (a, b), p in zip(lists, parts)])
        costs = np.empty(len(parts))
        failed = costs_of(self.function, self.table, self.trial(), rows, bounds, parts, costs)
        if failed >= 0:
            self.fail(rows[bounds[failed] : bounds[failed + 1]], parts[failed])
        return np.where(np.isinf(costs), np.inf, self.sense * costs)

    def in_python(self, rows: np.ndarray, part: int) -> float:
        """Return one cost, or raise an error that says what is wrong with the function."""
        rows = rows.view()
        rows.flags.writeable = False
        try:
            found = self.python(rows, int(part))
        except Exception as error:
            if re.search("read-only|can't set attribute", str(error)):
                raise self.changed_arguments() from error
            error.add_note(f"in {self.name}, for {_described(rows, part)}")
            raise
        try:
            cost = float(found)
        except (TypeError, ValueError):
            raise TypeError(f"{self.name} must return one number, found {found!r:.60}") from None
        if math.isnan(cost):
            raise ValueError(
                f"{self.name} returned NaN for {_described(rows, part)}; return a number for every "
                "part, also for an empty one, or inf to forbid it"
            )
        return math.inf if math.isinf(cost) else self.sense * cost

    def fail(self, rows: np.ndarray, part: int) -> NoReturn:
        """Raise the error behind a call that gave a kernel NaN."""
        error, self._error = self._error, None
        if error is not None:
            raise error
        self.in_python(rows, part)
        raise ValueError(
            f"{self.name} failed when compiled, though not in Python, for "
            f"{_described(rows, part)}; an index may be out of range, or the result NaN"
        )

    def changed_arguments(self) -> ValueError:
        return ValueError(f"{self.name} must not change its arguments; work on a copy")

    def _called(self, table: int, rows: int, size: int, part: int) -> float:
        try:
            return self.sense * self.in_python(self._trial[:size], part)
        except BaseException as error:  # none can pass through the kernel
            self._error = error
            return math.nan


def _described(rows: np.ndarray, part: int) -> str:
    return f"the rows {np.array2string(rows, threshold=12)} in part {part}"


@cache
def _instance_class(names: tuple[str, ...]) -> Any:
    return namedtuple("Instance", names)  # type: ignore[misc]


def read_only(attributes: Mapping[str, Any]) -> Any:
    views = [x.view() if isinstance(x, np.ndarray) else x for x in attributes.values()]
    for view in views:
        if isinstance(view, np.ndarray):
            view.flags.writeable = False
    return _instance_class(tuple(attributes))(*views)


def _type_of(value: Any) -> Any:
    """Return Numba's type for an array of numbers or for a number, and else `None`."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C", readonly=True)
    if isinstance(value, int):
        return types.int64 if abs(value) < 2**63 else None
    return types.float64 if isinstance(value, float) else None


def _words(value: Any) -> list[int]:
    """Return an attribute's entries in the table: its address and shape, or its bits."""
    if isinstance(value, np.ndarray):
        return [value.ctypes.data, *value.shape]
    return [int(np.float64(value).view(np.int64)) if isinstance(value, float) else value]


def _identity(function: Any) -> Any:
    """Numba freezes the globals that a function reads, so other values make another function."""
    if not inspect.isfunction(function):
        return function

    def frozen(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.shape, zlib.crc32(value.tobytes())
        return (
            repr(value) if isinstance(value, int | float | str | tuple | np.generic) else id(value)
        )

    named = [function.__globals__.get(name) for name in _names_in(function.__code__)]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return function.__code__, *map(frozen, [*named, *enclosed, *(function.__defaults__ or ())])


def _names_in(code: Any) -> list[str]:
    inner = (name for each in code.co_consts if inspect.iscode(each) for name in _names_in(each))
    return [*code.co_names, *inner]


def _compiled(
    function: Any, is_method: bool, names: tuple[str, ...], kinds: tuple[Any, ...]
) -> Any:
    """Return the C function, or the reason why there is none. A method gets no `self`."""
    instance = types.NamedTuple(kinds, _instance_class(names))
    result = types.Tuple([*[types.none] * is_method, instance, _ROWS, types.int64])

    def lowering(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table, rows, size, part = values
        words, fields, at = builder.inttoptr(table, _WORD.as_pointer()), [], 0
        for kind in kinds:
            count = 1 + getattr(kind, "ndim", 0)
            first, *shape = (
                builder.load(builder.gep(words, [_WORD(at + i)])) for i in range(count)
            )
            if shape:
                fields.append(_array(context, builder, kind, first, shape))
            else:
                fields.append(builder.bitcast(first, context.get_value_type(kind)))
            at += count
        given = context.make_tuple(builder, instance, fields)
        arguments = [given, _array(context, builder, _ROWS, rows, [size]), part]
        return context.make_tuple(
            builder, result, [context.get_dummy_value()] * is_method + arguments
        )

    @intrinsic
    def unpacked(typing: Any, table: Any, rows: Any, size: Any, part: Any) -> Any:
        return result(table, rows, size, part), lowering

    def entry(table: int, rows: int, size: int, part: int) -> float:
        try:
            return float(jitted(*unpacked(table, rows, size, part)))
        except Exception:
            return math.nan

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", numba.NumbaWarning)
            options = {"boundscheck": True, "error_model": "numpy", "no_cpython_wrapper": True}
            jitted = numba.njit(forceinline=True, no_cfunc_wrapper=True, **options)(function)
            jitted.get_call_template(tuple(result), {})
            return numba.cfunc(_SIGNATURE)(entry)
    except Exception as error:  # Numba refuses with errors of many kinds
        lines = re.sub(r"\x1b\[\d+m", "", str(error)).splitlines()
        told = [line.strip() for line in lines if line.strip() and "mode pipeline" not in line]
        return f"Numba cannot compile it: {' '.join(told[:3]) or type(error).__name__}"


def _array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    """Return the array at `address`. It has no owner, so no references are counted."""
    item = context.get_data_type(kind.dtype)
    size = stride = _WORD(context.get_abi_sizeof(item))
    strides: list[Any] = []
    for extent in reversed(shape):
        strides, stride = [stride, *strides], builder.mul(stride, extent)
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, item.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()
