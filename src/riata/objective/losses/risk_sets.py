"""Who is at risk at each event.

The distinct event times of all strata are numbered in order, stratum by stratum. A row is then at
risk at a run of these *moments*, so every sum is a running total.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import Floats, Indices, Mask
from riata.support.native import LANES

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
    # A moment has one slot; or with fractions two, for its events and then for the other rows. A
    # last slot is for no moment at all. These are padded to whole registers.
    slots: Places  # each row's last
    slots_before: Places  # each row's last before it enters. Empty if no row is late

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
        width = 2 if len(fraction) else 1
        slots = np.full((1 + bool(len(late)), len(last) + LANES), width * len(moments), np.uint32)
        slots[0, : len(last)] = width * last + (width - 1) * present
        slots[0, events] = width * own
        slots[1:, late] = width * before + (width - 1)
        by_slot = slots[0], slots[1:].ravel()
        return cls(
            weights, last, entering, before, rows, own, fraction, share, *of_moments, *by_slot
        )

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
