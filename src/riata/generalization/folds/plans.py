"""Which rows train and which test: fold ids for rows, and plans made of folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riata.generalization.folds.assignment import shuffled_folds, stratified_folds
from riata.support.arrays import Floats, Indices, Mask

FoldSet = frozenset[int]


@dataclass(frozen=True)
class FoldSplit:
    """Fit on the folds in `train`, and score on each fold in `test`."""

    train: FoldSet
    test: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    """Nested validation, in terms of folds.

    Attributes:
        outer: The splits that measure held-out error.
        inner: For each outer split, the splits of its training folds that tune the model.
        tuning: The splits that tune the final model.
        final: The folds that the final model is fitted on.
    """

    outer: tuple[FoldSplit, ...]
    inner: tuple[tuple[FoldSplit, ...], ...]
    tuning: tuple[FoldSplit, ...]
    final: FoldSet

    @classmethod
    def rotating(cls, folds: FoldSet) -> Self:
        """Hold out each fold in turn.

        The inner splits reuse the other folds. Leaving out i then j trains on the same rows as
        j then i, so ten folds need 55 fits rather than 110.
        """
        outer = each_in_turn(folds)
        return cls(outer, tuple(each_in_turn(split.train) for split in outer), outer, folds)

    @classmethod
    def forward(cls, folds: FoldSet) -> Self:
        """Predict each of the later half of the folds from those before it.

        A split with one training fold cannot tune, so it is used only if there is no other.
        """
        every = _each_from_its_past(folds)
        outer = tuple(split for split in every if len(split.train) > 1) or every
        return cls(outer, tuple(_each_from_its_past(split.train) for split in outer), outer, folds)

    @classmethod
    def single(
        cls, train: FoldSet, test: FoldSet, *, in_time: bool, refit: bool, together: int = 1
    ) -> Self:
        """One split. With `refit`, the final model also learns from the test folds.

        Tuning leaves out `together` shuffled folds at a time.
        """
        inner = _each_from_its_past(train) if in_time else each_in_turn(train, together)
        outer = FoldSplit(train, tuple(sorted(test)))
        return cls((outer,), (inner,), inner, train | test if refit else train)

    @property
    def tested(self) -> list[int]:
        """The folds of the outer splits, in order."""
        return [fold for split in self.outer for fold in split.test]

    def thinned(self, reach: int) -> Self:
        """Each outer fold is tuned on the `reach` folds to either side of it, round the circle.

        With a reach of 2, ten folds need 30 fits. The final model is still tuned on them all.
        """
        order = sorted(self.final)
        if self.outer != each_in_turn(self.final):
            return self

        def is_near(first: FoldSplit, second: FoldSplit) -> bool:
            apart = abs(order.index(first.test[0]) - order.index(second.test[0]))
            return min(apart, len(order) - apart) <= reach

        pairs = zip(self.outer, self.inner, strict=True)
        return replace(
            self, inner=tuple(tuple(s for s in own if is_near(o, s)) for o, own in pairs)
        )

    def hurried(self) -> Self:
        """For a rough rival on a large table, where one split of many rows tunes well enough."""
        if len(self.outer) != 1 or not self.tuning or len(self.tuning[0].test) == 1:
            return self
        return replace(self, inner=(self.tuning[:1],), tuning=self.tuning[:1])

    def shortened(self) -> Self:
        """A plan at a fifth of the cost, for rival models.

        A fold's tuning still never scores that fold, but it uses fits that trained on it.
        """
        if self.tuning != self.outer or all(set(one) <= set(self.outer) for one in self.inner):
            return self
        others = tuple(tuple(s for s in self.outer if s != split) for split in self.outer)
        return replace(self, inner=others)


def each_in_turn(folds: FoldSet, together: int = 1) -> tuple[FoldSplit, ...]:
    """Leave out `together` of the folds at a time."""
    order = tuple(sorted(folds))
    tests = (order[i : i + together] for i in range(0, len(order), together))
    return tuple(
        FoldSplit(folds.difference(test), test) for test in tests if len(test) < len(order)
    )


def _each_from_its_past(folds: FoldSet) -> tuple[FoldSplit, ...]:
    order = sorted(folds)
    later = range(max(1, len(order) // 2), len(order))
    return tuple(FoldSplit(frozenset(order[:i]), (order[i],)) for i in later)


def deal_folds(
    groups: Indices, labels: Indices | None, count: int, seed: int, holdout: float | None
) -> Indices:
    """Shuffled fold ids that keep each group (numbered from 0) whole and spread the labels.

    Ids are below `count`, except that a `holdout` share gets those from `count` to 2·count.
    """
    units = int(groups.max()) + 1
    strata = np.zeros(units, dtype=np.intp)
    if labels is not None:
        strata[groups] = labels

    def deal(members: Mask) -> Indices:
        size = int(np.count_nonzero(members))
        if labels is None:
            return shuffled_folds(size, min(count, size), seed)
        return stratified_folds(strata[members], min(count, size), seed)

    held = np.zeros(units, dtype=bool) if holdout is None else _held_out(strata, holdout, seed)
    ids = np.zeros(units, dtype=np.intp)
    for members, first in ((~held, 0), (held, count)):
        if members.any():
            ids[members] = first + (deal(members) if np.count_nonzero(members) > 1 else 0)
    return ids[groups]


def _held_out(strata: Indices, share: float, seed: int) -> Mask:
    order = np.random.default_rng(seed).permutation(len(strata))
    place = np.empty(len(strata))
    for stratum in np.unique(strata):  # Each stratum is spread evenly from 0 to 1.
        members = order[strata[order] == stratum]
        place[members] = (np.arange(len(members)) + 0.5) / len(members)
    held = np.zeros(len(strata), dtype=bool)
    held[np.argsort(place)[: _share_of(len(strata), share)]] = True
    return held


def time_folds(times: Floats, count: int, holdout: float | None) -> Indices:
    """Ids below 2·count that rise with time and keep equal times together.

    With `holdout`, the ids from `count` go to that share of the rows, the latest.
    """
    rows = len(times)
    earlier = np.searchsorted(np.sort(times), times)
    first_held = max(1, rows - _share_of(rows, 0.5 if holdout is None else holdout))
    first_held = max(1, min(first_held, int(earlier.max())))
    late = count + (earlier - first_held) * count // max(1, rows - first_held)
    return np.where(earlier < first_held, earlier * count // first_held, late)


def _share_of(units: int, share: float) -> int:
    return min(units - 1, max(1, round(units * share)))
