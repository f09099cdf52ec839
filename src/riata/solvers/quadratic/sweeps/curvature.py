"""A likelihood's Hessian as sweeps see it, one output at a time and without any coupling."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from riata.design import LocalBlocks, Standardized
from riata.objective.likelihood import Likelihood
from riata.objective.likelihood_block import scores_at
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.lines import Lines
from riata.solvers.quadratic.sweeps.arranging import Columns
from riata.solvers.quadratic.sweeps.runs import Sweeps
from riata.support.arrays import Floats
from riata.support.errors import InputError

# Newton's steps sweep the same columns many times, under changing weights.
_ARRANGED: WeakKeyDictionary[Any, tuple[Floats, Columns]] = WeakKeyDictionary()
# Coefficients that are swept together, their part of H, and the centres that an intercept needs.
Block = tuple[slice, Sweeps, Floats | None]


def likelihood_blocks(
    likelihood: Likelihood, coefs: Floats, penalty: ElasticNet
) -> Iterator[Block]:
    """One for each output, under its own curvature in each row."""
    if not isinstance(likelihood.blocks, LocalBlocks):
        raise InputError(
            'With this many columns, solver="coordinate" needs the rows in memory. '
            'Use solver="auto".'
        )
    blocks, loss = likelihood.blocks.blocks, likelihood.loss
    pieces = [
        loss.curvature(rows.targets, scores_at(likelihood.parts, coefs, rows)).diagonal()
        * rows.weights
        for rows in blocks
    ]
    weights = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=2)
    for output, part in enumerate(likelihood.parts):
        designs = [rows.designs[output].design for rows in blocks]
        centres, free = designs[0].mean * designs[0].inverse, penalty.upper[part.stop - 1] > 0
        centred = bool(free or not loss.has_intercept)
        sweeps = Sweeps.weighted(_arranged(designs), weights[:, output], centred)
        yield part, sweeps, centres if free else None


def _arranged(designs: list[Standardized]) -> Columns:
    first = designs[0]
    inverse, columns = _ARRANGED.get(first.matrix, (None, None))
    if columns is None or inverse is not first.inverse:
        matrices = [design.matrix for design in designs]
        ones = np.ones(sum(matrix.shape[0] for matrix in matrices))
        columns = Columns.of(Lines.of(matrices, by_row=False), ones, first.inverse)
        _ARRANGED[first.matrix] = first.inverse, columns
    return columns
