"""The quadratic models of a likelihood on a working set, and their minima."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from riata.design.gram import Gram, Hessian
from riata.objective.likelihood import Likelihood
from riata.objective.penalties.penalty import Penalty
from riata.solvers.newton.dense_choice import DenseChoice
from riata.solvers.newton.scaled_steps import ScaledSteps
from riata.solvers.newton.swept import Rows, SweepRecord, SweptSteps
from riata.solvers.quadratic.batches import MOST_ITERATIONS
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.sweeps.runs import Request
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel

# An inner iteration stops at this share of the outer violation; the model is no better than that.
_FORCING = 0.03
# Where the last step left much, so will the next, and iterations stop at the square of that share
# (Eisenstat and Walker's rule), up to this.
_MOST_FORCING = 0.3
# Beside a short run of sweeps a step's set-up is dear, so once the violation is not far they go
# deeper. They go all the way if they would stop within this factor of the tolerance.
_FAR, _ROUGH_SHARE, _FINE_SHARE, _SHORT_RUN, _WORTH_A_STEP = 0.1, 0.05, 0.005, 50, 6
# Raising the Hessian's diagonal by this share keeps every model bounded, even where rounding has
# made it indefinite. Only the steps depend on it, never the answer.
_LIFT = 1e-12
# A step moves no standardized coefficient further than this plus the largest one. Where
# the curvature has all but vanished, the full step would take dozens of halvings.
_LONGEST_STEP = 5.0


@dataclass
class Models:
    likelihood: Likelihood
    penalty: Penalty
    target_spread: float
    solver: QuadraticSolver
    unit: float = 1.0  # of the scores
    sweeps: SweepRecord = field(default_factory=SweepRecord)
    final_tolerance: float = np.inf  # of the path, if looser ones are only on the way to it
    rows: float = np.inf
    _last_error: float = field(default=np.inf, init=False)

    def violations(self, pulls: Floats, coefs: Floats, lams: Floats) -> Floats:
        return self.penalty.violations(pulls, coefs, lams, self.target_spread)

    def longest_step(self, coefs: Floats) -> float:
        return _LONGEST_STEP * self.unit + float(np.abs(coefs).max())

    def can_sweep(self, lams: int) -> bool:
        if self.dense:
            return self.sweeps.trusted and self.sweeps.chosen
        return self.sweeps.suit(self.likelihood, self.penalty, lams)

    @cached_property
    def dense(self) -> DenseChoice | None:
        return DenseChoice.if_open(self.likelihood, self.penalty) if self.sweeps.trusted else None

    @cached_property
    def scaled_steps(self) -> ScaledSteps | None:
        automatic = self.solver.is_automatic
        return ScaledSteps.if_suited(self.likelihood, self.penalty) if automatic else None

    @property
    def factors_instead(self) -> bool:
        return self.sweeps.is_outdone(self.penalty.size)

    @cached_property
    def swept(self) -> SweptSteps:
        return SweptSteps(self.likelihood, self.penalty, self.unit, self.sweeps, self.dense)

    @property
    def least_curvature(self) -> float:
        return self.target_spread / self.unit / 100

    def held(self, matrix: Floats) -> Gram:
        """A Hessian that was built, made safe to factor."""
        make_safe(matrix, self.likelihood.ends, self.least_curvature)
        return Gram(matrix)

    def quadratic(
        self, hessian: Hessian, linear: Floats, origin: Floats | None = None
    ) -> Quadratic:
        return Quadratic(hessian, linear, self.penalty, self.target_spread, origin)

    def propose(
        self,
        hessian: Gram | None,
        lams: Floats,
        coefs: Floats,
        pulls: Floats,
        errors: Floats,
        tolerance: float = 0.0,
        at: Rows | None = None,
        caution: float = 0.0,
    ) -> Floats:
        """The minimum of the model around `coefs`; with no `hessian`, of each lam's own."""
        worst = float(errors.max())
        left, self._last_error = worst / self._last_error, max(worst, 1e-300)
        forcing = _FORCING if hessian else min(max(left * left, _FORCING), _MOST_FORCING)
        goals = np.maximum(forcing * errors, tolerance / 2)
        if hessian is not None:
            problem = self.quadratic(hessian, hessian.product(coefs) + pulls)
            return self.solver.minimize(problem, lams, coefs, goals.min())
        proposal = coefs.copy()
        if self.can_sweep(len(lams)):
            goals = np.full(len(lams), self._sweeping_goal(errors.max(), tolerance))
            request = Request(self.penalty, self.target_spread, lams, goals)
            at = at or self.swept.evaluate(coefs)[1]
            if self.swept.step(request, pulls, errors, at, proposal):
                return proposal
            if not np.abs(proposal - coefs).max() <= self.longest_step(coefs):
                proposal = coefs.copy()  # Failed sweeps may leave anything.
        scaled = self.scaled_steps if lams[-1] > 0 or len(self.likelihood.parts) > 1 else None
        most = scaled.plain_iterations(self.solver) if scaled else MOST_ITERATIONS
        if scaled and not most:
            return scaled.step(lams, coefs, pulls, goals / errors.clip(1e-300), caution)
        problem = self.quadratic(self.likelihood.curvature(coefs, caution), pulls, origin=coefs)
        self.solver.iterate(problem, lams, goals, proposal, most)
        return proposal

    def _sweeping_goal(self, worst: float, tolerance: float) -> float:
        """For all lams: the worst sets the number of steps, and the others share its sweeps."""
        share = _ROUGH_SHARE
        if worst < _FAR:
            share = min(_FINE_SHARE * max(self.sweeps.length / _SHORT_RUN, 1), _ROUGH_SHARE)
        goal = share * worst
        return goal if goal > _WORTH_A_STEP * tolerance else tolerance / 2


@kernel
def make_safe(hessian: Floats, ends: Indices, least_curvature: float) -> None:
    """To factor. `ends` are 0 and the end of each output's coefficients."""
    outputs = len(ends) - 1
    if outputs > 1:
        # Moving all intercepts together changes nothing, so noise would drive them far.
        least = np.inf
        for end in ends[1:]:
            least = min(least, hessian[end - 1, end - 1])
        for end in ends[1:]:
            for other in ends[1:]:
                hessian[end - 1, other - 1] += least / outputs
    for j in range(len(hessian)):
        hessian[j, j] += _LIFT * (hessian[j, j] + least_curvature)
