"""Numba's cache on disk, made to recompile whatever it cannot read back."""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps


class _Checksummed(CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code can still be unpickled, and would crash the process when run."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        payload = dumps(super().reduce(compiled))
        return zlib.crc32(payload), payload

    def rebuild(self, context: Any, saved: tuple[int, bytes]) -> Any:
        checksum, payload = saved
        if zlib.crc32(payload) != checksum:
            return None
        return super().rebuild(context, pickle.loads(payload))


class KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own would first load its whole compiler, which takes a fifth of a second.

        Compiled code needs only its memory allocator, unless it hashes, as no kernel does.
        """
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # A damaged pickle can raise nearly anything.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs only the next process's time.
            super().save_overload(signature, compiled)
