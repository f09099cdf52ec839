"""Row blocks: data that is only ever mapped over and reduced, wherever it lives."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

Block = TypeVar("Block")
Block_co = TypeVar("Block_co", covariant=True)
Result = TypeVar("Result")


class Blocks(ABC, Generic[Block_co]):
    """An ordered, non-empty collection. Each `reduce` is one pass over it."""

    @abstractmethod
    def map(self, function: Callable[[Block_co], Result]) -> "Blocks[Result]":
        """The function's value on each block, which may be computed anew in each pass."""

    @abstractmethod
    def reduce(
        self, function: Callable[[Block_co], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """The function's values merged, in order. `merge` is associative."""


class LocalBlocks(Blocks[Block]):
    """Blocks in this process's memory, shared among its threads."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks

    def map(self, function: Callable[[Block], Result]) -> "LocalBlocks[Result]":
        return LocalBlocks(parallel_map(function, self.blocks))

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        if len(self.blocks) == 1:
            return function(self.blocks[0])

        def run(block: Block) -> Result:
            checkpoint()
            return function(block)

        def reduce_part(part: slice) -> Result:
            return functools.reduce(merge, map(run, self.blocks[part]))

        parts = split_evenly(len(self.blocks), thread_count())
        return functools.reduce(merge, parallel_map(reduce_part, parts))


class DeferredBlocks(Blocks[Block]):
    """`blocks.map(function)`, except that nothing is computed, or kept, outside a pass."""

    def __init__(self, blocks: Blocks[Any], function: Callable[[Any], Block]) -> None:
        self._blocks, self._function = blocks, function

    def map(self, function: Callable[[Block], Result]) -> "DeferredBlocks[Result]":
        return DeferredBlocks(self, function)

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self._blocks.reduce(functools.partial(_compose, self._function, function), merge)


class FlatBlocks(Blocks[Block]):
    """The blocks in each of some non-empty lists, then those of `rest`."""

    def __init__(self, lists: Blocks[list[Block]], rest: Blocks[Block] | None = None) -> None:
        self._lists, self._rest = lists, rest

    def followed_by(self, rest: Blocks[Block]) -> "FlatBlocks[Block]":
        return FlatBlocks(self._lists, rest)

    def map(self, function: Callable[[Block], Result]) -> Blocks[Result]:
        return DeferredBlocks(self, function)

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        total = self._lists.reduce(functools.partial(_reduce_list, function, merge), merge)
        return total if self._rest is None else merge(total, self._rest.reduce(function, merge))


def _reduce_list(
    function: Callable[[Block], Result],
    merge: Callable[[Result, Result], Result],
    blocks: list[Block],
) -> Result:
    return functools.reduce(merge, map(function, blocks))


def _compose(
    first: Callable[[Any], Block], second: Callable[[Block], Result], block: Any
) -> Result:
    return second(first(block))
