"""Keeps compiled kernels on disk, for as long as the source that went into them is unchanged."""

import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_IMPORT = re.compile(r"\n(?:from|import) ([\w.]+)(?: import (\([^)]*|.*))?")
_CHECKSUM_BYTES = sha256().digest_size


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Takes the place of numba's cache, which looks only at the kernel's own file and trusts what it reads.

    Each signature has a file that starts with a checksum of the source and of the rest of that file. A
    stale file and a damaged one both fail it, and the kernel is compiled again.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = _source_digest(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler, which takes six times as long as loading.
        key = self._index_key(sig, target_context.codegen())
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != self._checksum(payload):
            return None
        saved_key, compiled = pickle.loads(payload)
        return self._impl.rebuild(target_context, compiled) if saved_key == key else None

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        key = self._index_key(sig, data.codegen)
        payload = dumps((key, self._impl.reduce(data)))
        with suppress(OSError):  # The next process will compile it again.
            os.makedirs(self.cache_path, exist_ok=True)
            self._path(key).unlink(missing_ok=True)
            self._path(key).write_bytes(self._checksum(payload) + payload)

    def _path(self, key: object) -> Path:
        variant = sha256(repr(key).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{variant}.nbc")

    def _checksum(self, payload: bytes) -> bytes:
        return sha256(self._source + payload).digest()


@cache
def _source_digest(module: str) -> bytes:
    """A digest of a module and of all that it imports from its package, directly or not.

    Helpers, vector operations and constants from any of those may be compiled into its kernels.
    """
    found, waiting = {module}, [module]
    while waiting:
        new = _read_module(waiting.pop())[1] - found
        found |= new
        waiting += new
    digests = (_read_module(name)[0] for name in sorted(found))
    return sha256(numba.__version__.encode() + b"".join(digests)).digest()


@cache
def _read_module(name: str) -> tuple[bytes, frozenset[str]]:
    """A digest of a loaded module's source, and the modules of its package that it imports at its top."""
    path = getattr(sys.modules.get(name), "__file__", None)
    source = Path(path).read_bytes() if path else b""
    imported = {
        each
        for origin, members in _IMPORT.findall("\n" + source.decode(errors="replace"))
        if origin.partition(".")[0] == name.partition(".")[0]
        for each in (origin, *(f"{origin}.{member}" for member in re.findall(r"\w+", members)))
    }
    return sha256(source).digest(), frozenset(each for each in imported if each in sys.modules)
