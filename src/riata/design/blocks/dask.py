"""Dask arrays and frames as row blocks. Dask schedules every task and moves every byte."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from riata.design.blocks.blocks import Block, Blocks, DeferredBlocks, Result
from riata.design.blocks.shuffles import in_fixed_order
from riata.design.row_labels import check_same_order, labels_of
from riata.design.sample import check_shape
from riata.support.arrays import Indices, check_length, rows_counted_from
from riata.support.errors import InputError
from riata.support.thread_limits import allowed_threads, core_count
from riata.support.threads import one_thread

# Results merged by one task, which holds them all at once. More would make the tree shallower.
_FAN_IN = 4


def is_dask(value: object) -> bool:
    """Whether this is a Dask collection, found without importing Dask."""
    return "dask" in sys.modules and hasattr(value, "__dask_graph__")


class DaskBlocks(Blocks[Block]):
    """Delayed blocks. A pass sends a function to them and reduces its results in a tree."""

    def __init__(self, blocks: Sequence[Any], owner: object = None) -> None:
        """`owner` holds any futures behind the blocks, without which a cluster drops them."""
        from dask.bag import Bag, from_delayed
        from dask.delayed import delayed

        bag = from_delayed([delayed(_alone)(block) for block in blocks])
        # One flat layer, since Dask would walk a layer for each block again in every pass.
        self._bag = Bag(dict(bag.dask), bag.name, bag.npartitions)
        self._owner = owner

    @classmethod
    def of_values(cls, blocks: Sequence[Block]) -> "DaskBlocks[Block]":
        """Small objects, such as the names of files, that are sent along with each pass."""
        from dask.delayed import delayed

        return cls([delayed(block, traverse=False) for block in blocks])

    def map(self, function: Callable[[Block], Result]) -> Blocks[Result]:
        return DeferredBlocks(self, function)

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        total = self._bag.reduction(
            functools.partial(_on_one_thread, function),
            functools.partial(functools.reduce, merge),
            split_every=_FAN_IN,
            name="riata",
        )
        # As a delayed value it runs on threads unless there is a cluster; a bag would fork.
        result: Result = _compute(total.to_delayed(optimize_graph=False))
        return result


def _compute(lazy: Any) -> Any:
    """Dask's own threads keep to any limit on ours. A cluster takes no notice of it."""
    from dask.base import compute

    threads = allowed_threads()
    limit: dict[str, Any] = {"num_workers": threads} if threads < core_count() else {}
    return compute(lazy, **limit)[0]


def _alone(block: Block) -> list[Block]:
    return [block]


def _on_one_thread(function: Callable[[Block], Result], blocks: list[Block]) -> Result:
    with one_thread():  # Dask already runs a task on every core.
        return function(blocks[0])


class Part(NamedTuple):
    """The same rows of several arrays."""

    number: int
    first_row: int
    arrays: dict[str, Any]


@dataclass(frozen=True)
class Partitions:
    """X and the arrays that go with its rows, all cut where X is. No partition is empty."""

    edges: Indices
    delayed: dict[str, list[Any]]
    collections: list[Any]

    @classmethod
    def of(
        cls, X: Any, *, many_passes: bool = False, keep_order: bool = False, **others: Any
    ) -> "Partitions":
        """The others may be Dask collections, cut anywhere, arrays in memory, or None.

        With `keep_order`, the caller will pair results with the rows of X by position.
        """
        if not hasattr(X, "ndim"):
            raise InputError(f"X is a Dask {type(X).__name__}. Give a Dask array or frame.")
        check_shape((np.nan,) * X.ndim if hasattr(X, "dtypes") else X.shape)
        lazy = {name: values for name, values in {"X": X, **others}.items() if is_dask(values)}
        held = {name: v for name, v in others.items() if name not in lazy and v is not None}
        pieces = in_fixed_order(
            lambda: {name: _pieces(name, values) for name, values in lazy.items()},
            keep_order or bool(held),
        )
        labels = {name: labels_of(values) for name, values in held.items()}
        compared = hasattr(X, "iloc") and any(index is not None for index in labels.values())
        cuts, index = _row_edges(lazy, pieces, compared)
        check_same_order({"X": index, **labels})
        edges, collections = np.unique(cuts["X"]), list(lazy.values())
        delayed = {"X": [pieces["X"][k] for k in np.flatnonzero(np.diff(cuts["X"]))]}
        for name, values in others.items():
            if name in lazy:
                check_length(range(cuts[name][-1]), name, edges[-1])
                delayed[name] = _cut_anew(pieces[name], cuts[name], edges)
            elif values is not None:
                array = _cut_like(name, values, edges)
                # Persisted, it goes to the workers once rather than with every pass.
                collections.append(array.persist() if many_passes else array)
                delayed[name] = _pieces(name, collections[-1])
        return cls(edges, delayed, collections)

    @property
    def rows(self) -> int:
        return int(self.edges[-1])

    def blocks(self, *names: str) -> Blocks[Part]:
        """Of the named arrays only, so that a pass over y need not read X; or else of all."""
        return DaskBlocks(self._parts(names or tuple(self.delayed)), self.collections)

    def stack(self, function: Callable[[Part], Any], shape: tuple[int, ...]) -> Any:
        """A lazy Dask array of the function's results, which have `shape` for each row."""
        import dask.array as da
        from dask.delayed import delayed

        task = delayed(functools.partial(on_part, function))
        results = [
            da.from_delayed(task(part), (int(rows), *shape), dtype=np.float64)
            for part, rows in zip(self._parts(list(self.delayed)), np.diff(self.edges), strict=True)
        ]
        return da.concatenate(results) if results else da.zeros((0, *shape))

    def _parts(self, names: Sequence[str]) -> list[Any]:
        from dask.delayed import delayed

        present = [name for name in names if name in self.delayed]
        return [
            delayed(Part)(k, first_row, {name: self.delayed[name][k] for name in present})
            for k, first_row in enumerate(self.edges[:-1].tolist())
        ]


