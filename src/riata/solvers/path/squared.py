"""Squared loss for one target, or for several selected jointly, for the path engine."""

from dataclasses import dataclass, field, replace

import numpy as np

from riata.design.dense.matrix import DenseMatrix
from riata.design.gram import ImplicitGram
from riata.design.matrix import is_sparse
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.lines import Lines
from riata.solvers.path.screen import Screen
from riata.solvers.path.sweeping import (
    DENSE,
    SCATTERED,
    SweepEstimate,
    expected_hardness,
    sweep_until_solved,
)
from riata.solvers.quadratic.active_set import Factor
from riata.solvers.quadratic.batches import ALWAYS_FACTORED, MOST_FACTORED
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.problem import Quadratic, repeated
from riata.solvers.quadratic.sweeps.coordinate import ROUGH, lams_at_once, sweeps_on
from riata.solvers.quadratic.sweeps.difficulty import expected_active, typical_ridge
from riata.solvers.quadratic.sweeps.packs import PACK
from riata.solvers.quadratic.sweeps.rounded_gram import RoundedGram
from riata.solvers.quadratic.sweeps.runs import Sweeps
from riata.support.arrays import Floats, Indices
from riata.support.native import LANES

# A rough round adds a pass over X and its checks: this much work for each unit of `product_cost`.
_PASS_WORK = 150
# A working set below this share of X is checked on its own, rather than risk a second pass.
_CHEAP_CHECK = 0.12
# A factor of more columns than this outgrows the cache, which costs it as much as `DENSE` costs
# sweeps. They also take half the memory.
_MOST_CACHED = 1400
# Sweeps make few products with their columns, so only a copy half as large is worth its memory.
_READINESS_TO_COPY = 0.5
# In a sparse sweep, a column and a row take as long as this many stored values.
_COLUMN_VALUES, _ROW_VALUES = 8, 3


def squared_loss(
    linear: Floats, pulls: Floats, coefs: Floats, target_spread: Floats | float
) -> Floats:
    """σ_y²/2 − cᵀβ + βᵀGβ/2 = (σ_y² − βᵀ(c + pull))/2, over the last axis."""
    loss: Floats = (target_spread**2 - np.vecdot(coefs, linear + pulls)) / 2
    return loss


