"""How kernels are compiled: serial, free of the interpreter's lock, and cached where possible."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

#: A NumPy array inside a kernel, where NumPy's own annotations do not hold.
Array = Any
Function = TypeVar("Function", bound=Callable[..., Any])

#: Sums may be reordered and fused. Infinities keep their meaning, as bounds use them.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
_NOTICE = "compiling kernels; later calls load them from a cache"


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compile_it = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)
    compiled = compile_it(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        _Notice.text = "compiling kernels; set NUMBA_CACHE_DIR to a writable folder to keep them"
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call. It is cached as a part of them."""
    compile_it = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, compile_it(function))


class _Notice(event.Listener):
    """Says on a terminal, once, why the first call is slow."""

    text = _NOTICE
    is_given = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith(__package__) and not self.is_given:
            self.is_given = True
            if sys.stderr is not None and sys.stderr.isatty():
                print(self.text, file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
