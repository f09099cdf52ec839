"""A table of any size and place as blocks: in memory, streamed from files, or on a cluster."""

import functools
import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

from riata.design import Blocks, LocalBlocks
from riata.design.blocks.blocks import DeferredBlocks, Result
from riata.design.blocks.dask import DaskBlocks, Part, Partitions, is_dask
from riata.model.options import FitOptions, as_names
from riata.model.read.roles import Roles, named_roles
from riata.support import progress
from riata.support.errors import InputError
from riata.support.threads import checkpoint, one_thread, thread_count
from riata.tables import Column, NameIndex, Table, open_batches, read_table

# The rows of a Dask frame that decide its columns' kinds.
_HEAD_ROWS = 100_000
# One reader keeps no more threads than this busy, and each holds a batch.
_MOST_WORKERS = 4
# A held row also has a fold, a weight, scores and errors, which outweigh a narrow table itself.
_BYTES_PER_ROW = 48
# The options that cannot be used on a streamed table.
NEED_EVERY_ROW = ("event", "out_of_fold", "selection_intervals")

Run = tuple[int, Iterable[Table]]  # A number, and tables that are read one after another.


@dataclass(frozen=True)
class Source:
    """`head` is the whole table, unless there are `runs`, and then its first batch."""

    head: Table
    rows: int  # an estimate, for files that are streamed
    runs: Blocks[Run] | None = None
    on_cluster: bool = False


class Piece(NamedTuple):
    """A batch's usable rows, with the count of those before it and of those left out, by reason."""

    table: Table
    first: int
    left_out: dict[str, int]


@contextmanager
def on_scheduler(address: str | None) -> Iterator[None]:
    """Inside, Dask computes on the cluster at this address, if one is given."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Run: pip install "riata[dask]"') from None
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that "
            "`dask scheduler` printed."
        ) from None
    with client:
        yield


def open_source(source: object, target: str, options: FitOptions) -> Source:
    """Without the ignored columns, unless they are needed to split or weigh rows."""
    roles = NameIndex(named_roles(options).values())
    if NameIndex(as_names(options.ignore)).get(target) is not None:
        raise InputError(f"{target!r} is the target, so it cannot be in --ignore.")
    ignore = [name for name in as_names(options.ignore) if roles.get(name) is None]
    labels = as_names(options.groups)  # Groups such as 1, 2 and 2b are not misread numbers.
    options = replace(options, holdout=None)  # The options travel with every task.
    if is_dask(source):
        return _open_frame(source, options, ignore, labels)
    batches = open_batches(source, options, ignore=ignore, expect=[target], labels=labels)
    if options.scheduler is not None and not batches.is_whole:
        runs = DaskBlocks.of_values(list(enumerate(batches.by_file())))
        return Source(batches.first, batches.estimated_rows, runs, on_cluster=True)
    needs_rows = any(getattr(options, name) for name in NEED_EVERY_ROW)
    if batches.fits_with(0 if needs_rows else _BYTES_PER_ROW):
        table = batches.read()
        return Source(table, table.n_rows)
    return Source(batches.first, batches.estimated_rows, LocalBlocks([(0, batches)]))


def _open_frame(frame: Any, options: FitOptions, ignore: list[str], labels: list[str]) -> Source:
    if not hasattr(frame, "columns"):
        raise InputError(f"Expected a Dask frame, not a Dask {type(frame).__name__}.")
    partitions = Partitions.of(frame)
    if not partitions.rows:
        raise InputError("The frame has no rows.")
    import pandas as pd
    from dask.base import compute

    wanted = (_HEAD_ROWS - partitions.edges[partitions.edges < _HEAD_ROWS]).tolist()
    heads = [part.head(rows) for part, rows in zip(partitions.delayed["X"], wanted, strict=False)]
    head = read_table(pd.concat(compute(*heads)), options, ignore=ignore, labels=labels)
    runs = partitions.blocks().map(functools.partial(_read_part, options, head.columns))
    return Source(head, partitions.rows, runs, on_cluster=True)


def _read_part(options: FitOptions, schema: Sequence[Column], part: Part) -> Run:
    table = read_table(part.arrays["X"], options, schema=schema, first_row=part.first_row)
    return part.number, [table]


class Pieces(Blocks[Piece]):
    """A source's batches. Where there are several runs, one pass first counts their rows."""

    def __init__(self, source: Source, roles: Roles) -> None:
        assert source.runs is not None
        self._runs, self._roles, self._firsts = source.runs, roles, [0]
        self._rows = source.rows
        if source.on_cluster:
            counts = source.runs.reduce(functools.partial(_usable_rows, roles), operator.add)
            self._firsts += accumulate(counts)

    def map(self, function: Callable[[Piece], Result]) -> Blocks[Result]:
        return DeferredBlocks(self, function)

    def reduce(
        self, function: Callable[[Piece], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        merge_any = functools.partial(_merge_any, merge)
        task = functools.partial(
            _reduce_run, self._roles, self._firsts, self._rows, function, merge_any
        )
        results: list[Result] = self._runs.reduce(task, merge_any)
        return results[0]


def _usable_rows(roles: Roles, run: Run) -> list[int]:
    return [sum(roles.usable(table)[0].n_rows for table in run[1])]


def _merge_any(
    merge: Callable[[Result, Result], Result], left: list[Result], right: list[Result]
) -> list[Result]:
    """Each list has one result, or none if its files had no rows."""
    return [merge(left[0], right[0])] if left and right else left or right


def _reduce_run(
    roles: Roles,
    firsts: list[int],
    rows: int,
    function: Callable[[Piece], Result],
    merge: Callable[[list[Result], list[Result]], list[Result]],
    run: Run,
) -> list[Result]:
    """The next batch is read while threads work on the last few."""

    def work(piece: Piece) -> list[Result]:
        with one_thread():
            return [function(piece)]

    first, workers = firsts[run[0]], min(thread_count(), _MOST_WORKERS)
    total: list[Result] = []
    pending: deque[Future[list[Result]]] = deque()
    for batch in run[1]:
        checkpoint()
        table, left_out = roles.usable(batch)
        piece, first = Piece(table, first, left_out), first + table.n_rows
        if workers == 1:
            total = merge(total, work(piece))
        else:
            pending.append(_pool(os.getpid(), workers).submit(work, piece))
        if len(pending) > workers:
            total = merge(total, pending.popleft().result())
        progress.report("Reading", first, max(first, rows))
    return functools.reduce(merge, (task.result() for task in pending), total)


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Kept between passes: allocators hold on to memory for each new thread that has used them."""
    return ThreadPoolExecutor(workers, thread_name_prefix="riata")
