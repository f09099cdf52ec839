"""Sums over risk sets in time linear in the rows, for eight vectors of scores side by side.

Each row's value is added to its last slot, and taken from the slot before it enters. Totals from
the end are then the sums at risk. Under Efron's rule an event takes a mean of two: with its ties,
and without them. The way back, from the events to the rows, is the transpose of all this.
"""

from typing import NamedTuple

import numpy as np

from riata.objective.losses.risk_sets import Places, RiskSets
from riata.support.arrays import Floats
from riata.support.compiled import strict_kernel
from riata.support.native import (
    LANES,
    Lanes,
    add_multiple,
    divide_lanes,
    line_of,
    load_lanes,
    store_lanes,
    transpose_lanes,
)

# Running totals that rows also leave are kept in doubled precision. One that has fallen below this
# share of what has passed through it has too few digits left.
_CANCELLED = 1e-16
# Scores within this range share one unit, in which no denominator's square can vanish.
_WIDEST_RANGE = 200.0
# Rows turned into lanes at once: they stay in the nearest cache.
_TILE = 256


class RunningTotals(NamedTuple):
    """The sums over risk sets at several vectors of scores, one in each row."""

    sets: RiskSets
    highest: Floats  # Risks and denominators are in the unit of e to the power of this score.
    risks: Floats
    denominators: Floats
    expected: Floats  # risk · Σ share/denominator, over the events at which each row is at risk

    @classmethod
    def if_exact(
        cls, sets: RiskSets, scores: Floats, reuse: bool, expect: bool = True
    ) -> "RunningTotals | None":
        """To `reuse` is to overwrite the scores, and then the risks, leaving only `expected`.

        Unless it is to `expect`, that is left empty.
        """
        highest = scores.max(axis=1, keepdims=True)
        if (highest[:, 0] - scores.min(axis=1) > _WIDEST_RANGE).any():
            return None
        spare = reuse and scores.flags.c_contiguous and not len(sets.late)  # Then it cannot fail.
        risks = np.subtract(scores, highest, out=scores if spare else None, order="C")
        np.exp(risks, out=risks)
        denominators = np.empty((len(risks), len(sets.events)))
        expected = risks if reuse else np.empty(risks.shape if expect else (0, 0))
        exact = _sweep(sets, risks, denominators, expected, np.empty((0, 0)))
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
        _sweep(self.sets, self.risks, self.denominators, self.expected, changes)


@strict_kernel
def _sweep(
    sets: RiskSets, risks: Floats, denominators: Floats, expected: Floats, changes: Floats
) -> bool:
    """Bend the `changes`; or if there are none, fill the two before them. False if it cancels."""
    weights, bending, exact = sets.weights, len(changes) > 0, True
    count, slots = len(changes) if bending else len(risks), sets.slots[-1] + 1
    # The totals; and if rows enter late, their rounding errors and what has been taken from them.
    totals = np.empty((3 if len(sets.late) else 1, slots * LANES))
    given, found, flat = np.ones((LANES, _TILE)), np.empty((LANES, _TILE)), totals.ravel()
    for top in range(0, count, LANES):
        lanes = min(LANES, count - top)
        for i in range(len(flat)):
            flat[i] = 0.0
        for left in range(0, len(weights), _TILE):
            length, weight = min(_TILE, len(weights) - left), weights[left:]
            for k in range(lanes):
                own, risk = line_of(given, k, 0), line_of(risks, (top + k) % len(risks), left)
                for i in range(length):
                    own[i] = weight[i] * risk[i]
                if bending:
                    change = line_of(changes, top + k, left)
                    for i in range(length):
                        own[i] *= change[i]
            _scatter(given, left, length, sets.slots, sets.slots_before, totals)
        exact &= _total_backwards(sets, totals, lanes)
        _total_events(sets, totals, denominators, top, lanes, bending)
        for left in range(0, len(weights) if len(expected) else 0, _TILE):
            length, weight = min(_TILE, len(weights) - left), weights[left:]
            _gather(totals, left, length, sets.slots, sets.slots_before, found)
            for k in range(lanes):
                fit, own = (top + k) % len(risks), line_of(found, k, 0)
                risk, mean = line_of(risks, fit, left), line_of(expected, fit, left)
                for i in range(length):
                    own[i] *= risk[i]
                if bending:
                    change = line_of(changes, top + k, left)
                    for i in range(length):
                        change[i] = weight[i] * (mean[i] * change[i] - own[i])
                else:
                    for i in range(length):  # Apart, since it may be `risk`.
                        mean[i] = own[i]
    return exact


@strict_kernel
def _scatter(
    tile: Floats, left: int, length: int, slots: Places, before: Places, totals: Floats
) -> None:
    size = totals.shape[1]
    for i in range(0, length, LANES):
        a, b = load_lanes(tile, i), load_lanes(tile, i + _TILE)
        c, d = load_lanes(tile, i + 2 * _TILE), load_lanes(tile, i + 3 * _TILE)
        e, f = load_lanes(tile, i + 4 * _TILE), load_lanes(tile, i + 5 * _TILE)
        g, h = load_lanes(tile, i + 6 * _TILE), load_lanes(tile, i + 7 * _TILE)
        rows = transpose_lanes((a, b, c, d, e, f, g, h))
        for j in range(LANES):
            row, value = np.uintp(left + i + j), rows[j]
            at = np.intp(slots[row]) * LANES
            if not len(before):
                store_lanes(totals, at, add_multiple(load_lanes(totals, at), 1.0, value))
                continue
            out = np.intp(before[row]) * LANES
            for place, sign in ((at, 1.0), (out, -1.0)):
                high, low = load_lanes(totals, place), load_lanes(totals, place + size)
                high, low = _add(high, low, sign, value)
                store_lanes(totals, place, high)
                store_lanes(totals, place + size, low)
            out += 2 * size
            store_lanes(totals, out, add_multiple(load_lanes(totals, out), 1.0, value))


