"""How many threads Riata may use, and holding BLAS to one while it does."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from riata.support.checks import whole_number
from riata.support.quota import core_quota

_chosen: ContextVar[int | None] = ContextVar("chosen_threads", default=None)


@contextmanager
def thread_limit(count: int | None) -> Iterator[None]:
    """Inside, this caller's work takes at most `count` threads, BLAS's among them.

    A count replaces the limits of the environment. With None, they stay as they are.
    """
    if count is None:
        yield
        return
    token = _chosen.set(min(whole_number(count, "threads", 1), core_count()))
    try:
        with serial_blas():
            yield
    finally:
        _chosen.reset(token)


def core_count() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, core_quota()))


def allowed_threads() -> int:
    """The count of `thread_limit`, or else the least that the cores and the environment allow.

    `threadpool_limits` and joblib's workers speak to BLAS, so its limit is taken as ours too.
    """
    if (chosen := _chosen.get()) is not None:
        return chosen
    limits = [core_count()]
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal():
        limits.append(int(outermost))
    lock, lowered = _blas_state(os.getpid())
    with lock:
        for library in _blas():
            before = [count for held, count in lowered if held is library]
            limits.append(max([library.num_threads or 0, *before]))
    return min(limit for limit in limits if limit > 0)


@contextmanager
def serial_blas() -> Iterator[None]:
    """A context in which BLAS starts no threads of its own to compete with ours.

    The limit is process-wide in some libraries, and per thread under MKL and OpenMP, so every
    worker enters this. Each restores only what it lowered itself, which is right in both cases.
    """
    lock, lowered = _blas_state(os.getpid())
    own = []
    try:
        with lock:
            for library in _blas():
                if (count := library.num_threads or 1) > 1:
                    own.append((library, count))
                    lowered.append((library, count))
                    library.set_num_threads(1)
        yield
    finally:
        with lock:
            for library, count in own:
                library.set_num_threads(count)
                lowered.remove((library, count))


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def _blas_state(process: int) -> tuple[threading.Lock, list[tuple[Any, int]]]:
    """A lock, which would not survive a fork, and the limits that `serial_blas` has lowered."""
    return threading.Lock(), []


_blas_state(os.getpid())  # This keeps two first callers from racing.
