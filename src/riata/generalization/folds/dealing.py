"""Fold ids for the rows of a table, in ways that need only one batch of them at a time."""

import bisect
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.generalization.folds.assignment import deal_strata, shuffled_folds
from riata.support.arrays import Floats, Indices, Mask

# More distinct times than this are rounded down, which moves a fold's end by a few rows.
MOST_TIMES = 250_000


@dataclass(frozen=True)
class Deal:
    """Shuffled folds for units, which are rows or groups, given how many each stratum has.

    Ids are below `count`, except that a `holdout` share gets those from `count` to 2·count.
    """

    totals: Indices
    stratified: bool
    count: int
    seed: int
    holdout: float | None

    def folds(self, strata: Indices, before: Indices) -> Indices:
        """For consecutive units, given how many of each stratum come `before` them."""
        if self.holdout is None:
            return self._dealt(strata, before, self.totals)
        ends = np.cumsum([0, *self.totals])
        quotas = np.diff((ends * _share_of(int(ends[-1]), self.holdout) / ends[-1]).round())
        quotas, held = quotas.astype(np.intp), np.zeros(len(strata), dtype=bool)
        held_before = np.zeros_like(before)
        for k in np.flatnonzero(quotas).tolist():
            own = np.flatnonzero(strata == k)
            held[own], held_before[k] = self._held(k, int(quotas[k]), int(before[k]), len(own))
        ids = np.empty(len(strata), dtype=np.intp)
        ids[held] = self.count + self._dealt(strata[held], held_before, quotas)
        ids[~held] = self._dealt(strata[~held], before - held_before, self.totals - quotas)
        return ids

    def _dealt(self, strata: Indices, before: Indices, totals: Indices) -> Indices:
        count = min(self.count, int(totals.sum()))
        if count < 2:
            return np.zeros(len(strata), dtype=np.intp)
        if self.stratified:
            return deal_strata(strata, count, self.seed, before, totals)
        return shuffled_folds(len(strata), count, self.seed, int(before[0]))

    def _held(self, stratum: int, quota: int, first: int, units: int) -> tuple[Mask, int]:
        """The stratum is cut into `quota` runs, and one unit of each is drawn.

        Also how many were drawn before the `first` of these units.
        """
        total = int(self.totals[stratum])
        low, high = first * quota // total, min((first + units) * quota // total + 1, quota)
        starts = -(np.arange(low, high + 1) * total // -quota)
        stream = np.random.PCG64([self.seed, stratum, 2]).advance(low)
        draws = np.random.Generator(stream).random(high - low)
        drawn = starts[:-1] + (draws * np.diff(starts)).astype(np.intp) - first
        held = np.zeros(units, dtype=bool)
        held[drawn[(drawn >= 0) & (drawn < units)]] = True
        return held, low + int(np.count_nonzero(drawn < 0))


def deal_folds(
    groups: Indices, labels: Indices | None, count: int, seed: int, holdout: float | None
) -> Indices:
    """Shuffled fold ids that keep each group (numbered from 0) whole and spread the labels."""
    strata = np.zeros(int(groups.max()) + 1, dtype=np.intp)
    if labels is not None:
        strata[groups] = labels
    totals = np.bincount(strata)
    deal = Deal(totals, labels is not None, count, seed, holdout)
    return deal.folds(strata, np.zeros_like(totals))[groups]


class TimeCounts(NamedTuple):
    """The rows at each time, once times are rounded down to multiples of any `step`.

    That is the least power of two that leaves few enough, however the rows came in batches.
    """

    times: Floats
    counts: Indices
    step: float

    @classmethod
    def of(cls, times: Floats) -> "TimeCounts":
        return cls(*np.unique(times.astype(np.float64), return_counts=True), 0.0)._bounded()

    def merge(self, other: "TimeCounts") -> "TimeCounts":
        times, counts = np.append(self.times, other.times), np.append(self.counts, other.counts)
        order = np.argsort(times, kind="stable")
        both = TimeCounts(times[order], counts[order], 0.0)
        return both._rounded(max(self.step, other.step))._bounded()

    def places(self, times: Floats) -> Indices:
        """Of some of the counted times."""
        return np.asarray(np.searchsorted(self.times, times.astype(np.float64), "right") - 1)

    def folds(self, count: int, holdout: float | None) -> Indices:
        """For each place, an id below 2·count that rises with time.

        With `holdout`, the ids from `count` go to that share of the rows, the latest.
        """
        rows, earlier = int(self.counts.sum()), self.counts.cumsum() - self.counts
        first_held = max(1, rows - _share_of(rows, 0.5 if holdout is None else holdout))
        first_held = max(1, min(first_held, int(earlier.max())))
        late = count + (earlier - first_held) * count // max(1, rows - first_held)
        return np.asarray(np.where(earlier < first_held, earlier * count // first_held, late))

    def _rounded(self, step: float) -> "TimeCounts":
        times = np.floor(self.times / step) * step if step else self.times
        firsts = np.flatnonzero(np.diff(times, prepend=-np.inf))
        return TimeCounts(times[firsts], np.add.reduceat(self.counts, firsts), step)

    def _bounded(self) -> "TimeCounts":
        if len(self.times) <= MOST_TIMES:
            return self
        top = math.frexp(np.abs(self.times[[0, -1]]).max())[1]
        steps = [step for k in range(-64, 1) if (step := math.ldexp(1, top + k)) > self.step]
        enough = bisect.bisect(steps, False, key=lambda s: len(self._rounded(s)[0]) <= MOST_TIMES)
        return self._rounded(steps[enough])


def time_folds(times: Floats, count: int, holdout: float | None) -> Indices:
    """`TimeCounts.folds` for each row. Equal times stay together."""
    counts = TimeCounts.of(times)
    return counts.folds(count, holdout)[counts.places(times)]


def _share_of(units: int, share: float) -> int:
    return min(units - 1, max(1, round(units * share)))
