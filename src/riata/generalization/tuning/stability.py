"""How often each term is selected when the data are halved."""

import itertools
from collections import Counter
from collections.abc import Callable

import numpy as np

from riata.generalization.folds.plans import FoldSet
from riata.support import progress
from riata.support.arrays import Floats, Mask
from riata.support.threads import parallel_map


def selection_frequency(
    selected: Callable[[FoldSet], Mask], folds: FoldSet, draws: int, seed: int
) -> Floats:
    """The share of `draws` random halves of the folds on which each term is `selected`.

    Whole folds are drawn, so that groups stay whole and classes stay balanced.
    """
    random = np.random.default_rng(seed)
    order, size = sorted(folds), (len(folds) + 1) // 2
    halves = Counter(frozenset(random.permutation(order)[:size].tolist()) for _ in range(draws))
    done = itertools.count(1)

    def run(half: FoldSet) -> Mask:
        mask = selected(half)
        progress.report("Refitting on subsamples", next(done), len(halves))
        return mask

    frequency: Floats = np.average(parallel_map(run, halves), axis=0, weights=[*halves.values()])
    return frequency
