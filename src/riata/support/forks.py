"""Refusing at once in a forked process, where Polars would wait for ever."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from riata.support.errors import InputError

_users: set[int] = set()  # The process that has been cleared to use Polars, or its parent.


def check_polars_runs() -> None:
    """Call before work on a table. A fork copies Polars' pool, but none of its threads."""
    if os.getpid() in _users:
        return
    if _users or _has_lost_its_threads():
        raise InputError(
            "This process was forked after its parent had used Polars, which reads Riata's tables "
            "and would now hang. Start the workers afresh: use "
            'multiprocessing.get_context("spawn").Pool(), give ProcessPoolExecutor that context '
            "as mp_context, or use joblib.Parallel."
        )
    _users.add(os.getpid())


def _has_lost_its_threads() -> bool:
    """For a worker whose parent used Polars on its own. Only Linux lists a process's threads."""
    processes = sys.modules.get("multiprocessing")
    if processes is None or processes.parent_process() is None or not (before := _thread_names()):
        return False
    import polars as pl

    pl.thread_pool_size()  # This starts the pool, unless there is one already.
    after = _thread_names()
    # Polars names its threads, whereas others have the name of the process.
    return after.keys() <= before.keys() and len(set(after.values())) == 1


def _thread_names() -> dict[Path, bytes]:
    names = {}
    for file in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has just ended.
            names[file] = file.read_bytes()
    return names
