"""Where compiled kernels are kept. No state of the cache may keep a kernel from running."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import caching

#: What a full disk raises, or a file that a crash has left short.
_DAMAGE = (OSError, EOFError, pickle.UnpicklingError)


class KernelCache(caching.NullCache):
    """Numba's cache, which also loads from the folders that Numba skips as read-only."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._read_only, self._writable = [], caching.NullCache()
        for locator in caching.CacheImpl._locator_classes:
            with suppress(RuntimeError):  # Numba found no such folder that it can write
                self._writable = _cache_in(locator, is_written=True)(function)
                break
            with suppress(RuntimeError):
                self._read_only.append(_cache_in(locator, is_written=False)(function))

    @property
    def cache_path(self) -> str | None:
        """The folder in which new kernels are saved, if there is one."""
        return self._writable.cache_path

    def load_overload(self, signature: Any, context: Any) -> Any:
        for each in [*self._read_only, self._writable]:
            with suppress(*_DAMAGE):
                if (compiled := each.load_overload(signature, context)) is not None:
                    return compiled
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        for _ in ("at first", "with an empty index"):
            with suppress(*_DAMAGE):
                return self._writable.save_overload(signature, compiled)
            with suppress(OSError):  # the index is damaged, or names a file that was not written
                self._writable.flush()


@cache
def _cache_in(locator: type, is_written: bool) -> type:
    """Return the class of caches that use one of Numba's kinds of folder, and no other."""
    if not is_written:
        locator = type("ReadOnlyLocator", (locator,), {"ensure_cache_path": lambda self: None})
    storage = type("Storage", (caching.CompileResultCacheImpl,), {"_locator_classes": [locator]})
    return type("FolderCache", (caching.FunctionCache,), {"_impl_class": storage})
