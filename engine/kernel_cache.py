"""Keeps compiled kernels on disk."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from kb.caching import CachedFile, source_digest

_HOOK_GONE = (AttributeError, TypeError)
"""What a call raises if numba has dropped or changed a private method. The kernel is then compiled afresh."""


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Takes the place of numba's cache, which looks only at the kernel's own file and trusts what it reads.

    Each signature has a file of its own.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = numba.__version__.encode() + source_digest(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler, which takes six times as long as loading.
        with suppress(*_HOOK_GONE):
            key = self._index_key(sig, target_context.codegen())
            if content := self._file(key).read():
                saved_key, compiled = pickle.loads(content)
                if saved_key == key:
                    return self._impl.rebuild(target_context, compiled)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(*_HOOK_GONE):
            if self._impl.check_cachable(data):
                key = self._index_key(sig, data.codegen)
                self._file(key).write(dumps((key, self._impl.reduce(data))))

    def _file(self, key: object) -> CachedFile:
        return CachedFile(self._impl.filename_base, key, self._source, self.cache_path)
