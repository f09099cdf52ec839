"""Any loss as a sequence of quadratic problems: proximal Newton steps, many lams to a pass."""

from dataclasses import dataclass, field

import numpy as np

from riata.solvers.newton.continuation import continue_path, lams_for_a_call, suits_continuation
from riata.solvers.newton.damped import DampedSteps, Rescue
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


@dataclass(kw_only=True)
class ProximalNewton(Models):
    """The path engine's `Restriction` for a likelihood."""

    loss_noise: float  # the rounding error in a loss
    null_loss: float  # with no penalized coefficient in use
    with_losses: bool = True  # If not, `measure` gives the null loss for each.
    rescue: Rescue | None = None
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
        steps = DampedSteps(self, self.loss_noise, self.null_loss, self.rescue, factored)
        return steps.minimize(lams, coefs, tolerance)
