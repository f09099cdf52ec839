"""The group lasso and its elastic net, in standardized units βⱼ = σⱼθⱼ."""

import math
from typing import Self

import numpy as np

from riata.objective.certificate import THRESHOLD_FLOOR
from riata.objective.penalties.elastic_net import ElasticNet
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel, strict_kernel, subroutine

# Newton's steps to a group's norm converge from below, and take about four.
_MOST_STEPS = 100


class GroupNet:
    """lam · (Σ over groups of ‖l1·β‖₂ + Σⱼ l2ⱼ·βⱼ²/2): a `Penalty`.

    `net` gives l1 and l2. Its bounds may only hold a coefficient at zero, or leave it free.
    Group g is `members[starts[g]:starts[g + 1]]`. A held coefficient is in none, and one with no
    threshold is a group of its own.
    """

    def __init__(self, net: ElasticNet, labels: Indices, joint: bool = False) -> None:
        self.net, self.labels, self.joint = net, labels, joint
        self.lower, self.upper = net.lower, net.upper
        movable = np.flatnonzero(net.upper)
        keys = np.where(net.l1[movable] > 0, labels[movable], -1 - movable)
        order = np.argsort(keys, kind="stable")
        self.members, keys = movable[order], keys[order]
        edges = np.ones(len(keys) + 1, dtype=np.bool_)
        edges[1:-1] = keys[1:] != keys[:-1]
        self.starts = np.flatnonzero(edges)
        self.arrays = net.l1, net.l2, self.members, self.starts

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, variables: Indices) -> Self:
        if len(variables) == self.size:
            return self
        return type(self)(self.net.take(variables), self.labels[variables], self.joint)

    def closure(self, variables: Indices) -> Indices:
        wanted = np.zeros(self.labels.max() + 1, dtype=np.bool_)
        wanted[self.labels[variables]] = True
        return np.flatnonzero(wanted[self.labels])

    def repeated(self, outputs: int) -> Self:
        """For each output in turn."""
        net = ElasticNet(*(np.tile(field, outputs) for field in self.net))
        return type(self)(net, self._labels_for(self.labels, outputs), self.joint)

    def with_intercepts(self, outputs: int, intercept: bool) -> Self:
        labels = self._labels_for(np.append(self.labels + 1, 0), outputs)
        return type(self)(self.net.with_intercepts(outputs, intercept), labels, self.joint)

    def _labels_for(self, labels: Indices, outputs: int) -> Indices:
        apart = 0 if self.joint else labels.max(initial=0) + 1
        return (labels + apart * np.arange(outputs)[:, None]).ravel()

    def value(self, lams: Floats, coefs: Floats) -> Floats:
        flat = np.ascontiguousarray(coefs).reshape(math.prod(coefs.shape[:-1]), self.size)
        each = np.sqrt(_squares(flat, np.ones(len(flat)), self.net.l1, *self.arrays[2:])).sum(
            axis=1
        )
        each += np.vecdot(flat * self.net.l2, flat) / 2
        return np.asarray(lams * each.reshape(len(lams), -1).sum(axis=1))

    def proximal(self, aims: Floats, curvatures: Floats, lams: Floats) -> Floats:
        return _proximal(aims, curvatures, lams, *self.arrays)

    def breaches(self, pulls: Floats, coefs: Floats, lams: Floats) -> Floats:
        result = np.zeros(pulls.shape)
        self._measure(pulls, coefs, lams, 1.0, result)
        return result

    def violations(self, pulls: Floats, coefs: Floats, lams: Floats, spread: float) -> Floats:
        return self._measure(pulls, coefs, lams, spread, np.empty((1, self.size)))

    def _measure(
        self, pulls: Floats, coefs: Floats, lams: Floats, spread: float, breaches: Floats
    ) -> Floats:
        pulls, coefs = np.ascontiguousarray(pulls), np.ascontiguousarray(coefs)
        return _violations(pulls, coefs, lams, *self.arrays, spread, breaches)

    def free_to_move(self, coefs: Floats) -> Mask:
        free = np.zeros(coefs.shape, dtype=np.bool_)
        used = np.logical_or.reduceat(coefs[..., self.members] != 0, self.starts[:-1], axis=-1)
        free[..., self.members] = used.repeat(np.diff(self.starts), axis=-1)
        return free

    def entry_ratios(self, pulls: Floats, lams: Floats) -> Floats:
        return _entry_ratios(np.ascontiguousarray(pulls), lams, self.net.l1, *self.arrays[2:])

    def thresholded(self) -> Mask:
        return self.net.thresholded()

    def unpenalized(self) -> Mask:
        return self.net.unpenalized()

    def copies_tie(self) -> bool:
        return False

    def confine(self, guesses: Floats, last: Floats) -> Floats:
        """A group that would turn back through zero stops there."""
        return _onward(
            np.ascontiguousarray(guesses), np.ascontiguousarray(last), self.net.l1, *self.arrays[2:]
        )


