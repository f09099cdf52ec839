"""Any loss as a sequence of quadratic problems: proximal Newton steps, many lams to a pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riata.design.gram import Gram, Hessian
from riata.objective.likelihood import Likelihood
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.newton.anderson import Anderson
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.coordinate import lams_at_once
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.sweeps import Request
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LANES
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

# Steps that lams take together before those still unsolved are split in two.
_SHARED_STEPS = 12
# A lam whose violation grows by this factor has left the region where full steps are safe.
_DIVERGED = 10.0
# A separable fit gains a factor of e a step, so this is far more than any real problem takes.
_DAMPED_STEPS = 200
# Another method takes about as long as this many. It cannot better a violation that is rounding.
_STEPS_BEFORE_RESCUE, _ROUNDING = 30, 1e-8
# An inner iteration stops at this share of the outer violation; the model is no better than that.
_FORCING = 0.03
# A single lam keeps its Hessian while each step cuts the violation by this much.
_GOOD_STEP = 0.05
# Past this many coefficients a Hessian costs several passes. Each step then corrects it, and it is
# kept while they cut the violation by this much.
_DEAR_SIZE, _FAIR_STEP = 40, 0.5
# Each step factors anew, whereas iterations carry on from step to step.
_FACTORINGS = 3.0
# Where a loss couples the rows of sparse data, lams seldom succeed in sharing a Hessian.
_COUPLED_FACTORINGS = 40.0
# Beside sweeps, which cost a quarter as much and give each lam its own Hessian, count about eight
# steps with a new factor, which costs three updates.
_FACTORINGS_BESIDE_SWEEPS = 100.0
# Work that threads can share, for each nanosecond of a product. Where a pass is under about 50 µs,
# they would only queue for the interpreter.
_OPERATIONS_PER_COST = 2e3
# Raising the Hessian's diagonal by this share keeps every model bounded, even where rounding has
# made it indefinite. Only the steps depend on it, never the answer.
_LIFT = 1e-12
# A step moves no standardized coefficient further than this plus the largest one. Where
# the curvature has all but vanished, the full step would take dozens of halvings.
_LONGEST_STEP = 5.0
# A start far worse than no fit at all is halved, up to this often: from high on an exponential,
# Newton's steps would come down only one unit at a time.
_MOST_RETREATS = 8


@dataclass
class ProximalNewton:
    """The path engine's `Restriction` for a likelihood."""

    likelihood: Likelihood
    penalty: Penalty
    target_spread: float
    solver: QuadraticSolver
    loss_noise: float  # the rounding error in a loss
    null_loss: float  # with no penalized coefficient in use
    unit: float = 1.0  # of the scores
    rescue: Callable[[Floats, Floats, float], Floats] | None = None  # another `minimize`

    def is_iterative(self, active: int, lams: int) -> bool:
        """With a Hessian at hand, further digits cost too little to save."""
        cost = self.likelihood.product_cost
        repeats = _COUPLED_FACTORINGS if self.likelihood.couples_sparse_rows else _FACTORINGS
        if self.solver.trusts_sweeps(self.likelihood, self.penalty):
            repeats = _FACTORINGS_BESIDE_SWEEPS
        return not self.solver.will_factor(cost, self.penalty, active, lams, repeats)

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        pulls, losses, _ = self.likelihood.evaluate(coefs, losses=True, whole=True)
        return pulls, losses

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats:
        factored = not self.is_iterative(int(np.count_nonzero(starts[0])), len(lams))
        # Wide data is shared among threads by lam. Tall data is not, so that its steps, and so
        # its answer, are the same however its rows are divided into blocks.
        threads = 1
        if self.likelihood.is_wide and len(lams) > LANES:
            threads = thread_count(_OPERATIONS_PER_COST * self.likelihood.product_cost)
        if factored and threads == 1:
            return self._solve(lams, starts, tolerance, factored)

        def solve(group: slice) -> Floats:
            return self._solve(lams[group], starts[group], tolerance, factored)

        width = LANES if factored else lams_at_once(self.likelihood, self.penalty)
        groups = split_evenly(len(lams), -(-len(lams) // width))
        return np.concatenate(parallel_map(solve, groups, work=np.inf if threads > 1 else 0))

    def step_from(self, lam: float, coef: Floats) -> Floats:
        """The full Newton step."""
        lams, coefs = np.array([lam]), coef[None]
        factored = not self.is_iterative(len(coef), 1)
        pulls, _, matrix = self.likelihood.evaluate(coefs, hessian_at=0 if factored else None)
        errors = self._violations(pulls, coefs, lams)
        step: Floats = (
            self._propose(self._hessian(matrix, coefs), lams, coefs, pulls, errors)[0] - coef
        )
        return step

    def _solve(self, lams: Floats, coefs: Floats, tolerance: float, factored: bool) -> Floats:
        """Full steps while they work; then smaller groups, and at last damped steps for one."""
        if len(lams) == 1:
            return self._damped(lams, coefs, tolerance, factored)
        best, errors = self._together(lams, coefs, tolerance, factored)
        unsolved = np.flatnonzero(errors > tolerance)
        for half in (unsolved[: len(unsolved) // 2], unsolved[len(unsolved) // 2 :]):
            if len(half):
                best[half] = self._solve(lams[half], best[half], tolerance, factored)
        return best

    def _together(
        self, lams: Floats, coefs: Floats, tolerance: float, factored: bool
    ) -> tuple[Floats, Floats]:
        """The best point found for each lam, and its violation."""
        best, least = coefs.copy(), np.full(len(lams), np.inf)
        live, limit = np.arange(len(lams)), _LONGEST_STEP * self.unit + 2 * np.abs(coefs).max()
        anderson, shared = Anderson(lams, self.penalty, _SHARED_STEPS if factored else 0), None
        for _ in range(_SHARED_STEPS):
            checkpoint()
            middle = len(lams) // 2 if factored and shared is None else None
            pulls, _, matrix = self.likelihood.evaluate(coefs, hessian_at=middle, rough=True)
            errors = self._violations(pulls, coefs, lams[live])
            going = _note_progress(live, coefs, errors, tolerance, best, least)
            if len(going) < len(live):
                if not len(going):
                    break
                live, coefs, pulls, errors = live[going], coefs[going], pulls[going], errors[going]
            if factored:
                shared = shared or self._hessian(matrix, coefs)
                linear = anderson.next_linear(live, coefs, pulls, shared.product(coefs))
                problem = Quadratic(shared, linear, self.penalty, self.target_spread)
                coefs = self.solver.minimize(problem, lams[live], coefs, tolerance / 10)
            else:
                goals = np.maximum(errors, tolerance / _FORCING / 2)
                proposal = self._propose(None, lams[live], coefs, pulls, goals)
                # Full steps can leap to and fro across an optimum where the curvature is greater.
                worse = errors > least[live]
                proposal[worse] = (proposal[worse] + coefs[worse]) / 2
                coefs = proposal
            if not np.abs(coefs).max() <= limit:
                tame = np.abs(coefs).max(axis=1) <= limit
                if not tame.any():
                    break
                live, coefs = live[tame], coefs[tame]
        return best, least

    def _damped(self, lams: Floats, coefs: Floats, tolerance: float, factored: bool) -> Floats:
        """Newton steps for one lam, halved until the objective falls."""
        trial, objective, error, stalls = coefs, np.inf, np.inf, 0
        hessian: Hessian | None = None
        refresh, last_pulls = True, coefs
        dear = coefs.size > _DEAR_SIZE
        for attempt in range(_DAMPED_STEPS if self.rescue is None else _STEPS_BEFORE_RESCUE):
            checkpoint()
            wanted = 0 if factored and refresh else None
            pulls, losses, matrix = self.likelihood.evaluate(trial, losses=True, hessian_at=wanted)
            value = (losses + self.penalty.value(lams, trial))[0]
            noise = self.loss_noise + 1e-14 * value * (1 + np.abs(trial).sum() / self.unit)
            if hessian is not None and not value <= objective + noise:
                trial, refresh = (coefs + trial) / 2, True
                continue
            if hessian is None and value > 2 * self.null_loss + noise and attempt < _MOST_RETREATS:
                trial = trial / 2
                continue
            errors = self._violations(pulls, trial, lams)
            stalls = stalls + 1 if value > objective - noise and errors[0] > error / 2 else 0
            if errors[0] <= tolerance or (
                stalls > 3 and (self.rescue is None or errors[0] < _ROUNDING)
            ):
                return trial
            if hessian is None or refresh or not factored:
                if matrix.size and self.rescue is None and not self.likelihood.loss.is_likelihood:
                    matrix += self._damping(pulls, trial, lams, trial - coefs) * np.eye(len(matrix))
                hessian = self._hessian(matrix, trial)
            elif dear:
                hessian = _secant(hessian, (trial - coefs)[0], (last_pulls - pulls)[0])
            refresh = not (
                errors[0] < _FAIR_STEP * error if dear else errors[0] < _GOOD_STEP * error < np.inf
            )
            coefs, objective, error, last_pulls = trial, value, errors[0], pulls
            goals = np.maximum(errors, tolerance / _FORCING / 2)
            trial = self._propose(hessian, lams, coefs, pulls, goals)
            length = np.abs(trial - coefs).max()
            limit = _LONGEST_STEP * self.unit + np.abs(coefs).max()
            if not np.isfinite(length):
                break
            if length > limit:
                trial = coefs + (trial - coefs) * (limit / length)
        return coefs if self.rescue is None else self.rescue(lams, coefs, tolerance)

    def _damping(self, pulls: Floats, coefs: Floats, lams: Floats, last_step: Floats) -> float:
        """Curvature that holds a step to a few times the last, where the loss is straight."""
        length = np.clip(np.abs(last_step).max() or self.unit, 1e-9 * self.unit, self.unit)
        return float(np.abs(self.penalty.breaches(pulls, coefs, lams)).max() / (3 * length))

    def _hessian(self, matrix: Floats, coefs: Floats) -> Hessian:
        if not matrix.size:
            return self.likelihood.curvature(coefs)
        if len(parts := self.likelihood.parts) > 1:
            # Moving all intercepts together changes nothing, so noise would drive them far.
            intercepts = np.ix_(*[[part.stop - 1 for part in parts]] * 2)
            matrix[intercepts] += matrix[intercepts].diagonal().min() / len(parts)
        diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        diagonal += _LIFT * (diagonal + self.target_spread / self.unit / 100)
        return Gram(matrix)

    def _propose(
        self, hessian: Hessian | None, lams: Floats, coefs: Floats, pulls: Floats, errors: Floats
    ) -> Floats:
        """The minimum of the quadratic model around `coefs`; by default, of the exact one."""
        if not isinstance(hessian, Gram) and isinstance(self.penalty, ElasticNet):
            request = Request(self.penalty, self.target_spread, lams, _FORCING * errors)
            proposal = coefs.copy()
            if self.solver.sweep(self.likelihood, request, pulls, proposal):
                return proposal
        hessian = hessian or self.likelihood.curvature(coefs)
        problem = Quadratic(
            hessian, hessian.product(coefs) + pulls, self.penalty, self.target_spread
        )
        if isinstance(hessian, Gram):
            return self.solver.minimize(problem, lams, coefs, _FORCING * errors.min())
        proposal = coefs.copy()
        self.solver.iterate(problem, lams, _FORCING * errors, proposal)
        return proposal

    def _violations(self, pulls: Floats, coefs: Floats, lams: Floats) -> Floats:
        return self.penalty.violations(pulls, coefs, lams, self.target_spread)


@kernel
def _note_progress(
    live: Indices, coefs: Floats, errors: Floats, tolerance: float, best: Floats, least: Floats
) -> Indices:
    """Keep each lam's best point; return the places of those neither solved nor diverging."""
    going, count = np.empty(len(live), dtype=np.intp), 0
    for k, lam in enumerate(live):
        going[count] = k
        count += tolerance < errors[k] < _DIVERGED * least[lam]
        if errors[k] < least[lam]:
            least[lam] = errors[k]
            for j in range(coefs.shape[1]):
                best[lam, j] = coefs[k, j]
    return going[:count]


def _secant(hessian: Hessian, step: Floats, change: Floats) -> Hessian:
    """The self-scaling BFGS update, after which H·step is the `change` seen in the gradient."""
    matrix = hessian.matrix()
    image = matrix @ step
    modelled, seen = step @ image, step @ change
    if not 0 < 0.1 * modelled < seen < 10 * modelled:
        return hessian
    rest = matrix - np.outer(image, image / modelled)
    return Gram(rest * (seen / modelled) + np.outer(change, change / seen))
