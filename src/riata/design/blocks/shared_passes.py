"""Several fits to the same row blocks, in step, so that one pass serves them all."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from riata.design.blocks.blocks import Block, Blocks, DeferredBlocks, Result
from riata.support.threads import checkpoint, map_together, thread_count

Item = TypeVar("Item")


def share_passes(
    blocks: Blocks[Block], job: Callable[[Blocks[Block], Item], Result], items: Sequence[Item]
) -> list[Result]:
    """`[job(blocks, item) for item in items]`, in as many passes as the longest job makes."""
    shared = _SharedBlocks(blocks, len(items))

    def run(item: Item) -> Result:
        try:
            with shared.turns:
                return job(shared, item)
        finally:
            shared.leave()

    return map_together(run, list(items))


class _SharedBlocks(Blocks[Block]):
    """A reduction waits until every job still running has asked for one."""

    def __init__(self, blocks: Blocks[Block], jobs: int) -> None:
        self._blocks, self._jobs = blocks, jobs
        self._lock = threading.Lock()
        # Every job has a thread, but only this many work at once between passes.
        self.turns = threading.Semaphore(thread_count())
        self._waiting: list[tuple[Callable[..., Any], Callable[..., Any], Future[Any]]] = []

    def map(self, function: Callable[[Block], Result]) -> Blocks[Result]:
        return DeferredBlocks(self, function)

    def reduce(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        checkpoint()
        outcome: Future[Result] = Future()
        self.turns.release()
        try:
            with self._lock:
                self._waiting.append((function, merge, outcome))
                self._pass_if_all_wait()
            return outcome.result()
        finally:
            self.turns.acquire()

    def leave(self) -> None:
        with self._lock:
            self._jobs -= 1
            self._pass_if_all_wait()

    def _pass_if_all_wait(self) -> None:
        if not 0 < self._jobs == len(self._waiting):
            return
        functions, merges, outcomes = zip(*self._waiting, strict=True)
        self._waiting = []
        try:
            results = self._blocks.reduce(partial(_each, functions), partial(_pairwise, merges))
        except BaseException as error:
            for outcome in outcomes:
                outcome.set_exception(error)
        else:
            for outcome, result in zip(outcomes, results, strict=True):
                outcome.set_result(result)


def _each(functions: Sequence[Callable[[Block], Any]], block: Block) -> list[Any]:
    return [function(block) for function in functions]


def _pairwise(merges: Sequence[Callable[..., Any]], left: list[Any], right: list[Any]) -> list[Any]:
    return [merge(a, b) for merge, a, b in zip(merges, left, right, strict=True)]
