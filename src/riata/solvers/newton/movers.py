"""An exact step in the few coefficients that a long run of sweeps was still moving.

Two thin columns may differ only in rows that hardly bend. Sweeps creep along their difference for
thousands of turns, and the momentum that this calls for keeps all the others from settling.
"""

import numpy as np

from riata.design.affine import Affine
from riata.design.gram import Gram
from riata.solvers.quadratic.active_set import active_set
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.sweeps.runs import Request
from riata.support.arrays import Floats

# Columns for each lam. On text, three times as many save no further sweeps.
_MOVERS = 48
# This share of the diagonal keeps the step finite among exact copies.
_LIFT = 1e-9
# Unless they make this share of the squared move, the creeping is spread over many columns.
_LEAST_SHARE = 0.5


def settle_movers(
    design: Affine, weights: Floats, request: Request, pulls: Floats, start: Floats, coefs: Floats
) -> None:
    """Improve `coefs` in place, on the model with these row weights and `pulls` at the `start`."""
    moves, ones = coefs - start, np.ones(weights.shape[1])
    pulls = pulls - design.correlate(design.times(moves) * weights)
    for k, coef in enumerate(coefs):
        columns = np.sort(np.argsort(np.abs(moves[k, :-1]))[-_MOVERS:])
        if np.square(moves[k, columns]).sum() < _LEAST_SHARE * np.square(moves[k]).sum():
            continue
        part = Affine(design.design.take_columns(columns), weights[k])
        hessian, own = part.cross(part, ones), np.append(columns, len(coef) - 1)
        hessian += _LIFT * np.diag(hessian.diagonal() + _LIFT * hessian[-1, -1])
        linear, answer = hessian @ coef[own] + pulls[k, own], np.empty((1, len(own)))
        penalty = request.elastic_net.take(own)
        problem = Quadratic(Gram(hessian), linear[None], penalty, request.target_spread)
        active_set(problem, request.lams[k : k + 1], coef[own], len(own), answer)
        coef[own] = answer[0]
