"""Who is at risk at each event, and sums over those rows in time linear in their number.

The distinct event times of all strata are numbered in order, stratum by stratum. A row is then at
risk at a run of these *moments*, so every sum is a running total.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import strict_kernel

# Running totals that rows also leave are kept in doubled precision. One that has fallen below this
# share of what has passed through it has too few digits left.
_CANCELLED = 1e-16
# Scores within this range share one unit, in which no denominator's square can vanish.
_WIDEST_RANGE = 200.0

Places = NDArray[np.uint32]  # Unsigned, which spares the kernels a test for negative ones.


class RiskSets(NamedTuple):
    """An event's denominator is Σ w·risk over the rows at risk, less `fraction` of its ties'."""

    weights: Floats
    last: Places  # each row's last moment; the number of moments if it is never at risk
    late: Places  # the rows that enter after their stratum's first moment
    before: Places  # for each of those, the moment before it enters
    events: Places  # the rows that end in an event, by moment
    moment: Places  # of each event
    fraction: Floats  # of each event: k/d for the kth of d ties. Empty if all are 0
    share: Floats  # of each event: the weight of its denominator's logarithm
    times: Floats  # of each moment
    strata: Indices  # of each moment
    closes: Mask  # whether each moment is the last of its stratum

    @classmethod
    def of(cls, periods: Floats, happened: Floats, weights: Floats, efron: bool) -> "RiskSets":
        """`periods` has each row's start, stop and stratum. It is at risk in (start, stop]."""
        start, stop, stratum = periods[:, 0], periods[:, 1], periods[:, 2].astype(np.intp)
        order = np.argsort(stop)  # Searches in this order stay in cache.
        events = order[((happened > 0) & (weights > 0))[order]]
        times = np.unique(stop[events])
        base, keys = stratum * (len(times) + 1), np.empty(len(stop), dtype=np.intp)
        keys[order] = base[order] + np.searchsorted(times, stop[order], "right")
        events = events[np.argsort(keys[events], kind="stable")]
        moments, moment, ties = np.unique(keys[events], return_inverse=True, return_counts=True)
        ends = np.empty_like(keys)
        ends[order] = np.searchsorted(moments, keys[order], "right")
        first = np.searchsorted(moments, base + np.searchsorted(times, start, "right"), "right")
        present = (ends > first) & (weights > 0)
        late = np.flatnonzero(present & (first > np.searchsorted(moments, base)))
        share, fraction = weights[events], np.empty(0)
        if efron and len(moments) < len(events):
            share = (np.bincount(moment, share) / ties)[moment]
            fraction = (np.arange(len(events)) - (ties.cumsum() - ties)[moment]) / ties[moment]
        places = np.where(present, ends - 1, len(moments)), late, first[late] - 1, events, moment
        last, entering, before, rows, own = (each.astype(np.uint32) for each in places)
        strata, ranks = np.divmod(moments, len(times) + 1)
        of_moments = times[ranks - 1], strata, np.diff(strata, append=-1) != 0
        return cls(weights, last, entering, before, rows, own, fraction, share, *of_moments)

    def first(self) -> Indices:
        """Each row's first moment, which is past its last if it is never at risk."""
        openings = np.append(np.searchsorted(self.strata, self.strata), len(self.strata) + 1)
        first = openings[self.last]
        first[self.late] = self.before + 1
        return first

    def cover(self) -> tuple[Indices, Indices, int]:
        """Pairs of a row and a node that cover each period in a tree of moments; and its leaves."""
        leaves = 1 << max(len(self.times) - 1, 1).bit_length()
        rows = np.flatnonzero(self.last < len(self.times))
        left, right = self.first()[rows] + leaves, self.last[rows].astype(np.intp) + leaves + 1
        pairs = [np.empty((2, 0), dtype=np.intp)]
        while len(rows):
            pairs += [np.array([rows, left])[:, left % 2 > 0]]
            pairs += [np.array([rows, right - 1])[:, right % 2 > 0]]
            left, right = (left + 1) // 2, right // 2
            rows, left, right = (each[left < right] for each in (rows, left, right))
        members, nodes = np.hstack(pairs)
        return members, nodes, leaves

    def least_over_periods(self, values: Floats) -> Floats:
        """For each row, the least of a value for each moment, over those when it is at risk."""
        rows, nodes, leaves = self.cover()
        tree, least = np.full(2 * leaves, np.inf), np.full(len(self.last), np.inf)
        tree[leaves : leaves + len(values)] = values
        while leaves := leaves // 2:
            tree[leaves : 2 * leaves] = tree[2 * leaves : 4 * leaves].reshape(-1, 2).min(axis=1)
        np.minimum.at(least, rows, tree[nodes])
        return least


class RunningTotals(NamedTuple):
    """The sums over risk sets at several vectors of scores, one in each row."""

    sets: RiskSets
    highest: Floats  # Risks and denominators are in the unit of e to the power of this score.
    risks: Floats
    denominators: Floats
    expected: Floats  # risk · Σ share/denominator, over the events at which each row is at risk

    @classmethod
    def if_exact(cls, sets: RiskSets, scores: Floats, reuse: bool) -> "RunningTotals | None":
        """To `reuse` is to overwrite the scores, and then the risks, leaving only `expected`."""
        highest = scores.max(axis=1, keepdims=True)
        if (highest[:, 0] - scores.min(axis=1) > _WIDEST_RANGE).any():
            return None
        spare = reuse and scores.flags.c_contiguous and not len(sets.late)  # Then it cannot fail.
        risks = np.subtract(scores, highest, out=scores if spare else None, order="C")
        np.exp(risks, out=risks)
        denominators = np.empty((len(risks), len(sets.events)))
        expected = risks if reuse else np.empty(risks.shape)
        exact = _expect(sets, risks, denominators, expected)
        return cls(sets, highest, risks, denominators, expected) if exact else None

    def logs(self) -> Floats:
        """Of the denominators."""
        logs = np.log(self.denominators)
        logs += self.highest
        return logs

    def at(self, lam: int) -> "RunningTotals":
        return RunningTotals(self.sets, *(each[lam, None] for each in self[1:]))

    def bend(self, changes: Floats) -> None:
        """Replace each change in the scores by the change in w·expected that it brings.

        There is one vector of scores for all the changes, or one for each.
        """
        _bend(self.sets, self.risks, self.denominators, self.expected, changes)


