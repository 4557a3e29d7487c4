"""Users' arrays as checked NumPy matrices."""

from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch


def as_matrix(
    value: Any, name: str, width: int | None = None, finite: bool = True, missing: bool = False
) -> np.ndarray:
    """Return a finite `[n, d]` copy of `value`, as float64, int64 or uint64.

    A vector counts as one column. With `width`, any other number of columns is an error.
    Unless `finite`, only NaN is refused, and with `missing` not even that.
    """
    array = _as_numbers(value, name)
    shape = list(array.shape)
    if array.ndim == 1:
        array = array.reshape(len(array), 1 if len(array) else width or 1)
    if array.ndim != 2 or array.shape[1] == 0 or width not in (None, array.shape[1]):
        expected = "[n]" if width == 1 else f"[n, {width or 'd'}]"
        raise ValueError(f"{name} must have shape {expected}, found {shape}")
    if (
        array.dtype.kind == "f"
        and not missing
        and (is_bad := ~np.isfinite(array) if finite else np.isnan(array)).any()
    ):
        row, column = np.argwhere(is_bad)[0]
        found = "NaN" if np.isnan(array[row, column]) else "infinity"
        raise ValueError(
            f"{name} must be {'finite' if finite else 'numbers'}, found {found} in row {row}"
        )
    return array


def _as_numbers(value: Any, name: str) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        value = (
            (value.double() if value.is_floating_point() else value).to_dense().numpy(force=True)
        )
    if np.ma.is_masked(value):
        raise ValueError(f"{name} must have no missing values, found masked entries")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be rows of equal length, found uneven ones") from None
    # NumPy turns a list of integers into floats once one of them passes int64.
    if isinstance(value, list | tuple) and array.dtype.kind == "f" and (abs(array) >= 2**63).any():
        array = np.asarray(value, dtype=object)
    if array.dtype.kind == "O" and array.ndim:
        array = _from_objects(array, name)
    kind = array.dtype.kind
    if kind in "mM":
        if np.isnat(array).any():
            raise ValueError(f"{name} must have no missing values, found NaT")
    elif kind not in "biuf":
        found = f"an array of {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{name} must be an array of real numbers, found {found}")
    if kind == "u" and array.max(initial=0) >= 2**63:
        return array.astype(np.uint64, order="C")
    return array.astype(np.float64 if kind == "f" else np.int64, order="C")


def _from_objects(array: np.ndarray, name: str) -> np.ndarray:
    for item in array.flat:
        if not isinstance(item, Real | Decimal | np.bool_):
            raise TypeError(f"{name} must be an array of real numbers, found {item!r}")
    if not all(isinstance(item, Integral) for item in array.flat):
        return array.astype(np.float64)
    low, high = array.min(initial=0), array.max(initial=0)
    if low < -(2**63) or high >= (2**63 if low < 0 else 2**64):
        raise ValueError(f"{name} must fit in 64-bit integers, found values from {low} to {high}")
    return array.astype(np.int64 if low < 0 else np.uint64)


def shifted(values: np.ndarray) -> np.ndarray:
    """Return float64 `values` `[n, d]` minus their column minima; integers subtract exactly."""
    low = values.min(0)
    if values.dtype.kind == "f":
        return values - low
    return (values - low).view(np.uint64).astype(np.float64)


def first_rows(values: np.ndarray) -> np.ndarray | None:
    """Return the ascending rows at which each distinct row first appears; `None` if all differ."""
    leading = values[:, 0] + 0  # -0.0 becomes 0.0
    leading = np.sort(leading.view(f"i{leading.itemsize}"))
    if (leading[1:] != leading[:-1]).all():
        return None
    order = np.lexsort(values.T)
    ranked = values[order]
    new = np.concatenate([[True], (ranked[1:] != ranked[:-1]).any(1)])
    return None if new.all() else np.sort(order[new])