@strict_kernel
def _total_backwards(sets: RiskSets, totals: Floats, lanes: int) -> bool:
    """Turn each slot into the total from it to the end of its stratum. False if that cancels."""
    size, width, closes = totals.shape[1], 2 if len(sets.fraction) else 1, sets.closes
    run = rest = traffic = zero = load_lanes(np.zeros(LANES), 0)
    exact = True
    for g in range(len(closes) - 1, -1, -1):
        if closes[np.uintp(g)]:
            run = rest = traffic = zero
        for back in range(width):
            at = (width * g + width - 1 - back) * LANES
            if len(totals) == 1:
                run = add_multiple(run, 1.0, load_lanes(totals, at))
                store_lanes(totals, at, run)
                continue
            rest = add_multiple(rest, 1.0, load_lanes(totals, at + size))
            run, rest = _add(run, rest, 1.0, load_lanes(totals, at))
            traffic = add_multiple(traffic, 1.0, load_lanes(totals, at + 2 * size))
            store_lanes(totals, at, add_multiple(run, 1.0, rest))
            store_lanes(totals, at + 2 * size, traffic)
    for g in range(len(closes) if len(totals) > 1 else 0):
        for at in range(width * g * LANES, width * g * LANES + lanes):
            exact &= not totals[0, at] < _CANCELLED * totals[2, at]
    return exact


@strict_kernel
def _total_events(
    sets: RiskSets, totals: Floats, denominators: Floats, top: int, lanes: int, bending: bool
) -> None:
    """Turn the sums at risk S into totals, up to each slot, of share/S or share·S/denominator²."""
    size, width, buffer = totals.shape[1], 2 if len(sets.fraction) else 1, np.ones(LANES)
    closes, moment, share, fractions = sets.closes, sets.moment, sets.share, sets.fraction
    run = rest = zero = load_lanes(np.zeros(LANES), 0)
    one, e = load_lanes(buffer, 0), np.uintp(0)
    first, stride = top % len(denominators), int(len(denominators) > 1)
    for g in range(len(closes)):
        at = width * g * LANES
        whole, others = load_lanes(totals, at), load_lanes(totals, at + (width - 1) * LANES)
        of_whole = of_others = zero
        while e < len(moment) and moment[e] == g:
            fraction = fractions[e] if width > 1 else 0.0
            own = add_multiple(add_multiple(zero, 1 - fraction, whole), fraction, others)
            if bending:
                for k in range(lanes):
                    buffer[k] = denominators[np.uintp(first + k * stride), e] ** 2
                term = divide_lanes(own, load_lanes(buffer, 0))
            else:
                store_lanes(buffer, 0, own)
                for k in range(lanes):
                    denominators[np.uintp(top + k), e] = buffer[k]
                term = divide_lanes(one, own)
            of_whole = add_multiple(of_whole, share[e] * (1 - fraction), term)
            of_others, e = add_multiple(of_others, share[e] * fraction, term), e + np.uintp(1)
        for slot in range(width):
            if len(totals) == 1:
                run = add_multiple(run, 1.0, of_whole)
            else:
                run, rest = _add(run, rest, 1.0, of_whole)
                store_lanes(totals, at + slot * LANES + size, rest)
            store_lanes(totals, at + slot * LANES, run)
            of_whole = of_others
        if closes[g]:
            run = rest = zero
    for part in range(len(totals)):
        store_lanes(totals, (part + 1) * size - LANES, zero)


@strict_kernel
def _gather(
    totals: Floats, left: int, length: int, slots: Places, before: Places, tile: Floats
) -> None:
    size, rows = totals.shape[1], np.empty(LANES * LANES)
    for i in range(0, length, LANES):
        for j in range(LANES):
            row = np.uintp(left + i + j)
            at = np.intp(slots[row]) * LANES
            value = load_lanes(totals, at)
            if len(before):
                out = np.intp(before[row]) * LANES
                low = add_multiple(
                    load_lanes(totals, at + size), -1.0, load_lanes(totals, out + size)
                )
                value = add_multiple(add_multiple(value, -1.0, load_lanes(totals, out)), 1.0, low)
            store_lanes(rows, j * LANES, value)
        a, b, c = load_lanes(rows, 0), load_lanes(rows, 8), load_lanes(rows, 16)
        d, e, f = load_lanes(rows, 24), load_lanes(rows, 32), load_lanes(rows, 40)
        lines = transpose_lanes((a, b, c, d, e, f, load_lanes(rows, 48), load_lanes(rows, 56)))
        for k in range(LANES):
            store_lanes(tile, k * _TILE + i, lines[k])


@strict_kernel
def _add(high: Lanes, low: Lanes, sign: float, value: Lanes) -> tuple[Lanes, Lanes]:
    """high + low + sign·value, with the rounding error of the first part added to the second."""
    total = add_multiple(high, sign, value)
    taken = add_multiple(total, -1.0, high)
    lost = add_multiple(high, -1.0, add_multiple(total, -1.0, taken))
    return total, add_multiple(
        low, 1.0, add_multiple(lost, -1.0, add_multiple(taken, -sign, value))
    )
