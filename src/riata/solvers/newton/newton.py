"""Any loss as a sequence of quadratic problems: proximal Newton steps, many lams to a pass."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from riata.design.gram import Gram
from riata.solvers.newton.caution import Caution
from riata.solvers.newton.continuation import continue_path, lams_for_a_call, suits_continuation
from riata.solvers.newton.models import Models
from riata.solvers.newton.quasi_newton import QuasiNewton, suits_quasi_newton
from riata.solvers.newton.shared_hessians import SharedHessians
from riata.solvers.newton.together import Found, with_own_hessians, with_shared_hessian
from riata.solvers.quadratic.batches import MOST_FACTORED, is_worth_holding
from riata.solvers.quadratic.problem import predict_coefs
from riata.solvers.quadratic.sweeps.coordinate import lams_at_once
from riata.solvers.quadratic.sweeps.packs import PACK
from riata.support.arrays import Floats, Indices
from riata.support.native import LANES
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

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
# Columns with fewer values than this, on average, bend too unevenly for lams to share a Hessian.
_THIN = 64
# That, and the count of factorings above, hold while a run takes no more sweeps than this.
_EASY_RUN = 60
# For classes, one lam's runs take this many products for each sweep of a run. Its factors would
# take this many nanoseconds for each cube of the active coefficients.
_CLASS_PRODUCTS, _CLASS_FACTOR_COST = 2.5, 0.02
# A lam that shares its factors with no others takes this many times as long over them.
_ALONE = 10
# With more rows than this for each coefficient, fewer come and go, which makes factors cheaper.
_AMPLE_ROWS = 10
# With no signs to settle, conjugate gradients take few steps on the rows. A shared Hessian takes
# more, so its products must be this much cheaper again to repay it.
_RIDGE_MARGIN = 4
# Points with a violation above this are no better a start than the answers before them.
_ASTRAY = 1.0
# A start far worse than no fit at all is halved, up to this often: from high on an exponential,
# Newton's steps would come down only one unit at a time.
_MOST_RETREATS = 8


@dataclass(kw_only=True)
class ProximalNewton(Models):
    """The path engine's `Restriction` for a likelihood."""

    loss_noise: float  # the rounding error in a loss
    null_loss: float  # with no penalized coefficient in use
    with_losses: bool = True  # If not, `measure` gives the null loss for each.
    rescue: Callable[[Floats, Floats, float], Floats] | None = None  # another `minimize`
    _found: Found | None = field(default=None, init=False)  # by the last `minimize`

    def is_iterative(self, active: int, lams: int) -> bool:
        """With a Hessian at hand, further digits cost too little to save."""
        if self.dense and self.sweeps.on_path:
            self.sweeps.chosen = self.dense.prefers_sweeps(active, self.sweeps.doubt)
        return (lams > 1 and self._is_thin()) or self._iterations_are_cheaper(active, lams)

    def _is_thin(self) -> bool:
        if not self.can_sweep(PACK) or self.sweeps.length > _EASY_RUN or self.factors_instead:
            return False
        stored = sum(each.design.matrix.stored for each in self.likelihood.only_block.designs)
        return stored < _THIN * self.penalty.size

    def _iterations_are_cheaper(self, active: int, lams: int) -> bool:
        if self.factors_instead:
            return False
        if self.dense and self.can_sweep(lams):
            return True
        coupled = not self.likelihood.loss.sums_over_rows and self.likelihood.is_sparse
        repeats = _COUPLED_FACTORINGS if coupled else _FACTORINGS
        cost = self.likelihood.product_cost
        margin = 1 if self.penalty.thresholded().any() else _RIDGE_MARGIN
        tall = is_worth_holding(cost / margin, self.penalty.size)
        if lams > 1 and tall and not self.can_sweep(PACK):
            return False  # Even if it is not factored, iterations had better be on the Hessian.
        if self.can_sweep(PACK):
            length = max(self.sweeps.length, _EASY_RUN)
            repeats = _FACTORINGS_BESIDE_SWEEPS * _EASY_RUN / length
            if (
                self.likelihood.loss.score_per_class
                and (size := self.penalty.size) <= MOST_FACTORED
            ):
                factoring = _CLASS_FACTOR_COST * ((active + size) / 2) ** 3
                factoring *= min(_AMPLE_ROWS * size / self.rows, 1) if lams > 1 else _ALONE
                if factoring < _CLASS_PRODUCTS * length * cost:
                    return False
        return not self.solver.will_factor(cost, self.penalty, active, lams, repeats)

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        found, bounds = self._found, np.full(len(coefs), self.null_loss)
        if found and found.coefs is coefs and self.likelihood.is_whole:
            return found.pulls, self.likelihood.losses(coefs) if self.with_losses else bounds
        pulls, losses, _ = self.likelihood.evaluate(coefs, losses=self.with_losses, whole=True)
        return pulls, losses if self.with_losses else bounds

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats:
        factored = not self.is_iterative(int(np.count_nonzero(starts[0])), len(lams))
        if factored and self.continues(len(lams)):
            found = self._lam_by_lam(lams, starts, tolerance)
        elif suits_quasi_newton(self, lams):
            found = self._by_quasi_newton(lams, starts, tolerance, factored)
        else:
            found = self._in_groups(lams, starts, tolerance, factored)
        self.swept.learn(finished=tolerance <= self.final_tolerance)
        self._found = found if found.errors.max() <= tolerance else None
        return found.coefs

    def continues(self, lams: int) -> bool:
        return self.solver.is_automatic and suits_continuation(self.likelihood, self.penalty, lams)

    def _lam_by_lam(self, lams: Floats, starts: Floats, tolerance: float) -> Found:
        """With damped steps for any lam at which the continuation gives up."""
        found, done = Found.nothing(starts), 0
        while done < len(lams):
            checkpoint()
            some = slice(done, done + lams_for_a_call(self))
            done += continue_path(self, lams[some], tolerance, *(each[some] for each in found))
            if done < min(some.stop, len(lams)):
                start = found.coefs[max(done - 1, 0), None].copy()
                own = self._damped(lams[done, None], start, tolerance, factored=True)
                for whole, part in zip(found, own, strict=True):
                    whole[done] = part[0]
                done += 1
            found.coefs[done : done + 1] = found.coefs[done - 1]
        return found

    def _by_quasi_newton(
        self, lams: Floats, starts: Floats, tolerance: float, factored: bool
    ) -> Found:
        """Each from the last answer, with Newton's own steps for any that it leaves unsolved."""
        method, parts = QuasiNewton(self, self.loss_noise), list[Found]()
        for lam in lams[:, None]:
            found = method.minimize(lam, parts[-1].coefs if parts else starts[:1], tolerance)
            solved = found.errors[0] <= tolerance
            parts.append(found if solved else self._solve(lam, found.coefs, tolerance, factored))
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def _in_groups(self, lams: Floats, starts: Floats, tolerance: float, factored: bool) -> Found:
        # Wide data is shared among threads by lam. Tall data is not, so that its steps, and so
        # its answer, are the same however its rows are divided into blocks.
        threads = 1
        if self.likelihood.is_wide and len(lams) > LANES:
            threads = thread_count(_OPERATIONS_PER_COST * self.likelihood.product_cost)

        def solve(group: slice) -> Found:
            return self._solve(lams[group], starts[group], tolerance, factored)

        width = len(lams) if threads == 1 else LANES
        if not factored:
            width = PACK if self.can_sweep(PACK) else lams_at_once(self.likelihood, self.penalty)
        if len(lams) <= width:
            return solve(slice(None))
        groups = split_evenly(len(lams), -(-len(lams) // width))
        parts = parallel_map(solve, groups, work=np.inf if threads > 1 else 0)
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def minimize_near(self, lams: Floats, starts: Floats, tolerance: float) -> Found | None:
        """A whole path in each pass, from the answers to a problem that is much like this one.

        None where a lam may have several answers.
        """
        if len(lams) == 1:
            solve = self._by_quasi_newton if suits_quasi_newton(self, lams) else self._solve
            return solve(lams, starts, tolerance, not self.is_iterative(starts.size, 1))
        if (shared := SharedHessians.along(self, starts)) is None:
            return None
        found = with_shared_hessian(self, lams, starts, tolerance, False, shared)
        return self._with_the_rest(lams, starts, found, tolerance, factored=True)

    def step_from(self, lam: float, coef: Floats) -> Floats:
        """The full Newton step."""
        lams, coefs = np.array([lam]), coef[None]
        factored = not self.is_iterative(len(coef), 1)
        pulls, _, matrix = self.likelihood.evaluate(coefs, hessian_at=0 if factored else None)
        hessian = self.held(matrix) if factored else None
        errors = self.violations(pulls, coefs, lams)
        step: Floats = self.propose(hessian, lams, coefs, pulls, errors)[0] - coef
        return step

    def _solve(
        self, lams: Floats, coefs: Floats, tolerance: float, factored: bool, afresh: bool = True
    ) -> Found:
        """Full steps while they work; then smaller groups, and at last damped steps for one."""
        if len(lams) == 1:
            found = self._damped(lams, coefs, tolerance, factored)
            if factored or self.rescue or found.errors[0] <= tolerance or not self.can_sweep(1):
                return found
            self.sweeps.trusted = False
            return self._damped(lams, found.coefs, tolerance, not self.is_iterative(coefs.size, 1))
        if factored:
            scouting = afresh and self.likelihood.loss.is_likelihood and len(lams) >= LANES
            found = with_shared_hessian(self, lams, coefs, tolerance, scouting)
        else:
            found = with_own_hessians(self, lams, coefs, tolerance)
        return self._with_the_rest(lams, coefs, found, tolerance, factored)

    def _with_the_rest(
        self, lams: Floats, coefs: Floats, found: Found, tolerance: float, factored: bool
    ) -> Found:
        """`found` from `coefs`, once the lams that it left unsolved have gone on in two halves."""
        unsolved = np.flatnonzero(found.errors > tolerance)
        for half in (unsolved[: len(unsolved) // 2], unsolved[len(unsolved) // 2 :]):
            if len(half):
                starts, afresh = self._restart(lams, coefs, found, half)
                active = int(np.count_nonzero(starts[0]))
                factored = factored or not self._iterations_are_cheaper(active, len(half))
                better = self._solve(lams[half], starts, tolerance, factored, afresh)
                for whole, own in zip(found, better, strict=True):
                    whole[half] = own
        return found

    def _restart(
        self, lams: Floats, starts: Floats, found: Found, some: Indices
    ) -> tuple[Floats, bool]:
        """Where unsolved lams go on from; and whether that is afresh, as they had gone astray."""
        if np.median(found.errors[some]) < _ASTRAY or not self.likelihood.loss.is_likelihood:
            return found.coefs[some], False
        if some[0] == 0:
            return starts[some], True
        before = slice(max(some[0] - 2, 0), some[0])
        return predict_coefs(lams[before], found.coefs[before], lams[some], self.penalty), True

    def _damped(self, lams: Floats, coefs: Floats, tolerance: float, factored: bool) -> Found:
        """Newton steps for one lam, halved until the objective falls."""
        trial, objective, error, stalls = coefs, np.inf, np.inf, 0
        hessian: Gram | None = None
        refresh, failed, last_pulls, served = True, False, coefs, 0
        dear, caution = coefs.size > _DEAR_SIZE, Caution.at_first(self)
        for attempt in range(self._most_steps(factored)):
            checkpoint()
            # A trial that may fail is not worth a Hessian, which is then made once it has passed.
            wanted = 0 if factored and refresh and not (failed and dear) else None
            pulls, losses, matrix = self.likelihood.evaluate(
                trial, losses=True, hessian_at=wanted, caution=caution.level
            )
            value = (losses + self.penalty.value(lams, trial))[0]
            noise = self.loss_noise + 1e-14 * value * (1 + np.abs(trial).sum() / self.unit)
            if objective < np.inf and not value <= objective + noise:
                trial, refresh, failed = (coefs + trial) / 2, True, True
                caution.after_halving(error)
                continue
            if (
                objective == np.inf
                and value > 2 * self.null_loss + noise
                and attempt < _MOST_RETREATS
            ):
                trial = trial / 2
                continue
            errors = self.violations(pulls, trial, lams)
            stalls = stalls + 1 if value > objective - noise and errors[0] > error / 2 else 0
            if errors[0] <= tolerance or (
                stalls > 3 and (self.rescue is None or errors[0] < _ROUNDING)
            ):
                return Found(trial, pulls, errors)
            if factored and refresh and not matrix.size:
                matrix = self.likelihood.evaluate(
                    trial, hessian_at=0, caution=caution.level
                ).hessian
            if matrix.size:
                if self.rescue is None and not self.likelihood.loss.is_likelihood:
                    matrix += self._damping(pulls, trial, lams, trial - coefs) * np.eye(len(matrix))
                hessian = self.held(matrix)
            elif hessian is not None and dear:
                hessian = _secant(hessian, (trial - coefs)[0], (last_pulls - pulls)[0])
            served = 0 if matrix.size else served + 1
            refresh = self._is_stale(errors[0], error, served if not stalls else np.inf)
            caution.after_step(gained=errors[0] < error)
            coefs, objective, error, last_pulls = trial, value, errors[0], pulls
            trial = self.propose(
                hessian, lams, coefs, pulls, errors, tolerance, None, caution.level
            )
            length = np.abs(trial - coefs).max()
            limit = self.longest_step(coefs)
            if not np.isfinite(length):
                break
            if length > limit:
                trial = coefs + (trial - coefs) * (limit / length)
        return Found.nothing(coefs if self.rescue is None else self.rescue(lams, coefs, tolerance))

    def _is_stale(self, error: float, last_error: float, served: float) -> bool:
        """Whether to make a new Hessian, after this one has `served` so many further steps."""
        size = self.penalty.size
        if size <= _DEAR_SIZE:
            return not error < _GOOD_STEP * last_error < np.inf
        least = min(size // _SIZE_PER_STEP, _MOST_SERVED) * self.likelihood.loss.is_likelihood
        return served >= least and not error < _FAIR_STEP * last_error

    def _most_steps(self, factored: bool) -> int:
        most = _DAMPED_STEPS if self.likelihood.loss.is_likelihood or factored else _KINKED_STEPS
        if self.rescue is None:
            return most
        iterated = _RESCUE_COST * self.penalty.size**3 / max(self.likelihood.product_cost, 1)
        return int(min(_STEPS_BEFORE_RESCUE + iterated * (not factored), most))

    def _damping(self, pulls: Floats, coefs: Floats, lams: Floats, last_step: Floats) -> float:
        """Curvature that holds a step to a few times the last, where the loss is straight."""
        length = np.clip(np.abs(last_step).max() or self.unit, 1e-9 * self.unit, self.unit)
        return float(np.abs(self.penalty.breaches(pulls, coefs, lams)).max() / (3 * length))


def _secant(hessian: Gram, step: Floats, change: Floats) -> Gram:
    """The self-scaling BFGS update, after which H·step is the `change` seen in the gradient."""
    matrix = hessian.matrix()
    image = matrix @ step
    modelled, seen = step @ image, step @ change
    if not 0 < 0.1 * modelled < seen < 10 * modelled:
        return hessian
    rest = matrix - np.outer(image, image / modelled)
    return Gram(rest * (seen / modelled) + np.outer(change, change / seen))
