"""From a Dask X, with its y, weights and offset, to a checked `Dataset`."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design import Dataset, Moments, Sample, moments_of
from riata.design.blocks.dask import Part, Partitions, on_part
from riata.design.moments.moments import check_width
from riata.design.sample import as_weights
from riata.engine.inputs import (
    as_labels,
    as_sample,
    check_classes,
    check_not_empty,
    check_weighted,
    classes_of,
    holds_shares,
)
from riata.objective.losses import Loss
from riata.support.arrays import Indices
from riata.support.errors import InputError

Dealer = Callable[[Part, Sample], Indices]


class _Census(NamedTuple):
    """One partition's classes, and its rows: first those without weight, then by class."""

    classes: NDArray[Any]
    counts: Indices
    shares: bool = False  # y holds shares, and has no classes.


@dataclass(frozen=True)
class Partitioned:
    """For classes, `strata` counts each partition's rows as a `_Census` does."""

    partitions: Partitions
    loss: Loss
    single_output: bool
    classes: NDArray[Any] | None = None
    strata: Indices | None = None

    @classmethod
    def of(
        cls, X: Any, y: Any, loss: Loss, weights: Any, offset: Any, fold_ids: Any = None
    ) -> "Partitioned":
        if not loss.sums_over_rows:
            raise InputError(
                f"{loss.name} loss compares rows with one another, so it cannot run on Dask. "
                "Give X and y in memory; X may be sparse or memory-mapped."
            )
        if y is None:
            as_labels(y, loss)
        others = {"y": y, "weights": weights, "offset": offset, "folds": fold_ids}
        partitions = Partitions.of(X, many_passes=True, **others)
        check_not_empty(partitions.rows, X.shape[1])
        if not loss.classifies:
            return cls(partitions, loss, np.ndim(y) == 1 or not loss.quadratic)
        count = partial(on_part, partial(_take_census, loss))
        found = partitions.blocks("y", "weights").reduce(count, operator.add)
        if any(census.shares for census in found):
            return cls(partitions, loss, True)
        classes = classes_of(np.concatenate([census.classes for census in found]))
        check_classes(classes)
        strata = np.zeros((len(found), 1 + len(classes)), dtype=np.intp)
        for line, census in zip(strata, found, strict=True):
            line[np.append(0, 1 + np.searchsorted(classes, census.classes))] = census.counts
        return cls(partitions, loss, not loss.score_per_class, classes, strata)

    def dataset(self, folds: int = 1, deal: Dealer | None = None) -> Dataset:
        """With each fold's moments, from the one pass that also checks every value."""
        read = partial(_sample, self.loss, self.classes, deal)
        parts = self.partitions.blocks()
        moments = parts.reduce(partial(on_part, partial(_moments, read, folds)), Moments.merge)
        data = Dataset.of_moments(moments, self.single_output, parts.map(read), self.classes)
        return check_weighted(data)


def _take_census(loss: Loss, part: Part) -> list[_Census]:
    labels = as_labels(part.arrays["y"], loss)
    if holds_shares(labels, loss):
        return [_Census(labels[:0], np.zeros(1, dtype=np.intp), shares=True)]
    classes, weights = classes_of(labels), as_weights(part.arrays.get("weights"), len(labels))
    strata = (1 + np.searchsorted(classes, labels)) * (True if weights is None else weights > 0)
    return [_Census(classes, np.bincount(strata, minlength=1 + len(classes)))]


def _sample(loss: Loss, classes: NDArray[Any] | None, deal: Dealer | None, part: Part) -> Sample:
    X, labels = part.arrays["X"], as_labels(part.arrays["y"], loss)
    weights, offset = part.arrays.get("weights"), part.arrays.get("offset")
    sample = as_sample(X, labels, loss, classes, weights, offset)
    if deal is not None:
        sample.folds = deal(part, sample)
    return sample


def _moments(read: Callable[[Part], Sample], folds: int, part: Part) -> Moments:
    sample = read(part)
    check_width(sample.matrix.shape[1], folds)
    return moments_of(sample, folds)
