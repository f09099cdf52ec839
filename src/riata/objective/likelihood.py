"""Any loss over row blocks: its pulls, deviance and Hessian, for many lams in each pass.

The coefficients are laid out output by output: that output's columns, then its intercept.
"""

import operator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from riata.design import Blocks, LocalBlocks, Sample, Scaling
from riata.design.affine import Affine
from riata.objective import likelihood_block as block
from riata.objective.likelihood_block import (
    BlockHessian,
    Evaluation,
    LikelihoodBlock,
    Reach,
    Wanted,
)
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices
from riata.support.threads import split_evenly

# Rows in a block of dense data: enough that Python's share of a pass is small, and few enough
# that the block is still in cache for its second product and the scores stay small.
_BLOCK_VALUES = 2**20
_BLOCK_ROWS = 2048, 8192
# With fewer rows for each column, Hessians take as much memory as sweeps, which need one block.
_SQUAT = 12
_LARGE_VALUES = 2**23  # 64 MB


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
    def ends(self) -> Indices:
        """0, and the end of each output's coefficients."""
        return np.array([0, *(part.stop for part in self.parts)])

    @property
    def is_in_memory(self) -> bool:
        return isinstance(self.blocks, LocalBlocks)

    @property
    def is_one_block(self) -> bool:
        return isinstance(self.blocks, LocalBlocks) and len(self.blocks.blocks) == 1

    @property
    def is_wide(self) -> bool:
        return self.has_fewer_rows(than=self.columns)

    @property
    def is_sparse(self) -> bool:
        """Whether X is in memory, and mostly zeros."""
        return self.is_in_memory and self.blocks.reduce(_is_sparse, max)

    @property
    def is_large(self) -> bool:
        """Whether X is dense and in memory, and a copy of it would matter."""
        if not self.is_in_memory or self.is_sparse:
            return False
        return bool(self.blocks.reduce(_row_count, operator.add) * self.columns > _LARGE_VALUES)

    @property
    def stored(self) -> int:
        """The values of X."""
        return int(self.blocks.reduce(_stored, operator.add))

    @property
    def is_whole(self) -> bool:
        """Whether no column has been left out."""
        return bool(self.parts[-1].stop == len(self.parts) * (self.columns + 1))

    @property
    def only_block(self) -> LikelihoodBlock:
        assert isinstance(self.blocks, LocalBlocks)
        rows: LikelihoodBlock = self.blocks.blocks[0]
        return rows

    def has_fewer_rows(self, than: int) -> bool:
        return self.is_one_block and self.blocks.reduce(_row_count, max) < than

    def restrict(self, variables: Indices) -> "Likelihood":
        """On some coefficients, in ascending order, among which are all the intercepts."""
        if len(variables) == self.parts[-1].stop:
            return self
        ends = np.searchsorted(variables, [part.stop for part in self.parts])
        parts = [slice(start, stop) for start, stop in pairwise([0, *ends.tolist()])]
        columns = [variables[part][:-1] % (self.columns + 1) for part in parts]
        if all(np.array_equal(own, columns[0]) for own in columns[1:]):
            columns = columns[:1]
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
        caution: float = 0.0,
    ) -> Evaluation:
        """One pass for all rows of `coefs`. With `whole`, pulls cover the unused columns too.

        A `rough` Hessian may be a little too large, where that makes it much cheaper. The
        `caution` is that of `Loss.cautious_curvature`.
        """
        wanted = Wanted(True, losses, hessian_at, whole, rough, caution)
        return self._pass(coefs, wanted)

    def losses(self, coefs: Floats) -> Floats:
        return self._pass(coefs, Wanted(pulls=False, losses=True)).losses

    def _pass(self, coefs: Floats, wanted: Wanted) -> Evaluation:
        task = partial(block.evaluate, self.loss, self.parts, coefs, wanted)
        return self.blocks.reduce(task, Evaluation.merge)

    def curvature(self, coefs: Floats, caution: float = 0.0) -> "Curvature":
        blocks = self.blocks.map(
            partial(block.block_hessian, self.loss, self.parts, coefs, caution)
        )
        return Curvature(self, coefs, blocks)

    def own_blocks(self, coef: Floats, share: float) -> Floats:
        """Those of the Hessian that are within one output, where no column is left out.

        They are estimated from about that `share` of the rows, and a little cautious.
        """
        task = partial(block.own_blocks, self.loss, self.parts, coef[None], share)
        return self.blocks.reduce(task, operator.add)

    def information(self, coefs: Floats) -> Floats:
        """The Hessian that one row of coefficients expects: that for targets at their means."""
        return self.blocks.reduce(
            partial(block.information, self.loss, self.parts, coefs), operator.add
        )

    def even_information(self) -> Floats:
        """The same with every score at 0, where all rows bend alike, so it has the rank of X."""
        return self.blocks.reduce(
            partial(block.information, self.loss, self.parts, None), operator.add
        )

    def pearson(self, coefs: Floats) -> float:
        """The mean of (y − μ)² / variance(μ), for one row of coefficients."""
        return float(
            self.blocks.reduce(partial(block.pearson, self.loss, self.parts, coefs), operator.add)
        )

    def never_rises(self, direction: Floats) -> bool:
        """For a loss that is bound to its one block."""
        scores = partial(block.linear_scores, self.parts, direction[None])
        return self.loss.never_rises(self.blocks.reduce(scores, operator.add)[0, 0])

    def reach(self, coef: Floats, step: Floats) -> Reach:
        return self.blocks.reduce(
            partial(block.reach, self.parts, np.array([coef, step])), Reach.merge
        )


@dataclass
class Curvature:
    """The Hessians at several rows of coefficients, each multiplied by a vector of its own."""

    likelihood: Likelihood
    coefs: Floats
    blocks: Blocks[BlockHessian]

    @property
    def product_cost(self) -> float:
        return self.likelihood.product_cost

    def product(self, vectors: Floats) -> Floats:
        return self.blocks.reduce(lambda own: own.product(vectors), operator.add)

    def diagonal(self) -> Floats:
        """That of the middle lam, which is near enough to precondition them all."""
        return self.blocks.reduce(BlockHessian.diagonal, operator.add)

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
    squat = count < min(_SQUAT * columns, 2 * _BLOCK_ROWS[1])
    if count < 2 * step or squat or whole.matrix.stored < count * columns:
        return [rows]
    blocks = []
    for part in split_evenly(count, 2 * -(-count // (2 * step))):
        design = Affine.of(whole.take_rows(part), rows.weights[part], may_hold=False)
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
    own = [Affine.of(design, rows.weights, may_hold) for design in designs]
    return rows._replace(designs=own * (len(rows.designs) // len(own)))


def _row_count(rows: LikelihoodBlock) -> int:
    return len(rows.weights)


def _stored(rows: LikelihoodBlock) -> int:
    return rows.whole.design.matrix.stored


def _is_sparse(rows: LikelihoodBlock) -> bool:
    matrix = rows.whole.design.matrix
    return matrix.stored < matrix.shape[0] * matrix.shape[1] / 4
