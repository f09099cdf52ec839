"""Sweeps over the coordinates with momentum between them, for sixteen lams side by side.

They find a move δ from coefficients β whose pulls are known, in single precision. Every term is
of the size of the move, so a run gains several digits however many β has already.

H is VᵀWV − ccᵀ, for columns V with weighted means c. A sweep keeps Vδ and cᵀδ up to date, so
(Hδ)ⱼ takes only column j's stored values, and centring never touches a zero.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design.standardized import Standardized
from riata.objective.certificate import THRESHOLD_FLOOR
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.lines import Lines
from riata.solvers.quadratic.sweeps import kernels
from riata.solvers.quadratic.sweeps.dense_columns import turn_standardized
from riata.solvers.quadratic.sweeps.difficulty import Overlap, sparse_shares
from riata.solvers.quadratic.sweeps.movers import Rows, Run, settle_movers
from riata.solvers.quadratic.sweeps.packs import PACK, Singles, zero_packs
from riata.solvers.quadratic.sweeps.set_rows import find_sets
from riata.solvers.quadratic.sweeps.sets import Indicators, Room
from riata.solvers.quadratic.sweeps.state import (
    GAIN,
    GOAL,
    LAM,
    LEVEL,
    MOST_MOMENTUM,
    RIDGE,
    STATE_PACKS,
)
from riata.solvers.quadratic.sweeps.table import COLUMN_PACKS, FAR, add_moves, tabulate
from riata.support.arrays import Floats, Indices
from riata.support.threads import checkpoint

# A lighter row, as a share of all, is raised to this: smaller numbers slow some processors.
LEAST_WEIGHT = 1e-15
# Sweeps that need more than this are in a valley that conjugate gradients cross sooner.
LONG_RUN = 1000
# Sweeps before an exact step in the movers, which by then stand out from the rest.
TURN = 24
# Rows of dense columns that are copied at once, and stay in the cache meanwhile.
_STRIP = 64
# Stored values that are read between two chances to interrupt.
_VALUES_AT_ONCE = 10**7


class Columns(NamedTuple):
    """V. By default the sets of indicators come last, the largest last of all.

    Within each, and among the others, the shortest come first, so that the processor foresees each
    loop's end.
    """

    order: Indices
    starts: Indices
    places: NDArray[Any] | None
    values: Singles
    sets: Indices  # 0; the end of the lone columns; and the end of each set of indicators
    constant: Singles  # a column of ones, scaled as the others are
    indicators: Indicators

    @property
    def rows(self) -> int:
        return len(self.constant)

    def shares(self) -> Floats:
        """Of its best step, for each column."""
        shares = sparse_shares(np.diff(self.starts) / self.rows)
        shares[self.sets[1] :] = 1
        return shares

    @classmethod
    def of(
        cls, lines: Lines, row_scales: Floats, scales: Floats, order: Indices | None = None
    ) -> "Columns":
        lengths, numbers = np.diff(lines.starts), np.zeros(0, np.intp)
        if order is None:
            order = np.argsort(lengths.clip(max=2**16 - 1).astype(np.uint16), kind="stable")
            if lines.places is not None:
                numbers = find_sets(lines.starts, lines.places, len(row_scales))
        sets = np.array([0, len(order)])
        if numbers.any():
            sizes = np.bincount(numbers)
            ranked = np.append(0, 1 + np.argsort(sizes[1:], kind="stable"))
            order = order[np.argsort(np.argsort(ranked)[numbers[order]], kind="stable")]
            sets = np.append(0, sizes[ranked].cumsum())
        starts = np.append(0, np.cumsum(lengths[order]))
        places = None if lines.places is None else np.empty(starts[-1], np.uint32)
        values = np.empty(starts[-1], np.float32)
        kernels.arrange(*lines, order, row_scales, scales, places, values)
        indicators = Indicators.of(starts, places, values, sets, len(row_scales))
        return cls(order, starts, places, values, sets, row_scales.astype(np.float32), indicators)

    @classmethod
    def centred(cls, design: Standardized, row_order: Indices | None) -> "Columns":
        """Dense columns as they are standardized, which keeps their digits."""
        rows, count = design.matrix.shape
        lines = np.empty((count, rows), np.float32)
        for top in range(0, rows, _STRIP):
            strip = slice(top, top + _STRIP)
            part = design.matrix.take_rows(strip if row_order is None else row_order[strip])
            turn_standardized(part.dense_rows(slice(None)), design.mean, design.inverse, lines, top)
        stored = np.arange(count + 1) * rows, None, lines.ravel(), np.array([0, count])
        constant = np.ones(rows, np.float32)
        return cls(np.arange(count), *stored, constant, Indicators.of(*stored, rows))


class Request(NamedTuple):
    """What a run is to achieve."""

    penalty: Penalty
    target_spread: float
    lams: Floats
    tolerances: Floats
    most_sweeps: int = LONG_RUN
    turn: int = 0  # sweeps before the first step in the movers; 0 for none

    @property
    def elastic_net(self) -> ElasticNet:
        assert isinstance(self.penalty, ElasticNet)
        return self.penalty


class Sweeps(NamedTuple):
    """H for each lam, as its size times VᵀWV − ccᵀ."""

    columns: Columns
    weights: Singles | None  # summing to 1; None is the identity
    means: Singles  # c, for the columns in their order
    diagonal: Singles  # likewise; in a set of indicators, without its − cⱼ²
    sizes: Floats
    held: bool = False  # The columns are those of H itself.

    @classmethod
    def shared(cls, columns: Columns, means: Floats, diagonal: Floats) -> "Sweeps":
        """One H for all lams."""
        packs = zero_packs(2, len(means))
        packs[0], packs[1] = means[columns.order, None], diagonal[columns.order, None]
        packs[1, columns.sets[1] :] += packs[0, columns.sets[1] :] ** 2
        return cls(columns, None, packs[0], packs[1], np.ones(PACK))

    @classmethod
    def on_matrix(cls, matrix: Singles, order: Indices, size: float = 1.0) -> "Sweeps":
        """For H/size in the top left corner of `matrix`, whose row k is coefficient order[k]."""
        count = len(order)
        starts = np.arange(count + 1) * matrix.shape[1]
        sets, constant = np.array([0, count]), np.zeros(count, np.float32)
        stored = starts, None, matrix.ravel(), sets
        columns = Columns(order, *stored, constant, Indicators.of(*stored, count))
        means, diagonal = zero_packs(2, count)
        diagonal[:] = matrix.diagonal()[:count, None]
        return cls(columns, None, means, diagonal, np.full(PACK, size), held=True)

    @classmethod
    def weighted(cls, columns: Columns, weights: Floats, centred: bool) -> "Sweeps":
        """With a row of weights for each lam."""
        sizes, packs = np.maximum(weights @ np.ones(columns.rows), 1e-100), zero_packs(columns.rows)
        packs[:, : len(weights)] = (weights * (1 / sizes)[:, None]).astype(np.float32).T
        np.maximum(packs, LEAST_WEIGHT, out=packs)
        means, diagonal = zero_packs(2, len(columns.order))
        kernels.fill_moments(*columns[1:5], packs, zero_packs(1) + centred, means, diagonal)
        return cls(columns, packs, means, diagonal, sizes)

    def improve(
        self, request: Request, pulls: Floats, coefs: Floats, centres: Floats | None = None
    ) -> tuple[int, bool]:
        """Move `coefs` in place. Returns the sweeps used, and whether they met their goals.

        With `centres` m, the last coefficient is a free intercept b, and scores are b + (V − m)β.
        Its best move is pull/size + (m − c)ᵀδ, so it needs no sweeping.
        """
        order, count = self.columns.order, len(coefs)
        own_pulls, start = pulls.T[order], coefs.T[order]
        if centres is not None:
            offsets = centres[order, None] - self.means[:, :count]
            own_pulls += offsets * pulls[:, -1]
        moved = np.array(start, order="C")
        outcome = self._run(request, np.ascontiguousarray(own_pulls), moved)
        coefs.T[order] = moved
        if centres is not None:
            coefs[:, -1] += pulls[:, -1] / self.sizes[:count]
            coefs[:, -1] += np.einsum("jk,jk->k", offsets, moved - start)
        return outcome

    def _plan(self, coefs: Floats) -> tuple[Floats, bool]:
        """Each column's share of its best step, and whether to shuffle them."""
        starts, count = self.columns.starts, len(self.columns.order)
        if not self.held:
            return self.columns.shares(), False
        matrix = self.columns.values.reshape(-1, starts[1])[:count, :count]
        used = np.flatnonzero(coefs[:, -1])
        used = used if len(used) else np.arange(count)
        plan = Overlap.in_matrix(matrix, used).plan(len(used), np.inf)
        return np.full(count, plan.share), plan.shuffled

    def _run(self, request: Request, pulls: Floats, coefs: Floats) -> tuple[int, bool]:
        """`pulls` and `coefs` have a row for each column, in their order."""
        order, starts, places, values, sets, constant, indicators = self.columns
        rows = len(constant)
        lams, count = request.lams, len(request.lams)
        penalty, sizes = np.array(request.elastic_net.take(order)), self.sizes[:count]
        bounded = bool(np.isfinite(penalty[2:]).any())
        table = zero_packs(len(order), COLUMN_PACKS)
        limits = zero_packs(len(order) * bounded, 2)
        shares, shuffled = self._plan(coefs)
        slopes = tabulate(pulls, coefs, lams, penalty, self.diagonal, sizes, shares, table, limits)
        state = first_state(request, slopes, sizes)
        fixed = starts, places, values, sets, self.weights, self.means, constant, self.held
        effects, last_effects = zero_packs(2, rows)
        room = Room.of(
            [sets], len(order) * (places is None and not self.held), len(order) * shuffled
        )
        terms, settle = scale_terms(penalty), None
        if places is not None and request.turn:
            run = Run.of_one_output(starts, places, values, self.means, terms, limits, table, state)
            weights = zero_packs(0) if self.weights is None else self.weights
            bent = Rows(weights, zero_packs(0), effects, constant, state[LEVEL])
            settle = partial(settle_movers, run, bent, count)
        own = effects, last_effects, terms, limits, table, indicators, room, state
        sweep = partial(kernels.run, *fixed, *own)
        used, done = run_in_turns(sweep, request, len(values) + rows, settle)
        units, sound = units_of_moves(state, slopes, sizes)
        add_moves(table, limits, units, penalty, coefs)
        return used, done and sound


