"""Threads at one level only: serial kernels and serial BLAS inside one pool."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

from riata.support.thread_limits import allowed_threads
from riata.support.thread_limits import serial_blas as serial_blas
from riata.support.thread_limits import thread_limit as thread_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waking a thread costs about 50 µs, which is a few million floating-point operations.
_WORK_PER_THREAD = 4e6
# About a tenth of a second's operations; and the seconds that abandoned tasks are given to stop.
_UNINTERRUPTED_WORK, _GRACE = 5e9, 0.5

# Set inside a task of `parallel_map`; the event says that the whole map has been abandoned.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    # Keyed by process, because threads do not survive a fork.
    return ThreadPoolExecutor(threads, thread_name_prefix="riata")


def thread_count(work: float = float("inf")) -> int:
    """How many threads are worth using here for `work` floating-point operations."""
    if work < 2 * _WORK_PER_THREAD or _abandoned.get() is not None:
        return 1
    return int(min(allowed_threads(), work / _WORK_PER_THREAD))


def split_evenly(length: int, parts: int) -> list[slice]:
    """At most `parts` consecutive slices of nearly equal size that cover range(length)."""
    parts = max(1, min(parts, length))
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], work: float = float("inf")
) -> list[Result]:
    """`[function(item) for item in items]`, on threads if the total `work` repays them."""
    items = list(items)
    # A short task is mostly Python, and threads would only queue for the interpreter.
    if len(items) < 2 or thread_count(2 * work / len(items)) == 1:
        return [function(item) for item in items]
    return _map_on(_pool(os.getpid(), allowed_threads()), function, items)


def interruptibly(function: Callable[[], Result], work: float) -> Result:
    """For one long library call: Ctrl-C returns at once, and leaves it to finish on the pool."""
    if work < _UNINTERRUPTED_WORK or _abandoned.get() is not None:
        return function()

    def run() -> Result:
        with serial_blas():
            return function()

    return _pool(os.getpid(), allowed_threads()).submit(run).result()


def map_together(function: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """As `parallel_map`, with a thread for each item, so that they may wait for one another."""
    with ThreadPoolExecutor(len(items), thread_name_prefix="riata") as pool:
        return _map_on(pool, function, items)


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task on another library's pool: inside, neither Riata nor BLAS starts threads."""
    token = _abandoned.set(_abandoned.get() or threading.Event())
    try:
        with serial_blas():
            yield
    finally:
        _abandoned.reset(token)


def _map_on(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: list[Item]
) -> list[Result]:
    abandoned = threading.Event()

    def run(item: Item) -> Result:
        _abandoned.set(abandoned)
        checkpoint()
        with serial_blas():
            return function(item)

    # With a core for each item, the caller takes the last one rather than wait to be woken.
    own = items[-1:] if len(items) <= allowed_threads() else []
    with serial_blas():
        tasks: list[Future[Result]] = []
        try:
            others = items[: len(items) - len(own)]
            tasks.extend(pool.submit(copy_context().run, run, item) for item in others)
            last = [copy_context().run(run, item) for item in own]
            return [task.result() for task in tasks] + last
        except BaseException:
            abandoned.set()
            wait(tasks, _GRACE)
            raise


def checkpoint() -> None:
    """End this task if its map was abandoned. Long loops call it so that Ctrl-C is prompt."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise CancelledError
