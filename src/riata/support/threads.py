"""Threads at one level only: serial kernels and serial BLAS inside one pool."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waking a thread costs about 50 µs, which is a few million floating-point operations.
_WORK_PER_THREAD = 4e6

# Set inside a task of `parallel_map`; the event says that the whole map has been abandoned.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside, and restores it after the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._saved: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._callers == 0:
                self._saved = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                for library, threads in zip(_blas_libraries(), self._saved, strict=True):
                    library.set_num_threads(threads)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def _shared(process: int) -> tuple[ThreadPoolExecutor, _SerialBlas]:
    # Keyed by process, because neither threads nor a held lock survive a fork.
    return ThreadPoolExecutor(_core_count(), thread_name_prefix="riata"), _SerialBlas()


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def serial_blas() -> _SerialBlas:
    """A context in which BLAS starts no threads of its own to compete with ours."""
    return _shared(os.getpid())[1]


def thread_count(work: float = float("inf")) -> int:
    """How many threads are worth using here for `work` floating-point operations."""
    if work < 2 * _WORK_PER_THREAD or _abandoned.get() is not None:
        return 1
    return int(min(_core_count(), work / _WORK_PER_THREAD))


def split_evenly(length: int, parts: int) -> list[slice]:
    """At most `parts` consecutive slices of nearly equal size that cover range(length)."""
    parts = max(1, min(parts, length))
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], work: float = float("inf")
) -> list[Result]:
    """`[function(item) for item in items]`, on threads if the total `work` repays them."""
    items = list(items)
    if len(items) < 2 or thread_count(work) == 1:
        return [function(item) for item in items]

    abandoned = threading.Event()

    def run(item: Item) -> Result:
        _abandoned.set(abandoned)
        checkpoint()
        return function(item)

    pool, serial = _shared(os.getpid())
    with serial:
        tasks: list[Future[Result]] = []
        try:
            tasks.extend(pool.submit(copy_context().run, run, item) for item in items)
            return [task.result() for task in tasks]
        except BaseException:
            abandoned.set()
            wait(tasks)
            raise


def checkpoint() -> None:
    """End this task if its map was abandoned. Long loops call it so that Ctrl-C is prompt."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError


_shared(os.getpid())  # Starts no thread; it only keeps two first callers from racing.