@kernel
def _onward(guesses: Floats, last: Floats, l1: Floats, members: Indices, starts: Indices) -> Floats:
    confined = np.zeros(guesses.shape)
    for k in range(len(guesses)):
        for g in range(len(starts) - 1):
            group, overlap = range(np.uintp(starts[g]), np.uintp(starts[g + 1])), 0.0
            for i in group:
                overlap += guesses[k, np.uintp(members[i])] * last[np.uintp(members[i])]
            if overlap > 0 or l1[members[starts[g]]] == 0:
                for i in group:
                    confined[k, np.uintp(members[i])] = guesses[k, np.uintp(members[i])]
    return confined


@kernel
def _proximal(
    aims: Floats,
    curvatures: Floats,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    members: Indices,
    starts: Indices,
) -> Floats:
    """With q = curvature·aim/l1 and c = (curvature + lam·l2)/l1², l1·β = q·N/(c·N + lam).

    The group's norm N is 0 if ‖q‖ ≤ lam, and otherwise solves ‖q/(c·N + lam)‖ = 1.
    """
    result = np.zeros(aims.shape)
    inverse, q, c = np.empty(len(members)), np.empty(len(members)), np.empty(len(members))
    for i in range(len(members)):
        inverse[i] = 1 / l1[members[i]] if l1[members[i]] > 0 else 1.0
    for k in range(len(lams)):
        for g in range(len(starts) - 1):
            first, stop = starts[g], starts[g + 1]
            lam = lams[k] if l1[members[first]] > 0 else 0.0
            square, least, most = 0.0, np.inf, 0.0
            for i in range(first, stop):
                j = members[i]
                q[i] = curvatures[k, j] * aims[k, j] * inverse[i]
                c[i] = (curvatures[k, j] + lams[k] * l2[j]) * inverse[i] * inverse[i]
                square, least, most = square + q[i] * q[i], min(least, c[i]), max(most, c[i])
            if square <= lam * lam:
                continue
            norm = (np.sqrt(square) - lam) / most
            if least == most:
                shrink = norm / np.sqrt(square)
                for i in range(first, stop):
                    result[k, members[i]] = q[i] * shrink * inverse[i]
                continue
            for _ in range(_MOST_STEPS):
                square = slope = 0.0
                for i in range(first, stop):
                    share = 1 / (c[i] * norm + lam)
                    square += (q[i] * share) ** 2
                    slope += (q[i] * share) ** 2 * c[i] * share
                step = square * (np.sqrt(square) - 1) / slope
                norm += step
                if not step > 1e-8 * norm:  # The next would be about its square.
                    break
            for i in range(first, stop):
                result[k, members[i]] = q[i] * norm / (c[i] * norm + lam) * inverse[i]
    return result


