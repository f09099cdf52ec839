"""Dask frames whose rows arrive in a new order each time that they are computed.

A merge, a sort or a grouping shuffles rows between partitions. On disk or between workers they are
then joined as they arrive; only a shuffle by tasks joins them in a fixed order.
"""

from collections.abc import Callable, Mapping
from typing import Any

from riata.support.errors import InputError

Pieces = dict[str, list[Any]]

# How Dask's names for the tasks of each kind of shuffle begin.
_UNORDERED = ("shuffle-partition", "diskshuffle", "shuffle-barrier", "p2pshuffle", "hashjoinp2p")
_ORDERED = ("taskshuffle", "simpleshuffle")


def in_fixed_order(cut: Callable[[], Pieces], paired_by_position: bool) -> Pieces:
    """The delayed pieces that `cut` gives, with the same rows side by side in every pass.

    `paired_by_position` says that the rows must also match an order that the caller has seen.
    """
    import dask

    pieces = cut()
    shuffled = [name for name, found in _tasks(pieces, _UNORDERED).items() if found]
    if not shuffled:
        return pieces
    if not paired_by_position:
        with dask.config.set({"dataframe.shuffle.method": "tasks"}):
            pieces = cut()
        alike = len(set(_tasks(pieces, _ORDERED).values())) == 1
        if alike and not any(_tasks(pieces, _UNORDERED).values()):
            return pieces
    raise InputError(
        f"{shuffled[0]} comes from a lazy Dask merge, sort or shuffle, whose rows arrive in a new "
        "order each time, so they cannot be paired with others by position. Fix the order first "
        "with frame = frame.persist(), or by writing it to Parquet, and take X, y and any weights "
        "from that frame."
    )


def _tasks(pieces: Mapping[str, list[Any]], kinds: tuple[str, ...]) -> dict[str, frozenset[str]]:
    """For each collection, the names of its tasks of these kinds. Its pieces share one graph."""
    found = {}
    for name, own in pieces.items():
        keys = {
            key[0] if isinstance(key, tuple) else key for first in own[:1] for key in first.dask
        }
        found[name] = frozenset(key for key in map(str, keys) if key.startswith(kinds))
    return found
