"""Sweeps over the coordinates with momentum between them, for sixteen lams side by side.

They find a move δ from coefficients β whose pulls are known, in single precision. Every term is
of the size of the move, so a run gains several digits however many β has already.

H is VᵀWV − ccᵀ, for columns V with weighted means c. A sweep keeps Vδ and cᵀδ up to date, so
(Hδ)ⱼ takes only column j's stored values, and centring never touches a zero. Where H is held, or
VᵀWV is sparse, it keeps Hδ itself.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.objective.certificate import THRESHOLD_FLOOR
from riata.objective.penalties.elastic_net import ElasticNet
from riata.objective.penalties.penalty import Penalty
from riata.solvers.quadratic.sweeps.arranging import Columns, fill_moments
from riata.solvers.quadratic.sweeps.difficulty import Overlap
from riata.solvers.quadratic.sweeps.kernels import run_on_matrix, run_on_rows
from riata.solvers.quadratic.sweeps.movers import Outputs, Rows, Swept, settle_movers
from riata.solvers.quadratic.sweeps.packs import (
    PACK,
    Singles,
    is_flat,
    loadable,
    packs_for,
    zero_packs,
)
from riata.solvers.quadratic.sweeps.sets import Indicators, Room
from riata.solvers.quadratic.sweeps.sparse_gram import SparseGram
from riata.solvers.quadratic.sweeps.state import (
    GAIN,
    GOAL,
    LAM,
    LEVEL,
    MOST_MOMENTUM,
    RIDGE,
    STATE_PACKS,
    TETHER,
)
from riata.solvers.quadratic.sweeps.steps import Run
from riata.solvers.quadratic.sweeps.table import COLUMN_PACKS, FAR, add_moves, tabulate
from riata.solvers.quadratic.sweeps.tether import tether
from riata.support.arrays import Floats, Indices, Mask
from riata.support.threads import checkpoint

# A lighter row, as a share of all, is raised to this: smaller numbers slow some processors.
LEAST_WEIGHT = 1e-15
# Sweeps that need more than this are in a valley that conjugate gradients cross sooner.
LONG_RUN = 1000
# Sweeps before an exact step in the movers, which by then stand out from the rest.
TURN = 24
# Stored values that are read between two chances to interrupt.
_VALUES_AT_ONCE = 10**7


class Request(NamedTuple):
    """What a run is to achieve."""

    penalty: Penalty
    target_spread: float
    lams: Floats
    tolerances: Floats
    most_sweeps: int = LONG_RUN
    turn: int = 0  # sweeps before the first step in the movers; 0 for none
    expected: float = 0.0  # sweeps, if that is known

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
    gram: SparseGram | None  # None if the columns are those of H itself
    tethered: bool = False  # The moments are centred, but H is not.

    @property
    def held(self) -> bool:
        return self.gram is None

    @classmethod
    def shared(cls, columns: Columns, means: Floats, diagonal: Floats) -> "Sweeps":
        """One H for all lams."""
        packs = zero_packs(2, len(means))
        packs[0], packs[1] = means[columns.order, None], diagonal[columns.order, None]
        packs[1, columns.sets[1] :] += packs[0, columns.sets[1] :] ** 2
        return cls(columns, None, packs[0], packs[1], np.ones(PACK), SparseGram(columns))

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
        return cls(columns, None, means, diagonal, np.full(PACK, size), None)

    @classmethod
    def weighted(cls, columns: Columns, weights: Floats, centred: bool) -> "Sweeps":
        """With a row of weights for each lam."""
        sizes, packs = np.maximum(weights @ np.ones(columns.rows), 1e-100), zero_packs(columns.rows)
        packs[:, : len(weights)] = (weights * (1 / sizes)[:, None]).astype(np.float32).T
        np.maximum(packs, LEAST_WEIGHT, out=packs)
        means, diagonal = zero_packs(2, len(columns.order))
        fill_moments(*columns[1:5], packs, zero_packs(1) + centred, means, diagonal)
        return cls(columns, packs, means, diagonal, sizes, SparseGram(columns))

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

    def _plan(self, coefs: Floats) -> tuple[Floats, Mask]:
        """As `Columns.plan`."""
        starts, count = self.columns.starts, len(self.columns.order)
        if not self.held:
            return self.columns.plan()
        matrix = self.columns.values.reshape(-1, starts[1])[:count, :count]
        used = np.flatnonzero(coefs[:, -1])
        used = used if len(used) else np.arange(count)
        return Overlap.in_matrix(matrix, used).plan(len(used), np.inf).for_columns(count)

    def _run(self, request: Request, pulls: Floats, coefs: Floats) -> tuple[int, bool]:
        """`pulls` and `coefs` have a row for each column, in their order."""
        order, starts, places, values, sets, _, indicators = self.columns
        lams, count = request.lams, len(request.lams)
        penalty, sizes = np.array(request.elastic_net.take(order)), self.sizes[:count]
        bounded = bool(np.isfinite(penalty[2:]).any())
        flat = self.weights is None and self.columns.are_flat_for(count)
        table = packs_for(flat, len(order), COLUMN_PACKS)
        limits = packs_for(flat, len(order) * bounded, 2)
        shares, shuffled = self._plan(coefs)
        means, diagonal, tether_share = self.means, self.diagonal, 0.0
        if flat or self.tethered:  # These need their own.
            means, diagonal = packs_for(flat, 2, len(order))
            lanes = slice(means.shape[1])
            means[:], diagonal[:] = self.means[:, lanes], self.diagonal[:, lanes]
        if self.tethered:
            tether_share = tether(self.columns, coefs[:, 0] != 0, means, diagonal)
        slopes = tabulate(pulls, coefs, lams, penalty, diagonal, sizes, shares, table, limits)
        state = first_state(request, slopes, sizes, tether_share)
        dense, parents = places is None and not self.held, len(indicators.families.parents)
        room = Room.of([sets], parents, len(order) * dense, shuffled, flat)
        terms = scale_terms(penalty)
        run = Run(starts, values, means, terms, limits, table, indicators, room, state)
        if self.gram is None:
            sweep = partial(run_on_matrix, None, sets, None, zero_packs(3, len(order)), run)
            used, done = run_in_turns(sweep, request, len(values))
        else:
            used, done = run_one_output(self.gram, self.weights, run, request)
        units, sound = units_of_moves(state, slopes, sizes)
        add_moves(table, limits, units, penalty, coefs)
        return used, done and sound


def run_one_output(
    gram: SparseGram, weights: Singles | None, run: Run, request: Request
) -> tuple[int, bool]:
    """By the rows, or on their matrix if that is less work. Returns as `Sweeps.improve` does."""
    columns, flat = gram.columns, is_flat(run.table)
    on_matrix = gram.pays(request.expected, weights is not None, flat)
    effects, spare = packs_for(flat, 2, columns.rows)
    constant = columns.constant * np.sqrt(1 - run.state[TETHER, 0])
    own, loaded = run.loadable(), None if weights is None else loadable(weights)
    if on_matrix:
        starts, places, values = gram.under(loaded)
        room = own.room._replace(rests=zero_packs(columns.rows))
        own = own._replace(starts=starts, values=values, room=room)
        products = zero_packs(3, len(run.table))
        sweep = partial(run_on_matrix, places, columns.sets, loaded, products, own)
    else:
        by_row = loaded, constant, loadable(effects), loadable(spare)
        sweep = partial(run_on_rows, columns.places, columns.sets, *by_row, own)
    own_weights = zero_packs(0) if weights is None else weights
    rows = Rows(own_weights, zero_packs(0), effects, constant, run.state[LEVEL])
    settle = movers_of(columns, run, Outputs.one(len(run.table)), rows, request, on_matrix)
    return run_in_turns(sweep, request, len(columns.values) + columns.rows, settle)


def movers_of(
    columns: Columns, run: Run, outputs: Outputs, rows: Rows, request: Request, stale: bool = False
) -> Callable[[], bool] | None:
    """What settles them, if the columns are sparse."""
    if columns.places is None:
        return None
    own = run.means, run.terms, run.limits, run.table, run.state, outputs
    swept = Swept(columns.starts, columns.places, columns.values, *own)
    return partial(settle_movers, swept, rows, len(request.lams), stale)


def scale_terms(penalty: Floats) -> Singles:
    """From a penalty's table: l1, l2 and the least scale of a violation."""
    terms = [*penalty[:2], np.where(penalty[0], THRESHOLD_FLOOR, 1)]
    return np.asarray(np.minimum(terms, FAR), np.float32)


def first_state(
    request: Request, slopes: Floats, sizes: Floats, tether_share: float = 0.0
) -> Singles:
    lams, spread, state = request.lams, request.target_spread, zero_packs(STATE_PACKS)
    state[MOST_MOMENTUM], state[TETHER] = 1, tether_share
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