def on_part(function: Callable[[Part], Result], part: Part) -> Result:
    """`function(part)`, with errors that name a row by its place in the whole."""
    with rows_counted_from(part.first_row):
        return function(part)


def _pieces(name: str, values: Any) -> list[Any]:
    """Delayed runs of whole rows."""
    if not getattr(values, "ndim", 0):
        raise InputError(f"{name} is not an array. Give one value for each row of X.")
    if hasattr(values, "chunks") and values.ndim > 1:
        if np.isnan(values.shape[1:]).any():
            values = values.copy().compute_chunk_sizes()
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    # Optimized one by one, X and y would each get a copy of the tasks that read their source.
    pieces = values.to_delayed(optimize_graph=False)
    return pieces if isinstance(pieces, list) else list(pieces.ravel())


def _row_edges(
    lazy: Mapping[str, Any], pieces: Mapping[str, list[Any]], with_index: bool
) -> tuple[dict[str, Indices], Any]:
    """Where each collection's pieces begin and end, and X's index if asked, in at most one pass."""
    from dask.delayed import delayed

    lengths: dict[str, Any] = {}
    for name, values in lazy.items():
        if hasattr(values, "chunks") and not np.isnan(values.shape[0]):
            lengths[name] = values.chunks[0]
        else:
            lengths[name] = [delayed(_length)(piece) for piece in pieces[name]]
    lengths, index = _compute((lengths, [piece.index for piece in pieces["X"] if with_index]))
    edges = {name: np.cumsum([0, *each], dtype=np.intp) for name, each in lengths.items()}
    return edges, index[0].append(index[1:]) if index else None


def _length(piece: Any) -> int:
    return int(piece.shape[0])


def _cut_anew(pieces: list[Any], cuts: Indices, edges: Indices) -> list[Any]:
    from dask.delayed import delayed

    blocks = []
    for start, stop in pairwise(edges.tolist()):
        overlapping = range(np.searchsorted(cuts, start, "right") - 1, np.searchsorted(cuts, stop))
        used = [k for k in overlapping if cuts[k] < cuts[k + 1]]
        bounds = [(int(max(start - cuts[k], 0)), int(stop - cuts[k])) for k in used]
        blocks.append(delayed(_joined)([pieces[k] for k in used], bounds))
    return blocks


def _joined(pieces: list[Any], bounds: list[tuple[int, int]]) -> Any:
    parts = [np.asanyarray(piece)[a:b] for piece, (a, b) in zip(pieces, bounds, strict=True)]
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return parts[0] if len(parts) == 1 else join(parts)


def _cut_like(name: str, values: Any, edges: Indices) -> Any:
    import dask.array as da

    array = np.asanyarray(values)
    if not array.ndim:
        raise InputError(f"{name} has shape (). Give one value for each row of X.")
    check_length(array, name, edges[-1])
    chunks = (tuple(np.diff(edges).tolist()) or (0,), *array.shape[1:])
    return da.from_array(array, chunks, name=False)