def scale_terms(penalty: Floats) -> Singles:
    """From a penalty's table: l1, l2 and the least scale of a violation."""
    terms = [*penalty[:2], np.where(penalty[0], THRESHOLD_FLOOR, 1)]
    return np.asarray(np.minimum(terms, FAR), np.float32)


def first_state(request: Request, slopes: Floats, sizes: Floats) -> Singles:
    lams, spread, state = request.lams, request.target_spread, zero_packs(STATE_PACKS)
    state[MOST_MOMENTUM] = 1
    state[[LAM, RIDGE, GOAL], : len(lams)] = np.minimum(
        [lams / spread, lams / sizes, request.tolerances * spread / slopes], FAR
    )
    return state


def run_in_turns(
    run: Callable[[int], tuple[int, bool]],
    request: Request,
    values: int,
    settle: Callable[[], bool] | None = None,
) -> tuple[int, bool]:
    """Sweeps that each read that many values, with chances to interrupt and to `settle` movers.

    That ends the run. Movers go so far that the model no longer holds for them, and momentum would
    magnify the rounding errors of their moves beyond the others' steps.
    """
    used, done, due = 0, False, (settle and request.turn) or request.most_sweeps
    while used < request.most_sweeps and not done:
        checkpoint()
        if settle and used == due:
            if settle():
                return used, True
            due *= 2
        some, done = run(min(_VALUES_AT_ONCE // values + 1, min(due, request.most_sweeps) - used))
        used += some
    return used, done


def units_of_moves(state: Singles, slopes: Floats, sizes: Floats) -> tuple[Floats, bool]:
    """They are 0 for a lam that gained nothing. Also whether every gain is finite."""
    gains = state[GAIN, : len(sizes)]
    units = np.where((gains > 0) & (gains < np.inf), slopes / sizes, 0)
    return units, bool(np.isfinite(gains).all())
