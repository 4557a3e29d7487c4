"""Counting what a GPU would launch and wait for. The counts are the same on a CPU."""

import os
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

#: Operators whose result, or its shape, the host must wait for.
_WAITING = {
    *("_local_scalar_dense", "item", "is_nonzero", "equal", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive"),
}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
#: Functions that copy to the host without an operator.
_COPYING = {"tolist", "cpu"}


class _Operators(TorchDispatchMode):
    operations = waits = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        indices = args[1] if name in _INDEXING else ()
        is_masked = any(isinstance(each, Tensor) and each.dtype == torch.bool for each in indices)
        is_unsized = name == "repeat_interleave" and kwargs.get("output_size") is None
        self.waits += name in _WAITING or is_masked or (is_unsized and len(args) == 1)
        self.operations += not func.is_view
        return func(*args, **kwargs)


class _Copies(TorchFunctionMode):
    waits = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.waits += func.__name__ in _COPYING
        return func(*args, **(kwargs or {}))


def counted(run: Callable[[], Any]) -> tuple[int, int]:
    """Return the operations of `run`, views aside, and how often the host waits."""
    twins = patch.dict(os.environ, DICONET_KERNELS="0")
    with twins, _Operators() as operators, _Copies() as copies:
        run()
    return operators.operations, operators.waits + copies.waits
