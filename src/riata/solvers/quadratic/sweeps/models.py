"""Sweeps on the quadratic models of one working set, each under its rows' own curvature.

That curvature may couple a `chain` of rows, or a row's `classes`.

Columns V are swept about their means c under it, while the scores are b + (V − m)β. So an intercept
moves by (m − c)ᵀδ more.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from riata.design.affine import Affine
from riata.design.matrix import is_sparse
from riata.design.standardized import row_sums
from riata.objective.likelihood import Likelihood
from riata.objective.losses.loss import Chain
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.lines import Lines
from riata.solvers.quadratic.sweeps import chain, classes
from riata.solvers.quadratic.sweeps.arranging import Columns, fill_moments
from riata.solvers.quadratic.sweeps.difficulty import Plan
from riata.solvers.quadratic.sweeps.movers import Outputs, Rows
from riata.solvers.quadratic.sweeps.packs import Singles, is_flat, loadable, packs_for, zero_packs
from riata.solvers.quadratic.sweeps.runs import (
    LEAST_WEIGHT,
    Request,
    first_state,
    movers_of,
    run_in_turns,
    run_one_output,
    scale_terms,
    units_of_moves,
)
from riata.solvers.quadratic.sweeps.set_rows import SetRows
from riata.solvers.quadratic.sweeps.sets import Indicators, Room
from riata.solvers.quadratic.sweeps.sparse_gram import SparseGram
from riata.solvers.quadratic.sweeps.state import LEVEL
from riata.solvers.quadratic.sweeps.steps import Run
from riata.solvers.quadratic.sweeps.table import COLUMN_PACKS, add_moves, tabulate
from riata.solvers.quadratic.sweeps.tether import tether
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel

# The curvature at each lam: each row's, with its weight in it; each class and row's μ; or a chain.
Bending = Floats | Chain


class _Prepared(NamedTuple):
    """For one run, under one curvature."""

    sweep: Callable[[Run, Request], tuple[int, bool]]
    sizes: Floats  # of each lam's H


# A class's μ, and a row's weight, are raised to this, so that their product is a normal number.
_LEAST_FACTOR = 1e-12


class ModelSweeps:
    def __init__(self, likelihood: Likelihood, penalty: ElasticNet, plan: Plan | None) -> None:
        """Dense columns need a `plan`."""
        rows, parts, loss = likelihood.only_block, likelihood.parts, likelihood.loss
        each = [
            _columns_of(design, loss.chain_order)
            for design in rows.designs[: 1 if rows.has_one_design else None]
        ]
        each *= len(parts) // len(each)
        dense = each[0].places is None
        plans = [plan.for_columns(len(own.order)) if plan else own.plan() for own in each]
        self._firsts = np.cumsum([0, *(len(own.sets) for own in each)])
        self._row_weights, self._columns = rows.weights, each[0]
        if len(parts) > 1:
            self._columns = _side_by_side(each, parts)
            plans = [(np.append(share, 1), np.append(mixed, False)) for share, mixed in plans]
        self._shares, shuffled = map(np.concatenate, zip(*plans, strict=True))
        order, parents = self._columns.order, len(self._columns.indicators.families.parents)
        sizes = [own.sets for own in each], parents, penalty.size * dense
        self._room = cache(partial(Room.of, *sizes, shuffled))
        self._gram = SparseGram(self._columns)
        self._width = parts[0].stop if rows.has_one_design else len(order)
        self._outputs = np.repeat(np.arange(len(parts)), [len(own) for own, _ in plans])
        self._intercepts = np.array([part.stop - 1 for part in parts])

        self._free = bool(penalty.upper[-1] > 0)
        # The best intercept follows each move, as if the columns were centred.
        self._centred = self._free or not loss.has_intercept
        self._tethered = len(parts) == 1 and not (self._centred or dense)
        means = [np.append(own.design.mean * own.design.inverse, 0) for own in rows.designs]
        self._centres = np.concatenate(means)[order] * (self._free and not dense)
        self._penalty = table = np.array(penalty.take(order))
        self._bounded = bool(np.isfinite(table[2:]).any())
        unbounded = self._free and not self._bounded
        self._shifts_freely = len(parts) > 1 and rows.has_one_design and unbounded
        # An intercept's pull enters each centred column's, so it is held to their scale.
        least = table[0].min(where=table[0] > 0, initial=np.inf)
        least /= np.abs(self._centres).max(initial=1)
        is_intercept = order == self._intercepts[self._outputs]
        l1 = np.where(is_intercept, least if least < np.inf else 0, table[0])
        self._terms = scale_terms(np.array([l1, table[1]]))

    def improve(
        self, request: Request, bending: Bending, pulls: Floats, coefs: Floats
    ) -> tuple[int, bool]:
        """Move `coefs` in place. Returns the sweeps used, and whether they met their goals."""
        order, starts, _, values, _, _, indicators = self._columns
        outputs, flat = len(self._intercepts), self._columns.are_flat_for(len(coefs))
        (means, diagonal), centring = packs_for(flat, 2, len(order)), zero_packs(outputs)
        centring[:] = self._centred or self._tethered
        prepare = self._for_classes if outputs > 1 else self._for_one_output
        sweep, sizes = prepare(bending, centring, means, diagonal)
        share = 0.0
        if self._tethered:
            share = tether(self._columns, coefs[0, order] != 0, means, diagonal)
        of_free = centring * self._free
        layout = order, self._outputs, self._intercepts, self._centres, means, of_free
        own_pulls, moved = _gather(*layout, pulls, coefs)
        table = packs_for(flat, len(order), COLUMN_PACKS)
        limits = packs_for(flat, len(order) * self._bounded, 2)
        slopes = tabulate(
            own_pulls,
            moved,
            request.lams,
            self._penalty,
            diagonal,
            sizes,
            self._shares,
            table,
            limits,
        )
        state = first_state(request, slopes, sizes, share)
        room = self._room(flat)
        run = Run(starts, values, means, self._terms, limits, table, indicators, room, state)
        used, done = sweep(run, request)
        units, sound = units_of_moves(state, slopes, sizes)
        add_moves(table, limits, units, self._penalty, moved)
        _put_back(*layout, moved, coefs)
        if outputs == 1:
            coefs[:, -1] += self._free * pulls[:, -1] / sizes
        if self._shifts_freely:
            _shift_classes(coefs, outputs, request.elastic_net)
        return used, done and sound

    def _for_one_output(
        self, bending: Bending, centring: Singles, means: Singles, diagonal: Singles
    ) -> _Prepared:
        """Also fills the moments."""
        own = bending.diagonal if isinstance(bending, Chain) else bending
        sizes, flat = np.maximum(row_sums(own), 1e-100), is_flat(means)
        weights = _packed(flat, own, 1 / sizes, LEAST_WEIGHT)
        fill_moments(
            *self._columns[1:5], loadable(weights), centring, *map(loadable, (means, diagonal))
        )
        if not isinstance(bending, Chain):
            return _Prepared(partial(run_one_output, self._gram, weights), sizes)
        ones, strengths = (
            np.ones(len(own)),
            bending.strengths.reshape(len(own), 3 * len(bending.links)).copy(),
        )
        strengths[:, ::3] /= sizes[:, None]  # as the weights have been
        *shares, links = (
            loadable(_packed(flat, each, ones, -np.inf))
            for each in (bending.backward, bending.forward, strengths)
        )
        scratch = map(loadable, packs_for(flat, 4, len(weights)))
        packs = chain.ChainPacks._make([loadable(weights), *shares, *scratch, bending.links, links])
        return _Prepared(partial(self._run_on_chain, packs), sizes)

    def _run_on_chain(
        self, packs: chain.ChainPacks, run: Run, request: Request
    ) -> tuple[int, bool]:
        sweep = partial(
            chain.run_on_chain, self._columns.places, self._columns.sets, packs, run.loadable()
        )
        return run_in_turns(sweep, request, len(run.values) + len(packs.effects))

    def _for_classes(
        self, bending: Bending, centring: Singles, means: Singles, diagonal: Singles
    ) -> _Prepared:
        """Also fills the moments."""
        assert not isinstance(bending, Chain)
        columns, sizes = (*self._columns[1:5], self._firsts), np.ones(len(bending))
        flat = is_flat(means)
        shares = _packed(flat, bending.reshape(len(bending), -1), sizes, _LEAST_FACTOR)
        effects, last_effects = packs_for(flat, 2, len(shares))
        weights, *scratch = packs_for(flat, 5, len(self._row_weights))
        weights[:] = np.maximum(self._row_weights, _LEAST_FACTOR)[:, None]
        packs = classes.ClassPacks(shares, effects, last_effects, centring, weights, *scratch)
        moments = map(loadable, (means, diagonal))
        classes.fill_class_moments(*columns, packs.loadable(), self._free, *moments)
        return _Prepared(partial(self._run_on_classes, packs), sizes)

    def _run_on_classes(
        self, packs: classes.ClassPacks, run: Run, request: Request
    ) -> tuple[int, bool]:
        columns = self._columns
        outputs = Outputs(self._outputs, self._intercepts, packs.centring, self._width)
        rows = Rows(
            packs.row_weights, packs.shares, packs.effects, columns.constant, run.state[LEVEL]
        )
        settle = movers_of(columns, run, outputs, rows, request)
        sweep = partial(
            classes.run_on_classes,
            columns.places,
            columns.sets,
            self._firsts,
            packs.loadable(),
            run.loadable(),
        )
        return run_in_turns(sweep, request, len(run.values) + len(packs.effects), settle)


def _shift_classes(coefs: Floats, outputs: int, penalty: ElasticNet) -> None:
    """Taking c from all of a column's classes changes no loss, and sweeps would creep to its best.

    The penalty is least at the median of its K kinks βₖ and of the K + 1 points at which its
    pieces would be level: mean(β) + (l1/l2)·(K − 2i)/K. For the lasso that is a median of β.
    """
    by_class = coefs.reshape(len(coefs), outputs, -1)[..., :-1]
    ranked, (l1, l2) = np.sort(by_class, axis=1), np.array(penalty[:2])[:, : by_class.shape[2]]
    best = np.clip(0, ranked[:, (outputs - 1) // 2], ranked[:, outputs // 2])
    if (ridged := l2 > 0).any():
        levels = np.linspace(-1, 1, outputs + 1)[:, None] * (l1[ridged] / l2[ridged])
        own = ranked[..., ridged]
        points = np.concatenate([own, own.mean(axis=1, keepdims=True) + levels], axis=1)
        best[:, ridged] = np.partition(points, outputs, axis=1)[:, outputs]
    by_class -= best[:, None]


def _columns_of(affine: Affine, row_order: Indices | None) -> Columns:
    design = affine.design
    if not is_sparse(design.matrix):
        return Columns.centred(design, row_order)
    columns = Columns.of(
        Lines.of([design.matrix], by_row=False), np.ones(len(affine.weights)), design.inverse
    )
    if row_order is None:
        return columns
    places, (rows, families) = np.argsort(row_order).astype(np.uint32), columns.indicators
    rows = SetRows(rows.firsts, rows.members.take(row_order, 1), rows.values.take(row_order, 1))
    indicators = Indicators(rows, families.with_rows(places))
    return columns._replace(places=places[columns.places], indicators=indicators)


def _side_by_side(each: list[Columns], parts: list[slice]) -> Columns:
    """Every class's columns, each followed by an empty one for its intercept."""
    pieces = [
        own._replace(
            order=np.append(own.order + part.start, part.stop - 1),
            starts=np.append(np.diff(own.starts), 0),
            sets=own.sets + part.start,
        )
        for own, part in zip(each, parts, strict=True)
    ]
    order, lengths, values, sets = (
        np.concatenate([getattr(own, name) for own in pieces])
        for name in ("order", "starts", "values", "sets")
    )
    listed = [own.places for own in each if own.places is not None]
    places = np.concatenate(listed) if listed else None
    indicators = Indicators.joined([own.indicators for own in each], [part.start for part in parts])
    starts = np.append(0, lengths.cumsum())
    return Columns(order, starts, places, values, sets, each[0].constant, indicators)


