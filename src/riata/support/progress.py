"""Progress reports from long computations, for whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watch(watcher: Watcher) -> Iterator[None]:
    """Inside the block, call `watcher(label, done, total)`, from any thread, as work proceeds."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(label: str, done: int, total: int) -> None:
    """Say that `done` of `total` steps of the work called `label` are finished."""
    if (watcher := _watcher.get()) is not None:
        watcher(label, done, total)
