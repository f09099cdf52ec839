"""Sums over risk sets for scores of any size, with nothing subtracted.

Running totals are quicker, but fail where scores differ by hundreds, or where rows of very high
risk enter late. Here the moments are the leaves of a binary tree. A row is put in the few nodes
that cover its period, and a moment's risk set is what lies on the way down to it. Each node counts
in the unit of the highest risk on that way, so nothing overflows and nothing that matters vanishes.
"""

from typing import Self

import numpy as np

from riata.objective.losses.risk_sets import RiskSets
from riata.support.arrays import Floats


class RiskTree:
    """At one vector of scores. Node k has the children 2k and 2k + 1."""

    def __init__(self, sets: RiskSets, scores: Floats) -> None:
        from scipy import sparse  # It is slow to load, and most fits never come here.

        rows, nodes, leaves = sets.cover()
        self._sets, self._leaves = sets, leaves + sets.moment.astype(np.intp)
        self._levels = [np.arange(2**k, 2 ** (k + 1)) for k in range(1, leaves.bit_length())]
        units = np.full(2 * leaves, scores.min())
        np.maximum.at(units, nodes, scores[rows])
        for level in self._levels:
            units[level] = np.maximum(units[level], units[level // 2])
        self._carry = np.exp(np.minimum(units[np.arange(2 * leaves) // 2] - units, 0))[:, None]
        risks, shape = np.exp(scores[rows] - units[nodes]), (2 * leaves, len(scores))
        self._members = sparse.csr_array((risks, (nodes, rows)), shape)
        # Efron's correction: from the events' own risks to their moments, and on to each tie.
        own, order = np.exp(scores[sets.events] - units[self._leaves]), np.arange(len(sets.events))
        fraction = sets.fraction if len(sets.fraction) else np.zeros(len(own))
        self._tied = sparse.csr_array((own, (self._leaves, sets.events)), shape)
        places, shape = (order, self._leaves), (len(own), 2 * leaves)
        self._picked = sparse.csr_array((np.ones(len(own)), places), shape)
        self._fractions = sparse.csr_array((fraction, places), shape)

        denominators = self._sum_at_risk(np.ones((len(scores), 1)))
        self.logs = np.log(denominators[:, 0]) + units[self._leaves]
        self.expected = self._sum_over_periods(sets.share[:, None] / denominators)[:, 0]
        self._gains = sets.share[:, None] / denominators / denominators

    def bend(self, changes: Floats) -> None:
        common = self._sum_over_periods(self._gains * self._sum_at_risk(changes.T)).T
        changes[:] = self._sets.weights * (self.expected * changes - common)

    def _sum_at_risk(self, values: Floats) -> Floats:
        values = values * self._sets.weights[:, None]
        totals = self._members @ values
        for level in self._levels:
            totals[level] += self._carry[level] * totals[level // 2]
        return np.asarray(totals[self._leaves] - self._fractions @ (self._tied @ values))

    def _sum_over_periods(self, terms: Floats) -> Floats:
        totals = self._picked.T @ terms
        for level in self._levels[::-1]:
            passed = self._carry[level] * totals[level]
            totals[level[::2] // 2] += passed[::2] + passed[1::2]
        return np.asarray(self._members.T @ totals - self._tied.T @ (self._fractions.T @ terms))


class RiskTrees:
    """As `RunningTotals`, with a tree for each vector of scores."""

    def __init__(self, trees: list[RiskTree]) -> None:
        self._trees = trees
        self.expected = np.array([tree.expected for tree in trees])

    def logs(self) -> Floats:
        return np.array([tree.logs for tree in self._trees])

    def at(self, lam: int) -> Self:
        return type(self)([self._trees[lam]])

    def bend(self, changes: Floats) -> None:
        for k, tree in enumerate(self._trees):
            tree.bend(changes[k :: len(self._trees)])
