"""Newton's steps for one lam, each halved until the objective falls."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from riata.design.gram import Gram
from riata.solvers.newton.caution import Caution
from riata.solvers.newton.models import Models
from riata.solvers.newton.together import Found
from riata.support.arrays import Floats
from riata.support.threads import checkpoint

# A separable fit gains a factor of e a step, so this is far more than any real problem takes.
_DAMPED_STEPS = 200
# Huber's rows pass their kinks a few at a time, so thousands of rare columns may need this many.
_KINKED_STEPS = 2000
# Another method takes about as long as this many. It cannot better a violation that is rounding.
_STEPS_BEFORE_RESCUE, _ROUNDING = 30, 1e-8
# Its factors take as long as this many iterated steps, for each cube of the coefficients over the
# nanoseconds of a product.
_RESCUE_COST = 0.005
# A single lam keeps its Hessian while each step cuts the violation by this much.
_GOOD_STEP = 0.05
# Past this many coefficients a Hessian costs several passes. Each step then corrects it, and it is
# kept while they cut the violation by this much.
_DEAR_SIZE, _FAIR_STEP = 40, 0.5
# A likelihood's serves one step for each this many, up to the second figure, however little they
# gain. They then take about a third of the time that it did.
_SIZE_PER_STEP, _MOST_SERVED = 100, 10
# A start far worse than no fit at all is halved, up to this often: from high on an exponential,
# Newton's steps would come down only one unit at a time.
_MOST_RETREATS = 8

# Another method's answers, from the lams, starts and a tolerance.
Rescue = Callable[[Floats, Floats, float], Floats]


@dataclass
class DampedSteps:
    models: Models
    loss_noise: float
    null_loss: float
    rescue: Rescue | None
    factored: bool  # If not, each step is found by iterations.

    def minimize(self, lams: Floats, coefs: Floats, tolerance: float) -> Found:
        models, likelihood = self.models, self.models.likelihood
        trial, last_pulls, objective, error, stalls = coefs, coefs, np.inf, np.inf, 0
        kept, caution, failed = _KeptHessian(models), Caution.at_first(models), False
        for attempt in range(self._most_steps()):
            checkpoint()
            # A trial that may fail is not worth a Hessian, which is then made once it has passed.
            due = self.factored and kept.stale
            wanted = 0 if due and not (failed and kept.is_dear) else None
            pulls, losses, matrix = likelihood.evaluate(
                trial, losses=True, hessian_at=wanted, caution=caution.level
            )
            value = (losses + models.penalty.value(lams, trial))[0]
            noise = self.loss_noise + 1e-14 * value * (1 + np.abs(trial).sum() / models.unit)
            if objective < np.inf and not value <= objective + noise:
                trial, kept.stale, failed = (coefs + trial) / 2, True, True
                caution.after_halving(error)
                continue
            far_worse = objective == np.inf and value > 2 * self.null_loss + noise
            if far_worse and attempt < _MOST_RETREATS:
                trial = trial / 2
                continue
            errors = models.violations(pulls, trial, lams)
            stalls = stalls + 1 if value > objective - noise and errors[0] > error / 2 else 0
            stuck = stalls > 3 and (self.rescue is None or errors[0] < _ROUNDING)
            if errors[0] <= tolerance or stuck:
                return Found(trial, pulls, errors)

            if due and not matrix.size:
                matrix = likelihood.evaluate(trial, hessian_at=0, caution=caution.level).hessian
            if matrix.size and self.rescue is None and not likelihood.loss.is_likelihood:
                matrix += self._damping(pulls, trial, lams, trial - coefs) * np.eye(len(matrix))
            kept.update(matrix, (trial - coefs)[0], (last_pulls - pulls)[0])
            kept.judge(errors[0], error, stalled=stalls > 0)
            caution.after_step(gained=errors[0] < error)
            coefs, objective, error, last_pulls = trial, value, errors[0], pulls

            point = lams, coefs, pulls, errors
            trial = models.propose(kept.hessian, *point, tolerance, caution=caution.level)
            length, limit = np.abs(trial - coefs).max(), models.longest_step(coefs)
            if not np.isfinite(length):
                break
            if length > limit:
                trial = coefs + (trial - coefs) * (limit / length)
        return Found.nothing(coefs if self.rescue is None else self.rescue(lams, coefs, tolerance))

    def _most_steps(self) -> int:
        likelihood, size = self.models.likelihood, self.models.penalty.size
        most = _DAMPED_STEPS if likelihood.loss.is_likelihood or self.factored else _KINKED_STEPS
        if self.rescue is None:
            return most
        iterated = 0 if self.factored else _RESCUE_COST * size**3 / max(likelihood.product_cost, 1)
        return int(min(_STEPS_BEFORE_RESCUE + iterated, most))

    def _damping(self, pulls: Floats, coefs: Floats, lams: Floats, last_step: Floats) -> float:
        """Curvature that holds a step to a few times the last, where the loss is straight."""
        unit, breaches = self.models.unit, self.models.penalty.breaches(pulls, coefs, lams)
        length = np.clip(np.abs(last_step).max() or unit, 1e-9 * unit, unit)
        return float(np.abs(breaches).max() / (3 * length))


@dataclass
class _KeptHessian:
    models: Models
    hessian: Gram | None = None
    stale: bool = True
    _served: int = 0  # steps, after its first

    @property
    def is_dear(self) -> bool:
        return self.models.penalty.size > _DEAR_SIZE

    def update(self, matrix: Floats, step: Floats, change: Floats) -> None:
        """To a new `matrix`; or if that is empty, by the `change` in the gradient over a step."""
        self._served = 0 if matrix.size else self._served + 1
        if matrix.size:
            self.hessian = self.models.held(matrix)
        elif self.hessian is not None and self.is_dear:
            self.hessian = _secant(self.hessian, step, change)

    def judge(self, error: float, last_error: float, stalled: bool) -> None:
        """Decide whether the next step needs a new one."""
        if not self.is_dear:
            self.stale = not error < _GOOD_STEP * last_error < np.inf
            return
        patient = self.models.likelihood.loss.is_likelihood and not stalled
        least = min(self.models.penalty.size // _SIZE_PER_STEP, _MOST_SERVED) * patient
        self.stale = self._served >= least and not error < _FAIR_STEP * last_error


def _secant(hessian: Gram, step: Floats, change: Floats) -> Gram:
    """The self-scaling BFGS update, after which H·step is the `change` seen in the gradient."""
    matrix = hessian.matrix()
    image = matrix @ step
    modelled, seen = step @ image, step @ change
    if not 0 < 0.1 * modelled < seen < 10 * modelled:
        return hessian
    rest = matrix - np.outer(image, image / modelled)
    return Gram(rest * (seen / modelled) + np.outer(change, change / seen))
