"""How kernels are compiled: serial, free of the interpreter's lock, and cached where possible."""

import ast
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

from ..base.kernel_cache import KernelCache

#: A NumPy array inside a kernel, where NumPy's own annotations do not hold.
Array = Any
Result = TypeVar("Result")

#: Sums may be reordered and fused. Infinities keep their meaning, as bounds use them.
_FAST_MATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
#: The releases of Numba that `pipeline.py` is tested on. The others compile kernels their own way.
PIPELINE_RELEASES = {(0, 68)}
_PACKAGE = __name__.partition(".")[0]
_NOTICE = "compiling kernels; later calls load them from a cache"

if numba.config.DISABLE_JIT:
    raise RuntimeError("this search exists only as a compiled kernel; unset NUMBA_DISABLE_JIT")
if numba.version_info.short in PIPELINE_RELEASES:
    from .pipeline import Pipeline

    _OPTIONS["pipeline_class"] = Pipeline


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a function that Python calls."""
    # Numba's cache notices a change only in the function's own file, so the name tells the rest.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    if compiled._cache.cache_path is None:
        _Notice.text = "compiling kernels; set NUMBA_CACHE_DIR to a writable folder to keep them"
    return compiled


def step(function: Callable[..., Result], **options: Any) -> Callable[..., Result]:
    """Compile a function that only kernels call. It is cached as a part of them."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS | options)(function)


def inlined(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a step of an inner loop. It counts no references, so it cannot make an array."""
    return step(function, _nrt=False, forceinline=True)


def exact(function: Callable[..., Result]) -> Callable[..., Result]:
    """As `inlined`, but every operation is rounded as it is written."""
    return step(function, _nrt=False, fastmath=False)


@cache
def _digest(module: str) -> str:
    """Return a digest of a kernel's module, and of all in its package that it imports."""
    package, sources, waiting = module.partition(".")[0], {}, [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and name.partition(".")[0] in (package, _PACKAGE):
            sources[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:8]


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """Return a module's source, and the names that it imports which may be modules."""
    spec = _spec(module)
    if spec is None or not spec.has_location or spec.origin is None:
        return b"", []
    source, imported = Path(spec.origin).read_bytes(), []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), spec.parent)
            imported += [origin, *(f"{origin}.{each.name}" for each in node.names)]
    return source, imported


def _spec(module: str) -> ModuleSpec | None:
    """Find a module without importing it, or the packages above it."""
    parent = module.rpartition(".")[0]
    if module in sys.modules or not parent:
        return find_spec(module)
    folders = (above := _spec(parent)) and above.submodule_search_locations
    return PathFinder.find_spec(module, list(folders)) if folders else None


class _Notice(event.Listener):
    """Says, once, why the first call is slow."""

    text = _NOTICE
    is_given = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith(_PACKAGE) and not self.is_given:
            self.is_given = True
            if sys.stderr is not None:
                print(self.text, file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