@kernel
def _violations(
    pulls: Floats,
    coefs: Floats,
    lams: Floats,
    l1: Floats,
    l2: Floats,
    members: Indices,
    starts: Indices,
    target_spread: float,
    breaches: Floats,
) -> Floats:
    """The longest of the groups' least subgradients, each over its threshold.

    `coefs`, and the `breaches` that are filled in, have a row for each lam or one for all.
    """
    worst, inverse, per_lam = np.zeros(len(lams)), _inverses(l1), np.empty(len(lams))
    for k, lam in enumerate(lams):
        per_lam[k] = 1 / lam if lam > 0 else 1.0  # In units of lam, whose own square may overflow.
    norms = _squares(coefs, np.ones(len(coefs)), l1, members, starts)
    reaches = _squares(pulls, per_lam, inverse, members, starts)
    per_spread = 1 / target_spread
    for k, lam in enumerate(lams):
        pull, coef, norm = pulls[k], coefs[k % len(coefs)], norms[k % len(coefs)]
        breach, reach, most, finite = breaches[k % len(breaches)], reaches[k], 0.0, True
        for g in range(np.uintp(len(starts) - 1)):
            if (
                norm[g] == 0
                and reach[g] <= 1
                and lam > 0
                and l1[np.uintp(members[np.uintp(starts[g])])] > 0
            ):
                continue
            penalized = lam > 0 and l1[members[starts[g]]] > 0
            size = 1 / np.sqrt(norm[g] or reach[g])
            left = 1 - size if penalized and norm[g] == 0 else 1.0
            bend, square = lam * size if norm[g] > 0 else 0.0, 0.0
            for i in range(np.uintp(starts[g]), np.uintp(starts[g + np.uintp(1)])):
                j = np.uintp(members[i])
                breach[j] = unmet = pull[j] * left - (lam * l2[j] + bend * l1[j] ** 2) * coef[j]
                # 1 / violation_scale, without a division.
                per_scale = (
                    min(per_lam[k] * inverse[j], per_spread / THRESHOLD_FLOOR)
                    if penalized
                    else per_spread
                )
                square += (unmet * per_scale) ** 2 if unmet != 0 else 0.0
            most, finite = max(most, square), finite & (square < np.inf)
        worst[k] = np.sqrt(most) if finite else np.inf
    return worst


@kernel
def _entry_ratios(
    pulls: Floats, lams: Floats, l1: Floats, members: Indices, starts: Indices
) -> Floats:
    ratios, reaches = np.zeros(len(l1)), _squares(pulls, 1 / lams, _inverses(l1), members, starts)
    most = reaches[0]
    for reach in reaches:
        for g in range(len(most)):
            most[g] = max(most[g], reach[g])
    for g in range(len(most)):
        if l1[members[starts[g]]] > 0:
            # The margin covers the norm's rounding, so the top of a path has exact zeros.
            ratio = np.sqrt(most[g]) * (1 + 1e-14)
            for i in range(starts[g], starts[g + 1]):
                ratios[members[i]] = ratio
    return ratios


@subroutine
def _inverses(l1: Floats) -> Floats:
    inverses = np.empty(len(l1))
    for j in range(len(l1)):
        inverses[j] = 1 / (l1[j] if l1[j] > 0 else 1.0)
    return inverses


@strict_kernel
def _squares(
    values: Floats, by_row: Floats, by_column: Floats, members: Indices, starts: Indices
) -> Floats:
    """For each row and group, Σ (value · by_row · by_column)². Four rows share the look-ups."""
    squares, last = np.empty((len(values), len(starts) - 1)), len(values) - 1
    for p in range(0, len(values), 4):
        q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
        a, b, c, d = values[p], values[q], values[r], values[s]
        by_a, by_b, by_c, by_d = by_row[p], by_row[q], by_row[r], by_row[s]
        out_a, out_b, out_c, out_d = squares[p], squares[q], squares[r], squares[s]
        i = np.uintp(0)
        for g in range(np.uintp(len(starts) - 1)):
            w = x = y = z = 0.0
            while i < np.uintp(starts[g + np.uintp(1)]):
                j, i = np.uintp(members[i]), i + np.uintp(1)
                scale = by_column[j]
                w, x = w + (a[j] * scale * by_a) ** 2, x + (b[j] * scale * by_b) ** 2
                y, z = y + (c[j] * scale * by_c) ** 2, z + (d[j] * scale * by_d) ** 2
            out_a[g], out_b[g], out_c[g], out_d[g] = w, x, y, z
    return squares