def _packed(flat: bool, values: Floats, scales: Floats, least: float) -> Singles:
    packs = packs_for(flat, values.shape[1])
    _pack(np.ascontiguousarray(values), scales, least, packs)
    return packs


@kernel
def _pack(values: Floats, scales: Floats, least: float, packs: Singles) -> None:
    for i in range(len(packs)):
        for k in range(len(values)):
            packs[i, k] = max(values[k, i] * scales[k], least)


@kernel
def _gather(
    order: Indices,
    outputs: Indices,
    intercepts: Indices,
    centres: Floats,
    means: Singles,
    centring: Singles,
    pulls: Floats,
    coefs: Floats,
) -> tuple[Floats, Floats]:
    """The pulls on the swept columns, and their coefficients, with a row for each."""
    own_pulls, own = np.empty((len(order), len(coefs))), np.empty((len(order), len(coefs)))
    for j in range(len(order)):
        place, output = np.uintp(order[j]), np.uintp(outputs[j])
        intercept = np.uintp(intercepts[output])
        for k in range(len(coefs)):
            offset = centres[j] - np.float64(means[j, k]) * centring[output, k] * (
                place != intercept
            )
            own_pulls[j, k] = pulls[k, place] + offset * pulls[k, intercept]
            own[j, k] = coefs[k, place]
    return own_pulls, own


@kernel
def _put_back(
    order: Indices,
    outputs: Indices,
    intercepts: Indices,
    centres: Floats,
    means: Singles,
    centring: Singles,
    moved: Floats,
    coefs: Floats,
) -> None:
    """Set the coefficients, and then move each output's intercept with its columns."""
    shifts = np.zeros((len(intercepts), len(coefs)))
    for j in range(len(order)):
        place, output = np.uintp(order[j]), np.uintp(outputs[j])
        is_column = place != np.uintp(intercepts[output])
        for k in range(len(coefs)):
            offset = centres[j] - np.float64(means[j, k]) * centring[output, k] * is_column
            shifts[output, k] += offset * (moved[j, k] - coefs[k, place])
            coefs[k, place] = moved[j, k]
    for number in range(len(intercepts)):
        for k in range(len(coefs)):
            coefs[k, intercepts[number]] += shifts[number, k]
