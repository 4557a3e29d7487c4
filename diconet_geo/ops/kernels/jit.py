"""How kernels are compiled: serial, free of the interpreter's lock, and cached where possible."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

#: A NumPy array inside a kernel, where NumPy's own annotations do not hold.
Array = Any
Result = TypeVar("Result")

#: Sums may be reordered and fused. Infinities keep their meaning, as bounds use them.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
_NOTICE = "compiling kernels; later calls load them from a cache"


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a function that Python calls."""
    # Numba's cache notices a change only in the function's own file, so the name tells the rest.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
    compile_it = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)
    compiled = compile_it(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        _Notice.text = "compiling kernels; set NUMBA_CACHE_DIR to a writable folder to keep them"
    return compiled


def step(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a function that only kernels call. It is cached as a part of them."""
    compile_it = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
    return compile_it(function)


def inlined(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a step of an inner loop. It counts no references, so it cannot make an array."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return numba.njit(_nrt=False, forceinline=True, **options)(function)


def exact(function: Callable[..., Result]) -> Callable[..., Result]:
    """As `inlined`, but every operation is rounded as it is written."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS, "fastmath": False}
    return numba.njit(_nrt=False, **options)(function)


@cache
def _digest(path: Path) -> str:
    """Return a digest of a kernel's file, and of the files beside it that it imports."""
    text = path.read_text("utf-8")
    imported = re.findall(r"^from \.(\w+) import", text, re.MULTILINE)
    others = "".join(_digest(path.with_stem(name)) for name in imported)
    return hashlib.sha256((text + others).encode()).hexdigest()[:8]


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
