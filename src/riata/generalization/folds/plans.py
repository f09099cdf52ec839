"""Which rows train and which test: plans made of folds."""

from dataclasses import dataclass, replace
from typing import Self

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

    def hurried(self, splits: int = 1) -> Self:
        """For a large table, where so few `splits` of many rows each tune well enough."""
        if len(self.outer) != 1 or not self.tuning or len(self.tuning[0].test) == 1:
            return self
        return replace(self, inner=(self.tuning[:splits],), tuning=self.tuning[:splits])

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