@strict_kernel
def _expect(sets: RiskSets, risks: Floats, denominators: Floats, expected: Floats) -> bool:
    totals, hazards = np.empty((4, len(sets.times) + 1)), np.empty(len(sets.events))
    own = np.empty(len(sets.weights))
    for k in range(len(risks)):
        risk, denominator = risks[k], denominators[k]
        for i in range(len(own)):
            own[i] = sets.weights[i] * risk[i]
        if not _sum_at_risk(sets, own, totals, denominator):
            return False
        for e in range(len(hazards)):
            hazards[e] = sets.share[e] / denominator[e]
        _sum_over_periods(sets, hazards, totals, own)
        for i in range(len(own)):
            own[i] *= risk[i]
        mean = expected[k]
        for i in range(len(own)):  # Apart, since it may be `risk`, which would stop vectorizing.
            mean[i] = own[i]
    return True


@strict_kernel
def _bend(
    sets: RiskSets, risks: Floats, denominators: Floats, expected: Floats, changes: Floats
) -> None:
    totals, terms = np.empty((4, len(sets.times) + 1)), np.empty(len(sets.events))
    own = np.empty(len(sets.weights))
    for k in range(len(changes)):
        fit, change = k % len(risks), changes[k]
        risk, mean, denominator = risks[fit], expected[fit], denominators[fit]
        for i in range(len(own)):
            own[i] = sets.weights[i] * risk[i] * change[i]
        _sum_at_risk(sets, own, totals, terms)
        for e in range(len(terms)):
            terms[e] *= sets.share[e] / (denominator[e] * denominator[e])
        _sum_over_periods(sets, terms, totals, own)
        for i in range(len(own)):
            change[i] = sets.weights[i] * (mean[i] * change[i] - risk[i] * own[i])


@strict_kernel
def _sum_at_risk(sets: RiskSets, values: Floats, totals: Floats, out: Floats) -> bool:
    """For each event, the sum of `values` as its denominator takes them. False if it cancels."""
    high, low, tied, passed = totals[0], totals[1], totals[2], totals[3]
    _clear(high)
    run = rest = traffic = 0.0
    exact, count = True, len(sets.times)
    if len(sets.late) == 0:
        for i in range(len(values)):
            high[sets.last[i]] += values[i]
        for back in range(count):
            g = np.uintp(count - 1 - back)
            high[g] = run = (0.0 if sets.closes[g] else run) + high[g]
    else:
        _clear(low)
        _clear(passed)
        for i in range(len(values)):
            row = sets.last[i]
            high[row], low[row] = _add(high[row], low[row], values[i])
        for j in range(len(sets.late)):
            row, value = sets.before[j], values[sets.late[j]]
            high[row], low[row] = _add(high[row], low[row], -value)
            passed[row] += value
        for back in range(count):
            g = np.uintp(count - 1 - back)
            if sets.closes[g]:
                run = rest = traffic = 0.0
            run, rest = _add(run, rest + low[g], high[g])
            high[g], traffic = run + rest, traffic + passed[g]
            exact &= not high[g] < _CANCELLED * traffic
    for e in range(len(out)):
        out[e] = high[sets.moment[e]]
    if len(sets.fraction):
        _clear(tied)
        for e in range(len(out)):
            tied[sets.moment[e]] += values[sets.events[e]]
        for e in range(len(out)):
            out[e] -= sets.fraction[e] * tied[sets.moment[e]]
    return exact


@strict_kernel
def _sum_over_periods(sets: RiskSets, terms: Floats, totals: Floats, out: Floats) -> None:
    """The transpose of `_sum_at_risk`: for each row, the terms of the events that count it."""
    high, low, tied = totals[0], totals[1], totals[2]
    _clear(high)
    for e in range(len(terms)):
        high[sets.moment[e]] += terms[e]
    run = rest = 0.0
    for g in range(len(sets.times)):
        if len(sets.late):
            run, rest = _add(run, rest, high[g])
            low[g] = rest
        else:
            run += high[g]
        high[g] = run
        if sets.closes[g]:
            run = rest = 0.0
    for i in range(len(out)):
        out[i] = high[sets.last[i]]
    for j in range(len(sets.late)):
        row, before = sets.late[j], sets.before[j]
        out[row] = (out[row] - high[before]) + (low[sets.last[row]] - low[before])
    if len(sets.fraction):
        _clear(tied)
        for e in range(len(terms)):
            tied[sets.moment[e]] += sets.fraction[e] * terms[e]
        for e in range(len(terms)):
            out[sets.events[e]] -= tied[sets.moment[e]]


@strict_kernel
def _add(high: float, low: float, value: float) -> tuple[float, float]:
    """high + low + value, with the rounding error of the first part added to the second."""
    total = high + value
    taken = total - high
    return total, low + ((high - (total - taken)) + (value - taken))


@strict_kernel
def _clear(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = 0.0