@dataclass
class SquaredProblem:
    gram: ImplicitGram
    linear: Floats
    penalty: Penalty
    target_spread: float
    solver: QuadraticSolver
    outputs: int = 1  # Their coefficients follow one another, and have the same columns in use.
    screen: Screen | None = None
    _last: "_Restriction | None" = field(default=None, init=False)
    _rounded: RoundedGram | None = field(default=None, init=False)
    _estimate: SweepEstimate = field(init=False)

    def __post_init__(self) -> None:
        self._estimate = SweepEstimate(int(np.count_nonzero(self.gram.weights)))
        lasso = isinstance(self.penalty, ElasticNet) and self.penalty.l1.any()
        stored = isinstance(matrix := self.gram.design.matrix, DenseMatrix) or is_sparse(matrix)
        self._estimate.failed = not (lasso and stored and self.solver.is_automatic)

    def batch_size(self) -> int:
        # Reading X bounds a pass, so eight lams cost little more than one. Their pulls should
        # stay small beside X, though.
        rows, columns = self.gram.design.matrix.shape
        lams = PACK if self._estimate.chosen else lams_at_once(self.gram, self.penalty)
        lams = lams if columns < 2**16 else min(max(rows // 24, 2), lams)
        return max(min(lams, 6 * lams // self.outputs), 1)

    def longest_travel(self, spacing: float) -> float:
        return np.inf  # The Hessian is the same everywhere.

    def working_set(self, wanted: Indices) -> Indices:
        return wanted

    def fingerprints(self) -> Floats:
        return np.tile(self.gram.design.fingerprints(self.gram.weights), self.outputs)

    def is_sparse(self) -> bool:
        return is_sparse(self.gram.design.matrix)

    def _prefers_sweeps(self, variables: Indices) -> bool:
        estimate, matrix, size = self._estimate, self.gram.design.matrix, len(variables)
        dense = not is_sparse(matrix)
        if estimate.failed or size <= ALWAYS_FACTORED or (dense and size > MOST_FACTORED):
            estimate.chosen = False
            return False
        active, ridge = self._expected(variables)
        if not dense:
            values = np.diff(Lines.of([matrix], by_row=False).starts)[variables].sum()
            work = values + _COLUMN_VALUES * size + _ROW_VALUES * matrix.shape[0]
            return estimate.choose(active, ridge, SCATTERED * work)
        if self._last is not None and (known := self._last.gram.known()) is not None:
            used = self._last.active_places()
            if len(used) and estimate.count(active, ridge) < active:
                estimate.hardness = expected_hardness(known[1], used, active, estimate.rows)
        weight = DENSE if estimate.rows < _MOST_CACHED else 1
        rebuilding = estimate.rows * size**2 / (2 * LANES)
        return estimate.choose(active, ridge, weight * active * size, rebuilding)

    def _expected(self, wanted: Indices) -> tuple[float, float]:
        """How many will be active, and the ridge term."""
        assert isinstance(self.penalty, ElasticNet)
        last = self._last
        before = len(last.active_places()) if last else 0
        ridge = typical_ridge(self.penalty.take(wanted), last.lams[-1] if last else 1.0)
        return expected_active(before, len(wanted), np.inf if ridge else self._estimate.rows), ridge

    def _for_sweeps(self, variables: Indices) -> tuple[ImplicitGram, Sweeps | None]:
        """The working set's Gram matrix and, if its columns are dense, sweeps on that."""
        design = self.gram.design
        if not isinstance(design.matrix, DenseMatrix):
            return self.gram.restrict(variables), None
        design = replace(design, matrix=replace(design.matrix, readiness=_READINESS_TO_COPY))
        gram = ImplicitGram(design, self.gram.weights).restrict(variables)
        self._rounded = self._rounded or RoundedGram(min(len(design.mean), MOST_FACTORED))
        return gram, self._rounded.sweeps(variables, gram)

    def restrict(self, variables: Indices, penalty: Penalty) -> "_Restriction":
        swept, last, self._last = self._prefers_sweeps(variables), self._last, None
        if swept:
            measured = last.measured_on(variables) if last else None
            del last
            gram, sweeps = self._for_sweeps(variables)
            quadratic = Quadratic(gram, self.linear[None, variables], penalty, self.target_spread)
            self._last = _SweptRestriction(
                self.gram, self.linear, self.solver, variables, gram, quadratic
            ).using(self._estimate, sweeps, measured)
            return self._last

        self._rounded = None
        known, factor = last.gram.known() if last else None, self.solver.last_factor
        # A ridge term changes the diagonal with every lam.
        lasso = isinstance(penalty, ElasticNet) and not penalty.l2.any()
        factor = factor.moved(last.variables, variables) if last and factor and lasso else None
        columns = variables[: len(variables) // self.outputs]
        spliced = self.gram.restrict_after(last.gram, columns) if last else None
        del last  # Frees a large copy of the columns before the next is made.
        gram = spliced or self.gram.restrict(columns, known)
        hessian, linear = repeated(gram, self.outputs), self.linear[None, variables]
        quadratic = Quadratic(hessian, linear, penalty, self.target_spread)
        self._last = _Restriction(
            self.gram, self.linear, self.solver, variables, gram, quadratic, factor, self.screen
        )
        return self._last


@dataclass
class _Restriction:
    whole_gram: ImplicitGram
    whole_linear: Floats
    solver: QuadraticSolver
    variables: Indices
    gram: ImplicitGram
    quadratic: Quadratic
    factor: Factor | None = None
    screen: Screen | None = None
    lams: Floats = field(init=False)  # of the last answers
    coefs: Floats = field(init=False)

    def active_places(self) -> Indices:
        return np.flatnonzero(self.coefs[-1])

    def measured_on(self, variables: Indices) -> tuple[Floats, Floats] | None:
        """The last answers' lams and their pulls on other columns, if those were kept."""
        return None

    def is_iterative(self, active: int, lams: int) -> bool:
        cost, penalty = self.gram.product_cost, self.quadratic.penalty
        return not self.solver.will_factor(cost, penalty, active, lams)

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats:
        self.lams = lams
        self.coefs = self.solver.minimize(self.quadratic, lams, starts, tolerance, self.factor)
        return self.coefs

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        screen = self.screen
        pulls = screen.pulls(self.gram, self.variables, coefs, self.lams) if screen else None
        if pulls is None:
            by_output = coefs.reshape(-1, self.gram.design.matrix.shape[1])
            pulls = self.whole_gram.product_with(self.gram, by_output).reshape(len(coefs), -1)
            np.subtract(self.whole_linear, pulls, out=pulls)
        own, spread = pulls.take(self.variables, axis=1), self.quadratic.target_spread
        return pulls, squared_loss(self.quadratic.linear, own, coefs, spread)


class _SweptRestriction(_Restriction):
    """A large working set is checked by the pass over all columns that the path needs anyway."""

    _measured: tuple[Floats, Floats] | None = None
    _begun = False

    def using(
        self, estimate: SweepEstimate, sweeps: Sweeps | None, before: tuple[Floats, Floats] | None
    ) -> "_SweptRestriction":
        """`before` is what an earlier working set `measured_on` this one."""
        self._estimate, self._sweeps, self._before = estimate, sweeps, before
        self.solver.last_factor = None
        return self

    def is_iterative(self, active: int, lams: int) -> bool:
        return self._estimate.work > _PASS_WORK * self.whole_gram.product_cost

    def measured_on(self, variables: Indices) -> tuple[Floats, Floats] | None:
        return self._measured and (self.lams, self._measured[0].take(variables, axis=1))

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats:
        problem, estimate = self.quadratic, self._estimate
        if self._sweeps is None and not self.solver.trusts_sweeps(
            self.gram, problem.penalty, len(lams)
        ):
            return super().minimize(lams, starts, tolerance)
        sweeps, coefs = self._sweeps or sweeps_on(self.gram), starts.copy()
        self.lams, self.coefs = lams, coefs
        if used := sweep_until_solved(
            sweeps, problem, lams, tolerance, coefs, estimate, self._pulls
        ):
            if tolerance <= ROUGH and len(lams) > PACK // 2 and not sweeps.held:
                ridge = typical_ridge(problem.elastic_net, lams[-1])
                estimate.learn(used, len(self.active_places()), ridge)
            return coefs
        self._measured = None
        return super().minimize(lams, coefs, tolerance)

    def _pulls(self, coefs: Floats) -> Floats:
        before, first, self._begun = self._before, not self._begun, True
        if first and before is not None and np.array_equal(before[0][-len(coefs) :], self.lams):
            return before[1][-len(coefs) :]
        if first or self.gram.product_cost < _CHEAP_CHECK * self.whole_gram.product_cost:
            return self.quadratic.pulls_at(coefs)
        self._measured = super().measure(coefs)
        return self._measured[0].take(self.variables, axis=1)

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        self._measured = self._measured or super().measure(coefs)
        return self._measured
