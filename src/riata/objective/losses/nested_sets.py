"""Cox's curvature as a `Chain`, where no row enters late.

In order of time, each risk set is then the rest of its stratum from some row on. With Sᵢ the sum
of risks from row i, a set's mean moves by the share aᵢ = riskᵢ/Sᵢ towards that row. Row i bends by
aᵢTᵢ, where Tᵢ = (1 − aᵢ₋₁)Tᵢ₋₁ + shareᵢ, and the sets that it is in mix with the shares shareᵢ/Tᵢ.

Under Efron's rule an event's set is a mixture: of the set with its ties, by a share π, and that
without them. Its variance is then their mean variance, and π(1 − π) times their means' squared gap.
"""

from typing import NamedTuple

import numpy as np

from riata.objective.losses.loss import Chain
from riata.objective.losses.risk_sets import RiskSets
from riata.support.arrays import Floats, Indices, Mask
from riata.support.compiled import kernel, subroutine

# A score further below the highest than this is raised, so that no sum of risks vanishes.
_WIDEST_RANGE = 600.0


class NestedSets(NamedTuple):
    order: Indices
    weights: Floats  # of the rows in that order; 0 for those never at risk
    closes: Mask  # whether each is the last of its stratum
    whole: Indices  # for each event: the first row of its risk set,
    others: Indices  # the first after its ties, or the number of rows if there is none,
    link: Indices  # and the place of those two among the `links`, or −1
    fraction: Floats
    share: Floats
    links: Indices

    @classmethod
    def of(cls, sets: RiskSets) -> "NestedSets":
        rows, moments = len(sets.last), len(sets.times)
        order = np.argsort(sets.slots[:rows], kind="stable")
        last = sets.last[order]
        closes = np.diff(np.append(sets.strata, -1)[last], append=-2) != 0
        whole = np.searchsorted(last, sets.moment)
        others = whole + np.bincount(sets.moment)[sets.moment]
        others[closes[others - 1]] = rows
        fraction = sets.fraction if len(sets.fraction) else np.zeros(len(whole))
        mixed, link = np.flatnonzero((fraction > 0) & (others < rows)), np.full(len(whole), -1)
        _, firsts, link[mixed] = np.unique(whole[mixed], return_index=True, return_inverse=True)
        links = np.column_stack([whole, others])[mixed[firsts]]
        weights = sets.weights[order] * (last < moments)
        return cls(order, weights, closes, whole, others, link, fraction, sets.share, links)

    def chain(self, scores: Floats, least: Floats) -> Chain:
        lowered = scores.take(self.order, axis=1) - scores.max(axis=1, keepdims=True)
        risks = np.exp(np.maximum(lowered, -_WIDEST_RANGE, out=lowered), out=lowered)
        by_row, strengths = np.empty((3, *scores.shape)), np.empty((len(risks), len(self.links), 3))
        chain = Chain(by_row[0], by_row[1], by_row[2], self.links, strengths)
        _fill(self, risks, least.take(self.order, axis=1), chain)
        return chain


@kernel
def _fill(sets: NestedSets, risks: Floats, least: Floats, chain: Chain) -> None:
    """A row that bends too little is given more risk, which keeps the curvature convex."""
    rows = risks.shape[1]
    sums, shares = np.zeros(rows + 1), np.zeros(rows + 1)
    for k in range(len(risks)):
        risk, own, raised = risks[k], chain.diagonal[k], False
        for i in range(rows):
            risk[i] *= sets.weights[i]
        _fill_one(sets, risk, sums, shares, chain, k)
        for i in range(rows):
            if 0 < own[i] < least[k, i] * sets.weights[i]:
                risk[i], raised = risk[i] / own[i] * (least[k, i] * sets.weights[i]), True
        if raised:
            _fill_one(sets, risk, sums, shares, chain, k)


@subroutine
def _fill_one(
    sets: NestedSets, risks: Floats, sums: Floats, shares: Floats, chain: Chain, lam: int
) -> None:
    diagonal, backward, forward = chain.diagonal[lam], chain.backward[lam], chain.forward[lam]
    total, closes, strengths = 0.0, sets.closes, chain.strengths[lam]
    for i in range(len(risks) - 1, -1, -1):
        total = risks[i] + (0.0 if closes[i] else total)
        sums[i], shares[i] = total, 0.0
    for pair in range(len(strengths)):
        strengths[pair, 0] = 0.0
    for e, fraction in enumerate(sets.fraction):
        whole, others, share = sets.whole[e], sets.others[e], sets.share[e]
        with_ties, without = (1 - fraction) * sums[whole], fraction * sums[others]
        with_ties, without = with_ties / (with_ties + without), without / (with_ties + without)
        shares[whole] += share * with_ties
        shares[others] += share * without
        if sets.link[e] >= 0:
            strengths[sets.link[e], 0] += share * with_ties * without
    total = 0.0
    for i in range(len(risks)):
        total += shares[i]
        backward[i] = risks[i] / sums[i] if sums[i] > 0 else 1.0
        forward[i] = shares[i] / total if total > 0 else 1.0
        diagonal[i], shares[i] = backward[i] * total, total
        total *= 0.0 if closes[i] or not sums[i] > 0 else sums[i + 1] / sums[i]
    for pair in range(len(strengths)):
        strengths[pair, 1] = -strengths[pair, 0] / shares[sets.links[pair, 0]]
        strengths[pair, 2] = strengths[pair, 0] / (shares[sets.links[pair, 1]] + 1e-300)
