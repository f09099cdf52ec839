"""Any loss over row blocks: its pulls, deviance and Hessian, for many lams in each pass.

The coefficients are laid out output by output: that output's columns, then its intercept.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from riata.design import Blocks, LocalBlocks, Sample, Scaling
from riata.design.affine import Affine
from riata.objective.coupled_hessian import coupled_hessian
from riata.objective.losses import Loss
from riata.objective.losses.loss import RowCurvature
from riata.support.arrays import Floats, Indices
from riata.support.native import LANES
from riata.support.threads import split_evenly

# Rows in a block of dense data: enough that Python's share of a pass is small, and few enough
# that the block is still in cache for its second product and the scores stay small.
_BLOCK_VALUES = 2**20
_BLOCK_ROWS = 2048, 8192
_LARGE_VALUES = 2**23  # 64 MB

_NOTHING = np.zeros(0)


class LikelihoodBlock(NamedTuple):
    whole: Affine
    designs: list[Affine]  # the columns in use, for each output
    targets: Floats  # (outputs, rows)
    weights: Floats  # summing to 1 over all blocks
    offset: Floats | None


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


@dataclass
class Likelihood:
    blocks: Blocks[LikelihoodBlock]
    loss: Loss
    columns: int
    parts: list[slice]  # each output's coefficients
    product_cost: float  # of a Hessian product, in nanoseconds

    @classmethod
    def of(
        cls, samples: Blocks[Sample], loss: Loss, scaling: Scaling, outputs: int, weight: float
    ) -> "Likelihood":
        alone = isinstance(samples, LocalBlocks) and len(samples.blocks) == 1
        blocks = samples.map(partial(_standardize, scaling, weight, alone))
        if isinstance(blocks, LocalBlocks) and loss.sums_over_rows:
            blocks = LocalBlocks([part for rows in blocks.blocks for part in _split(rows)])
        width = len(scaling.spread) + 1
        parts = [slice(k * width, (k + 1) * width) for k in range(outputs)]
        return cls(blocks, loss, width - 1, parts, _product_cost(blocks))

    @property
    def is_one_block(self) -> bool:
        return isinstance(self.blocks, LocalBlocks) and len(self.blocks.blocks) == 1

    @property
    def is_wide(self) -> bool:
        return self.has_fewer_rows(than=self.columns)

    @property
    def couples_sparse_rows(self) -> bool:
        return not self.loss.sums_over_rows and self.blocks.reduce(_is_sparse, max)

    @property
    def is_large(self) -> bool:
        """Whether X is dense and in memory, and a copy of it would matter."""
        if not isinstance(self.blocks, LocalBlocks) or self.blocks.reduce(_is_sparse, max):
            return False
        return bool(self.blocks.reduce(_row_count, operator.add) * self.columns > _LARGE_VALUES)

    def has_fewer_rows(self, than: int) -> bool:
        return self.is_one_block and self.blocks.reduce(_row_count, max) < than

    def restrict(self, variables: Indices) -> "Likelihood":
        """On some coefficients, in ascending order, among which are all the intercepts."""
        if len(variables) == self.parts[-1].stop:
            return self
        ends = np.searchsorted(variables, [part.stop for part in self.parts])
        parts = [slice(start, stop) for start, stop in pairwise([0, *ends.tolist()])]
        columns = [variables[part][:-1] % (self.columns + 1) for part in parts]
        blocks = self.blocks.map(partial(_take_columns, columns, self.is_one_block))
        return Likelihood(blocks, self.loss, self.columns, parts, _product_cost(blocks))

    def evaluate(
        self,
        coefs: Floats,
        *,
        losses: bool = False,
        hessian_at: int | None = None,
        whole: bool = False,
        rough: bool = False,
    ) -> Evaluation:
        """One pass for all rows of `coefs`. With `whole`, pulls cover the unused columns too.

        A `rough` Hessian may be a little too large, where that makes it much cheaper.
        """
        hessian = None if hessian_at is None else (hessian_at, rough)
        task = partial(_evaluate, self.loss, self.parts, coefs, losses, hessian, whole)
        return self.blocks.reduce(task, Evaluation.merge)

    def curvature(self, coefs: Floats) -> "Curvature":
        blocks = self.blocks.map(partial(_block_hessian, self.loss, self.parts, coefs))
        return Curvature(self, coefs, blocks)

    def information(self, coefs: Floats) -> Floats:
        """The Hessian that one row of coefficients expects: that for targets at their means."""
        return self.blocks.reduce(partial(_information, self.loss, self.parts, coefs), operator.add)

    def even_information(self) -> Floats:
        """The same with every score at 0, where all rows bend alike, so it has the rank of X."""
        return self.blocks.reduce(partial(_information, self.loss, self.parts, None), operator.add)

    def pearson(self, coefs: Floats) -> float:
        """The mean of (y − μ)² / variance(μ), for one row of coefficients."""
        return float(
            self.blocks.reduce(partial(_pearson, self.loss, self.parts, coefs), operator.add)
        )

    def never_rises(self, direction: Floats) -> bool:
        """For a loss that is bound to its one block."""
        scores = partial(_linear_scores, parts=self.parts, coefs=direction[None])
        return self.loss.never_rises(self.blocks.reduce(scores, operator.add)[0, 0])

    def reach(self, coef: Floats, step: Floats) -> Reach:
        return self.blocks.reduce(partial(_reach, self.parts, np.array([coef, step])), Reach.merge)


class _BlockHessian(NamedTuple):
    rows: LikelihoodBlock
    product: Callable[[Floats], Floats]
    typical: Floats  # weights·curvature at the middle lam


@dataclass
class Curvature:
    """The Hessians at several rows of coefficients, each multiplied by a vector of its own."""

    likelihood: Likelihood
    coefs: Floats
    blocks: Blocks[_BlockHessian]

    @property
    def product_cost(self) -> float:
        return self.likelihood.product_cost

    def product(self, vectors: Floats) -> Floats:
        return self.blocks.reduce(lambda block: block.product(vectors), operator.add)

    def diagonal(self) -> Floats:
        """That of the middle lam, which is near enough to precondition them all."""
        return self.blocks.reduce(_diagonal, operator.add)

    def matrix(self) -> Floats:
        return self.likelihood.evaluate(
            self.coefs[len(self.coefs) // 2, None], hessian_at=0
        ).hessian


def _standardize(
    scaling: Scaling, weight: float, may_hold: bool, sample: Sample
) -> LikelihoodBlock:
    weights = sample.row_weights() / weight
    may_hold &= len(weights) < 2 * _BLOCK_ROWS[1]
    design = Affine.of(scaling.apply(sample.matrix), weights, may_hold)
    targets = np.ascontiguousarray(sample.targets.T)
    offset = None if sample.offset is None else np.ascontiguousarray(sample.offset.T)
    return LikelihoodBlock(design, [design] * len(targets), targets, weights, offset)


def _split(rows: LikelihoodBlock) -> list[LikelihoodBlock]:
    whole = rows.whole.design
    count, columns = whole.matrix.shape
    step = min(max(_BLOCK_VALUES // (columns + 1), _BLOCK_ROWS[0]), _BLOCK_ROWS[1])
    if count < 2 * step or whole.matrix.stored < count * columns:
        return [rows]
    blocks = []
    for part in split_evenly(count, 2 * -(-count // (2 * step))):
        design = Affine(whole.take_rows(part), rows.weights[part])
        offset = None if rows.offset is None else rows.offset[:, part]
        designs = [design] * len(rows.designs)
        blocks.append(
            LikelihoodBlock(design, designs, rows.targets[:, part], design.weights, offset)
        )
    return blocks


def _product_cost(blocks: Blocks[LikelihoodBlock]) -> float:
    if not isinstance(blocks, LocalBlocks):
        return 1e12  # Each product would be a pass over a file or a cluster.
    matrices = (each.design.matrix for rows in blocks.blocks for each in rows.designs)
    return float(2 * sum(matrix.product_cost for matrix in matrices))


def _take_columns(columns: list[Indices], may_hold: bool, rows: LikelihoodBlock) -> LikelihoodBlock:
    designs = (rows.whole.design.take_columns(used) for used in columns)
    return rows._replace(designs=[Affine.of(design, rows.weights, may_hold) for design in designs])


def _linear_scores(rows: LikelihoodBlock, parts: list[slice], coefs: Floats) -> Floats:
    """b + Zβ, with the axes (lams, outputs, rows)."""
    if len(parts) == 1:
        return rows.designs[0].times(coefs)[:, None]
    pairs = zip(rows.designs, parts, strict=True)
    return np.stack([design.times(coefs[:, part]) for design, part in pairs]).swapaxes(0, 1)


def _scores(rows: LikelihoodBlock, parts: list[slice], coefs: Floats) -> Floats:
    scores = _linear_scores(rows, parts, coefs)
    if rows.offset is not None:
        scores += rows.offset
    return scores


def _row_count(rows: LikelihoodBlock) -> int:
    return len(rows.weights)


def _is_sparse(rows: LikelihoodBlock) -> bool:
    matrix = rows.whole.design.matrix
    return matrix.stored < matrix.shape[0] * matrix.shape[1] / 4


def _side_by_side(pieces: list[Floats]) -> Floats:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)


def _evaluate(
    loss: Loss,
    parts: list[slice],
    coefs: Floats,
    with_losses: bool,
    hessian_at: tuple[int, bool] | None,
    whole: bool,
    rows: LikelihoodBlock,
) -> Evaluation:
    if not loss.sums_over_rows and len(coefs) > LANES and len(rows.weights) > _BLOCK_ROWS[1]:
        # These rows cannot be split into blocks, so the lams are.
        found = []
        for first in range(0, len(coefs), LANES):
            own = None
            if hessian_at is not None and first <= hessian_at[0] < first + LANES:
                own = hessian_at[0] - first, hessian_at[1]
            some = coefs[first : first + LANES]
            found.append(_evaluate(loss, parts, some, with_losses, own, whole, rows))
        fields = list(zip(*found, strict=True))
        return Evaluation(
            np.concatenate(fields[0]), np.concatenate(fields[1]), max(fields[2], key=len)
        )
    scores = _scores(rows, parts, coefs)
    losses = loss.deviance(rows.targets, scores) @ rows.weights / 2 if with_losses else _NOTHING
    hessian = _NOTHING
    if hessian_at is not None:
        lam, rough = hessian_at
        curvature = loss.curvature(rows.targets, scores[lam].copy())
        probes = curvature.probes(scores[lam]) if rough else None
        hessian = _hessian(parts, curvature, rows, probes)
    by_row = loss.pull(rows.targets, scores)
    designs = [rows.whole] * len(parts) if whole else rows.designs
    pulls = [design.pull(by_row[:, output]) for output, design in enumerate(designs)]
    return Evaluation(_side_by_side(pulls), losses, hessian)


def _hessian(
    parts: list[slice], curvature: RowCurvature, rows: LikelihoodBlock, probes: Floats | None = None
) -> Floats:
    """The block for outputs k and m is [Zₖ 1]ᵀ diag(w·∂²L/∂fₖ∂fₘ) [Zₘ 1]."""
    if curvature.couples_rows:
        return coupled_hessian(rows.designs[0], curvature, probes)
    hessian = np.empty((parts[-1].stop, parts[-1].stop))
    own = curvature.diagonal()
    for k, (left, design) in enumerate(zip(parts, rows.designs, strict=True)):
        hessian[left, left] = design.cross(design, own[k])
        for m, right in enumerate(parts[:k]):
            # Curvature across outputs is negative, and a symmetric product needs it positive.
            block = -design.cross(rows.designs[m], -curvature.between(k, m))
            hessian[left, right], hessian[right, left] = block, block.T
    return hessian


def _information(
    loss: Loss, parts: list[slice], coefs: Floats | None, rows: LikelihoodBlock
) -> Floats:
    if not loss.is_likelihood:
        return _hessian(parts, RowCurvature(np.ones(rows.targets.shape)), rows)
    scores = np.zeros(rows.targets.shape) if coefs is None else _scores(rows, parts, coefs)[0]
    return _hessian(parts, loss.curvature(loss.mean(scores.copy()), scores), rows)


def _pearson(loss: Loss, parts: list[slice], coefs: Floats, rows: LikelihoodBlock) -> float:
    mean = loss.mean(_scores(rows, parts, coefs)[0])
    return float(((rows.targets - mean) ** 2 / loss.variance(mean)).sum(axis=0) @ rows.weights)


def _block_hessian(
    loss: Loss, parts: list[slice], coefs: Floats, rows: LikelihoodBlock
) -> _BlockHessian:
    curvature = loss.curvature(rows.targets, _scores(rows, parts, coefs))
    typical = curvature.at(len(coefs) // 2).diagonal() * rows.weights
    product = None
    if len(parts) == 1 and not curvature.couples_rows:
        product = rows.designs[0].design.normal_operator(curvature.diagonal()[:, 0] * rows.weights)
    if product is None:
        product = partial(_product, parts, rows, curvature.product(rows.weights))
    return _BlockHessian(rows, product, np.ascontiguousarray(typical))


def _product(
    parts: list[slice], rows: LikelihoodBlock, multiply: Callable[[Floats], Floats], vectors: Floats
) -> Floats:
    changes = multiply(_linear_scores(rows, parts, vectors))
    return _side_by_side([each.correlate(changes[:, k]) for k, each in enumerate(rows.designs)])


def _diagonal(block: _BlockHessian) -> Floats:
    pieces = []
    for design, weights in zip(
        (each.design for each in block.rows.designs), block.typical, strict=True
    ):
        total, (rows, columns) = weights.sum(), design.matrix.shape
        if columns > 2 * rows:
            # Scaling the columns unevenly would lead iterations out of the span of the rows.
            pieces.append(np.full(columns + 1, total))
            continue
        first, second = design.matrix.power_sums(weights)
        centred = second - design.mean * (2 * first - design.mean * total)
        pieces += [np.maximum(centred, 0) * design.inverse**2, np.full(1, total)]
    return np.concatenate(pieces)


def _reach(parts: list[slice], both: Floats, rows: LikelihoodBlock) -> Reach:
    table = _linear_scores(rows, parts, both)
    if rows.offset is not None:
        table[0] += rows.offset
    if np.count_nonzero(rows.weights) < len(rows.weights):
        table = table[..., rows.weights > 0]
    if len(parts) > 1:  # Adding the same to every class's score changes nothing.
        table -= table.mean(axis=1, keepdims=True)
    ends = table[0].max(initial=-np.inf), -table[0].min(initial=np.inf)
    sizes, changes = np.abs(table, out=table)
    return Reach(*ends, changes.max(initial=0), (changes / (1 + sizes)).max(initial=0))
