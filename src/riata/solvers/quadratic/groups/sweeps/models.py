"""Sweeps over the groups of a likelihood's quadratic model, whose outputs end with intercepts."""

import numpy as np

from riata.objective.certificate import THRESHOLD_FLOOR
from riata.objective.likelihood import Likelihood
from riata.objective.losses.loss import Chain
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.groups.sweeps.classes import Classes
from riata.solvers.quadratic.groups.sweeps.runs import GroupSweeps
from riata.solvers.quadratic.sweeps.models import Bending
from riata.solvers.quadratic.sweeps.runs import Request, Sweeps
from riata.support.arrays import Floats


class GroupModelSweeps:
    """For one output, or for classes that are selected jointly and so share their columns."""

    def __init__(self, likelihood: Likelihood, penalty: GroupNet) -> None:
        rows, self._outputs = likelihood.only_block, len(likelihood.parts)
        design, own = rows.designs[0].design, np.arange(likelihood.parts[0].stop - 1)
        self._groups = GroupSweeps.of(design, rows.weights, penalty.take(own), reweighted=True)
        self._weights, self._centres = rows.weights, design.mean * design.inverse
        self._intercept = bool(penalty.upper[-1])

    def improve(
        self, request: Request, bending: Bending, pulls: Floats, coefs: Floats
    ) -> tuple[int, bool]:
        """Move `coefs` in place. Returns the sweeps used, and whether they met their goals."""
        groups, count, unit = self._groups, len(coefs), THRESHOLD_FLOOR * request.target_spread
        if groups.spirals:
            return 0, False
        shape = count, self._outputs, -1
        pulls, coefs, classes = pulls.reshape(shape), coefs.reshape(shape), None
        assert not isinstance(bending, Chain)
        weights = bending
        if self._outputs > 1:
            own = pulls[..., -1] / unit if self._intercept else None
            classes, bounds = Classes.of(weights, own)
            weights = bounds * self._weights
        sweeps = Sweeps.weighted(groups.shared.columns, weights, self._intercept)
        if not self._intercept:
            return groups.run(sweeps, request, pulls, coefs, classes)
        # On columns that are centred under these weights, an intercept moves on its own.
        members, start = groups.layout.members, coefs.copy()
        offsets = np.zeros((count, 1, coefs.shape[2]))
        offsets[:, 0, members] = self._centres[members] - sweeps.means[:, :count].T
        outcome = groups.run(sweeps, request, pulls + offsets * pulls[..., -1:], coefs, classes)
        moves = (
            pulls[..., -1]
            if classes is None
            else classes.scores[:, -1, :count].T * np.float64(unit)
        )
        coefs[..., -1] += moves / sweeps.sizes[:count, None] + np.vecdot(offsets, coefs - start)
        return outcome
