"""An exact step in the few coefficients that a long run of sweeps was still moving.

Two thin columns may differ only in rows that hardly bend. Sweeps creep along their difference for
thousands of turns, and the momentum that this calls for keeps all the others from settling.
"""

from itertools import pairwise

import numpy as np

from riata.design.affine import Affine
from riata.design.gram import Gram
from riata.objective.likelihood import Likelihood
from riata.objective.likelihood_block import block_matrix, block_product
from riata.objective.losses.loss import RowCurvature
from riata.solvers.quadratic.active_set import active_set
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.sweeps.runs import Request
from riata.support.arrays import Floats

# Columns for each lam and output, up to a few outputs. On text, three times as many save no sweeps.
_MOVERS, _MOST_OUTPUTS = 48, 4
# This share of the diagonal keeps the step finite among exact copies.
_LIFT = 1e-9
# Unless they make this share of the squared move, the creeping is spread over many columns.
_LEAST_SHARE = 0.5


def settle_movers(
    likelihood: Likelihood,
    curvature: RowCurvature,
    request: Request,
    pulls: Floats,
    start: Floats,
    coefs: Floats,
) -> None:
    """Improve `coefs` in place, on the model with this curvature and `pulls` at the `start`."""
    rows, parts, moves = likelihood.only_block, likelihood.parts, coefs - start
    pulls = pulls - block_product(parts, rows, curvature.product(rows.weights), moves)
    intercepts, most = [part.stop - 1 for part in parts], _MOVERS * min(len(parts), _MOST_OUTPUTS)
    for k, coef in enumerate(coefs):
        squares = np.square(moves[k])
        total, squares[intercepts] = squares.sum(), 0
        movers = np.argsort(squares)[-most:]
        if squares[movers].sum() < _LEAST_SHARE * total:
            continue
        own = np.union1d(movers, intercepts)
        ends = [0, *(np.searchsorted(own, intercepts) + 1).tolist()]
        own_parts = [slice(*pair) for pair in pairwise(ends)]
        designs = [
            Affine(whole.design.take_columns(own[few][:-1] - part.start), rows.weights)
            for whole, part, few in zip(rows.designs, parts, own_parts, strict=True)
        ]
        hessian = block_matrix(own_parts, curvature.at(k), rows._replace(designs=designs))
        hessian += _LIFT * np.diag(hessian.diagonal() + _LIFT * hessian[-1, -1])
        linear, answer = hessian @ coef[own] + pulls[k, own], np.empty((1, len(own)))
        penalty = request.elastic_net.take(own)
        problem = Quadratic(Gram(hessian), linear[None], penalty, request.target_spread)
        active_set(problem, request.lams[k : k + 1], coef[own], len(own), answer)
        coef[own] = answer[0]
