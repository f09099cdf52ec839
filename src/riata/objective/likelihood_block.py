"""What one block of rows adds to a likelihood's pulls, deviance and Hessian.

`parts` are the slices of each output's coefficients: its columns, then its intercept.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.design.affine import Affine, stacked_crosses
from riata.objective.coupled_hessian import coupled_hessian
from riata.objective.losses import Loss
from riata.objective.losses.loss import RowCurvature
from riata.support.arrays import Floats
from riata.support.native import LANES

# With more rows than this, the scores of many lams take too much room.
_MANY_ROWS = 8192
# Blocks only guide iterations, which should not leap where a column's rows pull but do not bend.
_BLOCK_CAUTION = 0.03

_NOTHING = np.zeros(0)


class LikelihoodBlock(NamedTuple):
    whole: Affine
    designs: list[Affine]  # the columns in use, for each output
    targets: Floats  # (outputs, rows)
    weights: Floats  # summing to 1 over all blocks
    offset: Floats | None

    @property
    def has_one_design(self) -> bool:
        """If so, one read of X serves all the outputs."""
        return self.designs[0] is self.designs[-1]

    def pulls(self, by_row: Floats, whole: bool = False) -> Floats:
        """On the coefficients, from those on the scores, which it may overwrite."""
        if whole or self.has_one_design:
            design = self.whole if whole else self.designs[0]
            return design.pull(by_row.reshape(-1, by_row.shape[2])).reshape(len(by_row), -1)
        return np.hstack([design.pull(by_row[:, k]) for k, design in enumerate(self.designs)])

    def correlate(self, by_row: Floats) -> Floats:
        """As `pulls`, of values that are weighted already."""
        if self.has_one_design:
            lines = by_row.reshape(-1, by_row.shape[2])
            return self.designs[0].correlate(lines).reshape(len(by_row), -1)
        return np.hstack([each.correlate(by_row[:, k]) for k, each in enumerate(self.designs)])


class Wanted(NamedTuple):
    """Of a pass. `Likelihood.evaluate` explains them."""

    pulls: bool
    losses: bool
    hessian_at: int | None = None
    whole: bool = False
    rough: bool = False
    caution: float = 0.0


class Evaluation(NamedTuple):
    """What a pass found. A part that was not asked for is empty."""

    pulls: Floats
    losses: Floats  # half the mean deviance
    hessian: Floats

    def merge(self, other: "Evaluation") -> "Evaluation":
        return Evaluation(*map(operator.add, self, other))


class Reach(NamedTuple):
    """Over the rows with weight, at some coefficients and a step from them."""

    height: float  # the highest score
    depth: float  # minus the lowest
    change: float  # the most that the step moves a score
    relative: float  # the same, as a share of 1 + that score's size

    @property
    def farthest(self) -> float:
        return max(self.height, self.depth)

    def merge(self, other: "Reach") -> "Reach":
        return Reach(*map(max, self, other))


class BlockHessian(NamedTuple):
    rows: LikelihoodBlock
    product: Callable[[Floats], Floats]
    typical: Floats  # weights·curvature at the middle lam

    def diagonal(self) -> Floats:
        pieces = []
        designs = (each.design for each in self.rows.designs)
        for design, weights in zip(designs, self.typical, strict=True):
            total, (rows, columns) = weights.sum(), design.matrix.shape
            if columns > 2 * rows:
                # Scaling the columns unevenly would lead iterations out of the span of the rows.
                pieces.append(np.full(columns + 1, total))
                continue
            first, second = design.matrix.power_sums(weights)
            centred = second - design.mean * (2 * first - design.mean * total)
            pieces += [np.maximum(centred, 0) * design.inverse**2, np.full(1, total)]
        return np.concatenate(pieces)


def linear_scores(parts: list[slice], coefs: Floats, rows: LikelihoodBlock) -> Floats:
    """b + Zβ, with the axes (lams, outputs, rows)."""
    if rows.has_one_design:
        lines = rows.designs[0].times(coefs.reshape(-1, parts[0].stop))
        return lines.reshape(len(coefs), len(parts), -1)
    pairs = zip(rows.designs, parts, strict=True)
    return np.stack([design.times(coefs[:, part]) for design, part in pairs], axis=1)


def scores_at(parts: list[slice], coefs: Floats, rows: LikelihoodBlock) -> Floats:
    scores = linear_scores(parts, coefs, rows)
    if rows.offset is not None:
        scores += rows.offset
    return scores


def evaluate(
    loss: Loss, parts: list[slice], coefs: Floats, wanted: Wanted, rows: LikelihoodBlock
) -> Evaluation:
    lam = wanted.hessian_at
    if not loss.sums_over_rows and len(coefs) > LANES and len(rows.weights) > _MANY_ROWS:
        # These rows cannot be split into blocks, so the lams are.
        found = []
        for first in range(0, len(coefs), LANES):
            here = lam - first if lam is not None and first <= lam < first + LANES else None
            own = wanted._replace(hessian_at=here)
            found.append(evaluate(loss, parts, coefs[first : first + LANES], own, rows))
        fields = list(zip(*found, strict=True))
        return Evaluation(
            np.concatenate(fields[0]), np.concatenate(fields[1]), max(fields[2], key=len)
        )
    scores = scores_at(parts, coefs, rows)
    pulls = losses = hessian = _NOTHING
    if wanted.losses:
        losses = loss.total_deviance(rows.targets, scores, rows.weights) / 2
    if lam is not None:
        curvature = loss.cautious_curvature(rows.targets, scores[lam].copy(), wanted.caution)
        hessian = block_matrix(parts, curvature, rows, scores[lam] if wanted.rough else None)
    if wanted.pulls:
        pulls = rows.pulls(loss.pull(rows.targets, scores), wanted.whole)
    return Evaluation(pulls, losses, hessian)


def block_matrix(
    parts: list[slice],
    curvature: RowCurvature,
    rows: LikelihoodBlock,
    rough_at: Floats | None = None,
) -> Floats:
    """The block for outputs k and m is [Zₖ 1]ᵀ diag(w·∂²L/∂fₖ∂fₘ) [Zₘ 1]."""
    if curvature.couples_rows:
        return coupled_hessian(rows.designs[0], curvature, rough_at)
    if len(parts) == 1:
        return rows.designs[0].cross(rows.designs[0], curvature.diagonal()[0])
    hessian = _across_classes(parts, curvature.factors(), rows)
    if rows.has_one_design:  # μₖ(1 − μₖ) = Σ μₖμₘ over the other classes, which needs no product.
        for part in parts:
            hessian[part, part] = 0
            others = hessian[:, part].reshape(len(parts), parts[0].stop, -1)
            hessian[part, part] = -others.sum(axis=0)
    else:
        for part, design, own in zip(parts, rows.designs, curvature.diagonal(), strict=True):
            hessian[part, part] = design.cross(design, own)
    return hessian


def _across_classes(parts: list[slice], means: Floats, rows: LikelihoodBlock) -> Floats:
    """The blocks between two classes, under the curvature −μₖμₘ."""
    designs = rows.designs
    if (hessian := stacked_crosses(designs, means)) is None:
        hessian = np.zeros((parts[-1].stop,) * 2)
        pairs = np.transpose(np.tril_indices(len(parts), -1))
        for some in np.split(pairs, range(LANES, len(pairs), LANES)):
            weights = means[some].prod(axis=1)
            if rows.has_one_design:
                blocks = designs[0].own_crosses(weights)
            else:
                blocks = (
                    designs[k].cross(designs[m], w) for (k, m), w in zip(some, weights, strict=True)
                )
            for (k, m), block in zip(some, blocks, strict=True):
                hessian[parts[k], parts[m]], hessian[parts[m], parts[k]] = block, block.T
    return np.negative(hessian, out=hessian)


def own_blocks(
    loss: Loss, parts: list[slice], coefs: Floats, share: float, rows: LikelihoodBlock
) -> Floats:
    scores = scores_at(parts, coefs, rows)[0]
    own = loss.cautious_curvature(rows.targets, scores, _BLOCK_CAUTION).diagonal()
    whole = rows.whole
    return np.array(
        list(whole.sampled_crosses(own, share) if share < 1 else whole.own_crosses(own))
    )


def information(
    loss: Loss, parts: list[slice], coefs: Floats | None, rows: LikelihoodBlock
) -> Floats:
    if not loss.is_likelihood:
        return block_matrix(parts, RowCurvature(np.ones(rows.targets.shape)), rows)
    scores = np.zeros(rows.targets.shape) if coefs is None else scores_at(parts, coefs, rows)[0]
    return block_matrix(parts, loss.curvature(loss.mean(scores.copy()), scores), rows)


def pearson(loss: Loss, parts: list[slice], coefs: Floats, rows: LikelihoodBlock) -> float:
    mean = loss.mean(scores_at(parts, coefs, rows)[0])
    return float(((rows.targets - mean) ** 2 / loss.variance(mean)).sum(axis=0) @ rows.weights)


def block_hessian(
    loss: Loss, parts: list[slice], coefs: Floats, caution: float, rows: LikelihoodBlock
) -> BlockHessian:
    curvature = loss.cautious_curvature(rows.targets, scores_at(parts, coefs, rows), caution)
    typical = curvature.at(len(coefs) // 2).diagonal() * rows.weights
    product = None
    if len(parts) == 1 and not curvature.couples_rows:
        product = rows.designs[0].design.normal_operator(curvature.diagonal()[:, 0] * rows.weights)
    if product is None:
        product = partial(block_product, parts, rows, curvature.product(rows.weights))
    return BlockHessian(rows, product, np.ascontiguousarray(typical))


def block_product(
    parts: list[slice], rows: LikelihoodBlock, multiply: Callable[[Floats], Floats], vectors: Floats
) -> Floats:
    return rows.correlate(multiply(linear_scores(parts, vectors, rows)))


def reach(parts: list[slice], both: Floats, rows: LikelihoodBlock) -> Reach:
    table = linear_scores(parts, both, rows)
    if rows.offset is not None:
        table[0] += rows.offset
    if np.count_nonzero(rows.weights) < len(rows.weights):
        table = table[..., rows.weights > 0]
    if len(parts) > 1:  # Adding the same to every class's score changes nothing.
        table -= table.mean(axis=1, keepdims=True)
    ends = table[0].max(initial=-np.inf), -table[0].min(initial=np.inf)
    sizes, changes = np.abs(table, out=table)
    return Reach(*ends, changes.max(initial=0), (changes / (1 + sizes)).max(initial=0))
