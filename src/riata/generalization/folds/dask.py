"""Folds for Dask data: the same as in memory, and found by each partition on its own."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design import Dataset, Sample
from riata.design.blocks.dask import Part, is_dask, on_part
from riata.engine.dask_inputs import Dealer, Partitioned
from riata.engine.datasets import described
from riata.generalization.folds.assignment import (
    check_fold_count,
    deal_strata,
    distinct_ids,
    shuffled_folds,
    strata_of,
)
from riata.objective.losses import Loss
from riata.support.arrays import Indices
from riata.support.errors import InputError


def partitioned_folds(
    X: Any, y: Any, loss: Loss, weights: Any, offset: Any, folds: Any, seed: int
) -> tuple[Dataset, int]:
    """The data with its rows assigned to folds, and the number of folds."""
    deal: Dealer
    if isinstance(folds, Integral):
        count = check_fold_count(int(folds), seed)
        data = Partitioned.of(X, y, loss, weights, offset)
        count = min(count, data.partitions.rows)
        if data.strata is None:
            deal = partial(_by_position, count, seed)
        else:
            before = data.strata.cumsum(axis=0) - data.strata
            deal = partial(_by_class, count, seed, before, data.strata.sum(axis=0))
    elif is_dask(folds) or _are_ids(folds):
        data = Partitioned.of(X, y, loss, weights, offset, folds)
        ids = data.partitions.blocks("folds").reduce(partial(on_part, _ids), np.union1d)
        count, deal = len(ids), partial(_by_id, ids)
    else:
        raise InputError(
            "With Dask data, folds must be a count or an id for each row. "
            "A splitter would need all the rows in memory."
        )
    return described(data.dataset(count, deal), X, offset), count


def _are_ids(folds: Any) -> bool:
    if isinstance(folds, (list, tuple, range)):
        return not (folds and isinstance(folds[0], (tuple, list)))
    return hasattr(folds, "shape")


def _ids(part: Part) -> NDArray[Any]:
    return distinct_ids(np.asarray(part.arrays["folds"]))


def _by_position(count: int, seed: int, part: Part, sample: Sample) -> Indices:
    return shuffled_folds(len(sample.targets), count, seed, part.first_row)


def _by_class(
    count: int, seed: int, before: Indices, totals: Indices, part: Part, sample: Sample
) -> Indices:
    return deal_strata(strata_of(sample), count, seed, before[part.number], totals)


def _by_id(ids: NDArray[Any], part: Part, sample: Sample) -> Indices:
    return np.searchsorted(ids, np.asarray(part.arrays["folds"]))
