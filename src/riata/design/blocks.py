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


def _compose(
    first: Callable[[Any], Block], second: Callable[[Block], Result], block: Any
) -> Result:
    return second(first(block))
