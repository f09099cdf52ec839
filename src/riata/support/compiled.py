"""The one way in which functions are compiled, and a notice of when that happens."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from riata.support.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation lets sums use vector registers. Full fastmath would also assume away NaN.
_VECTOR_MATH = {"reassoc", "contract"}


def kernel(function: Function) -> Function:
    """Compile on first use, cache on disk and release the GIL."""
    return _compile(function, fastmath=_VECTOR_MATH)


def subroutine(function: Function) -> Function:
    """A kernel that only other kernels call. Without a Python entry it compiles sooner."""
    return _compile(function, fastmath=_VECTOR_MATH, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """A subroutine that is too short to repay passing its arrays."""
    compiled: Any = subroutine(function)
    compiled.targetoptions["forceinline"] = True
    return cast(Function, compiled)


def strict_kernel(function: Function) -> Function:
    """A kernel whose arithmetic is done exactly as written, as compensated sums need."""
    return _compile(function, fastmath=False)


def _compile(function: Function, **options: object) -> Function:
    # Numba notices edits to a kernel's own file only. Its cache files are named after the
    # function, so a digest in the name makes edits to imported kernels and numbers count too.
    function.__qualname__ += f"_{_imported_digest(function):08x}"
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def _imported_digest(function: Callable[..., Any]) -> int:
    values = list(function.__globals__.values())
    numbers = [value for value in values if isinstance(value, int | float)]
    digest = zlib.crc32(repr(numbers).encode(), _file_digest(__file__))
    for value in values:
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            source = value.__wrapped__
            if source.__module__ != function.__module__:
                stamp = f"{source.__qualname__}{_file_digest(source.__code__.co_filename)}"
                digest = zlib.crc32(stamp.encode(), digest)
    return digest


@cache
def _file_digest(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())


@contextmanager
def announce_compilation(callback: Callable[[], None]) -> Iterator[None]:
    """Call back once if, inside the block, a kernel has to be compiled rather than loaded."""
    pending = [callback]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            while pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
