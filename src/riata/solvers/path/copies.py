"""Copies of a column under a ridge term, which are solved as one.

They have equal coefficients at the optimum, but only the slight ridge holds them so, and sweeps
would take thousands of rounds to even them out. In text, each document's own words are copies.
The sum of g copies has the same column and threshold, a ridge of l2/g and bounds g times as wide.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.path.restriction import Restriction
from riata.support.arrays import Floats, Indices


class Copies(NamedTuple):
    firsts: Indices  # the place of each distinct column, ascending
    groups: Indices  # for each column, the number of its first
    sizes: Floats  # of each group

    @classmethod
    def among(cls, fingerprints: Floats, penalty: ElasticNet) -> "Copies | None":
        """Columns with the same fingerprint and the same penalty; None if there are none."""
        order = np.argsort(marks := fingerprints.round(12))
        alike = np.diff(marks[order]) == 0
        if not (alike := alike & (penalty.l2[order[1:]] > 0) & (marks[order[1:]] != 0)).any():
            return None
        for term in penalty:
            alike &= np.isclose(term[order[1:]], term[order[:-1]], rtol=1e-12, atol=0)
        begins, leaders = np.append(True, ~alike), np.empty(len(order), np.intp)
        leaders[order] = np.minimum.reduceat(order, np.flatnonzero(begins))[begins.cumsum() - 1]
        is_first = leaders == np.arange(len(order))
        groups = (is_first.cumsum() - 1)[leaders]
        return cls(np.flatnonzero(is_first), groups, np.bincount(groups).astype(np.float64))

    def penalty_of_sums(self, penalty: ElasticNet) -> ElasticNet:
        l1, l2, lower, upper = penalty.take(self.firsts)
        return ElasticNet(l1, l2 / self.sizes, lower * self.sizes, upper * self.sizes)

    def sums(self, coefs: Floats) -> Floats:
        return np.array([np.bincount(self.groups, coef) for coef in coefs])

    def shared(self, sums: Floats, penalty: ElasticNet) -> Floats:
        """Each copy's part. A sum on its bound puts them exactly on theirs."""
        coefs = (sums / self.sizes).take(self.groups, axis=1)
        merged = self.penalty_of_sums(penalty)
        for wide, own in ((merged.lower, penalty.lower), (merged.upper, penalty.upper)):
            if np.isfinite(own).any():
                coefs = np.where((sums == wide)[:, self.groups], own, coefs)
        return coefs.clip(penalty.lower, penalty.upper)


@dataclass
class OnSums:
    """A `Restriction` by way of one on the sums of its copies."""

    inner: Restriction
    copies: Copies
    penalty: ElasticNet

    def is_iterative(self, active: int, lams: int) -> bool:
        return self.inner.is_iterative(active * len(self.copies.firsts) // self.penalty.size, lams)

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats:
        limits = self.copies.penalty_of_sums(self.penalty)[2:]
        sums = self.inner.minimize(lams, self.copies.sums(starts).clip(*limits), tolerance)
        return self.copies.shared(sums, self.penalty)

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        return self.inner.measure(self.copies.sums(coefs))
