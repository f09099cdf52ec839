"""Notes and progress, on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from riata.support import progress
from riata.support.terminal import printable

if TYPE_CHECKING:
    from rich.progress import Progress

# Work that ends sooner than this shows no bar, and does not pay for importing one.
_QUIET_SECONDS = 0.7


def note(text: str) -> None:
    """Print one line. A standard error that is closed or full must not lose the result."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def watching() -> Iterator[None]:
    """Show a progress bar for the work inside, if standard error is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    started, lock = time.monotonic(), threading.Lock()
    bars: list[Progress] = []

    def show(label: str, done: int, total: int) -> None:
        if time.monotonic() - started < _QUIET_SECONDS:
            return
        with lock:
            if not bars:
                bars.append(stack.enter_context(_bar()))
            bars[0].update(bars[0].task_ids[0], description=label, completed=done, total=total)

    with ExitStack() as stack, progress.watch(show):
        yield


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    return bar
