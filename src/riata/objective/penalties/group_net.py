"""The group lasso and its elastic net, in standardized units βⱼ = σⱼθⱼ."""

from typing import Self

import numpy as np

from riata.objective.certificate import violation_scale
from riata.objective.penalties.elastic_net import ElasticNet
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel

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
        terms = self._sums((coefs * self.net.l1) ** 2, axis_of_groups=True)
        each = np.sqrt(terms).sum(axis=-1) + (coefs * self.net.l2 * coefs).sum(axis=-1) / 2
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
        return self._sums(np.abs(coefs)) > 0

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
        onward = (self._sums(guesses * last) > 0) | (self.net.l1 == 0)
        return np.where(onward, guesses, 0)

    def _sums(self, values: Floats, axis_of_groups: bool = False) -> Floats:
        """Over each group, along the last axis; by default given to each of its members."""
        sums = np.add.reduceat(values[..., self.members], self.starts[:-1], axis=-1)
        if axis_of_groups:
            return sums
        spread_out = np.zeros(values.shape)
        spread_out[..., self.members] = sums.repeat(np.diff(self.starts), axis=-1)
        return spread_out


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
    worst, inverse = np.zeros(len(lams)), np.empty(len(members))
    for i in range(len(members)):
        inverse[i] = 1 / l1[members[i]] if l1[members[i]] > 0 else 1.0
    for k, lam in enumerate(lams):
        own, kept = k % len(coefs), k % len(breaches)
        per_lam = 1 / lam if lam > 0 else 1.0  # In units of lam, whose own square may overflow.
        for g in range(len(starts) - 1):
            norm = reach = 0.0
            for i in range(starts[g], starts[g + 1]):
                norm += (l1[members[i]] * coefs[own, members[i]]) ** 2
                reach += (pulls[k, members[i]] * per_lam * inverse[i]) ** 2
            kinked = norm == 0 and lam > 0 and l1[members[starts[g]]] > 0
            if kinked and reach <= 1:
                continue
            met = 1 / np.sqrt(reach) if kinked else 0.0
            bend, square = lam / np.sqrt(norm) if norm > 0 else 0.0, 0.0
            for i in range(starts[g], starts[g + 1]):
                j = members[i]
                left = pulls[k, j] * (1 - met) - (lam * l2[j] + bend * l1[j] ** 2) * coefs[own, j]
                breaches[kept, j] = left
                if left != 0:
                    square += (left / violation_scale(lam * l1[j], target_spread)) ** 2
            worst[k] = max(worst[k], np.sqrt(square)) if square < np.inf else np.inf
    return worst


@kernel
def _entry_ratios(
    pulls: Floats, lams: Floats, l1: Floats, members: Indices, starts: Indices
) -> Floats:
    ratios = np.zeros(len(l1))
    for g in range(len(starts) - 1):
        if l1[members[starts[g]]] > 0:
            most = 0.0
            for k in range(len(lams)):
                square = 0.0
                for i in range(starts[g], starts[g + 1]):
                    square += (pulls[k, members[i]] / l1[members[i]]) ** 2
                most = max(most, np.sqrt(square) / lams[k])
            # The margin covers the norm's rounding, so the top of a path has exact zeros.
            for i in range(starts[g], starts[g + 1]):
                ratios[members[i]] = most * (1 + 1e-14)
    return ratios
