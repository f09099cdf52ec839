"""Sweeps on the quadratic models of one working set, each under its rows' own curvature.

That curvature may couple a chain of rows, or a row's classes. Within one output's columns a sweep
then sees only a diagonal bound on it. Before them, a pass over the rows gives it the exact slope.

Columns V are swept uncentred, while the scores are b + (V − m)β. So an intercept moves by mᵀδ more.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.objective.likelihood import Likelihood
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.lines import Lines
from riata.solvers.quadratic.sweeps import coupled_kernels, kernels
from riata.solvers.quadratic.sweeps.packs import Singles, zero_packs
from riata.solvers.quadratic.sweeps.runs import (
    LEAST_WEIGHT,
    Columns,
    Request,
    first_state,
    run_in_turns,
    scale_terms,
    sparse_shares,
    units_of_moves,
)
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel


class Bending(NamedTuple):
    """The curvature at each lam, over every output's rows in turn."""

    diagonal: Floats  # with the rows' weights in it
    # The rest are for coupled scores, and are those of `coupled_kernels.Scores`.
    gains: Floats | None = None
    scales: Floats | None = None
    links: Indices = np.empty((0, 2), np.intp)
    strengths: Floats = np.empty((0, 0, 3))


class ModelSweeps:
    def __init__(self, likelihood: Likelihood, penalty: ElasticNet) -> None:
        rows, parts, loss = likelihood.only_block, likelihood.parts, likelihood.loss
        ones, each = np.ones(len(rows.weights)), list[Columns]()
        for output, (affine, part) in enumerate(zip(rows.designs, parts, strict=True)):
            lines, scales = Lines.of([affine.design.matrix], by_row=False), affine.design.inverse
            if len(parts) > 1:  # Each class's intercept is one more column.
                lines, scales = _with_ones(lines, len(ones)), np.append(scales, 1)
            own = Columns.of(lines, ones, scales)
            assert own.places is not None
            places = own.places + np.uint32(output * len(ones))
            if (order := loss.chain_order) is not None:
                places = np.argsort(order).astype(np.uint32)[places]
            each.append(own._replace(order=own.order + part.start, places=places))
        lengths = np.concatenate([np.diff(own.starts) for own in each])
        joined = Columns(*map(np.concatenate, zip(*each, strict=True)))
        self._columns = joined._replace(starts=np.append(0, np.cumsum(lengths)))
        self._ends, self._rows = np.cumsum([0, *(len(own.order) for own in each)]), len(ones)

        free = bool(penalty.upper[-1] > 0)
        # A single output's best intercept follows each move, as if the columns were centred.
        self._centred = len(parts) == 1 and (free or not loss.has_intercept)
        self._solved_intercept = self._centred and free
        means = [np.append(own.design.mean * own.design.inverse, 0) for own in rows.designs]
        self._centres = np.concatenate(means)[joined.order] * free
        self._intercepts = np.repeat([part.stop - 1 for part in parts], np.diff(self._ends))
        self._penalty = table = np.array(penalty.take(joined.order))
        self._bounded = bool(np.isfinite(table[2:]).any())
        # An intercept's pull enters each centred column's, so it is held to their scale.
        least = table[0].min(where=table[0] > 0, initial=np.inf) / np.abs(self._centres).max(
            initial=1
        )
        l1 = np.where(joined.order == self._intercepts, least if least < np.inf else 0, table[0])
        self._terms = scale_terms(np.array([l1, table[1]]))
        self._shares = sparse_shares(lengths, len(ones))

    def improve(
        self, request: Request, bending: Bending, pulls: Floats, coefs: Floats
    ) -> tuple[int, bool]:
        """Move `coefs` in place. Returns the sweeps used, and whether they met their goals."""
        order, starts, places, values, constant = self._columns
        lams, count = request.lams, len(request.lams)
        sizes = np.maximum(bending.diagonal.sum(axis=1), 1e-100)
        weights = _packed(bending.diagonal, 1 / sizes, LEAST_WEIGHT)
        means, diagonal = zero_packs(2, len(order))
        kernels.fill_moments(starts, places, values, weights, self._centred, means, diagonal)
        places_of = order, self._intercepts, self._centres, means
        own_pulls, moved = _gather(*places_of, self._solved_intercept, pulls, coefs)
        table = zero_packs(len(order), kernels.COLUMN_PACKS)
        limits = zero_packs(len(order) * self._bounded, 2)
        slopes = kernels.tabulate(
            own_pulls, moved, lams, self._penalty, diagonal, sizes, self._shares, table, limits
        )
        state = first_state(request, slopes, sizes)
        assert places is not None
        columns, own = (starts, places, values), (self._terms, limits, table)
        effects, last_effects = zero_packs(2, len(weights))
        run: Callable[[int], tuple[int, bool]]
        if bending.gains is None or bending.scales is None:
            carried = effects, last_effects, state
            run = partial(kernels.run, *columns, weights, means, constant, False, *own, *carried)
        else:
            strengths = bending.strengths.reshape(count, 3 * len(bending.links)).copy()
            strengths[:, ::3] /= sizes[:, None]  # as the weights have been
            gains, scales, strengths_packs = (
                _packed(each, np.ones(count), -np.inf)
                for each in (bending.gains, bending.scales, strengths)
            )
            room = effects, last_effects, zero_packs(self._rows), zero_packs(self._rows)
            scores = coupled_kernels.Scores(
                weights, gains, scales, *room, bending.links, strengths_packs
            )
            run = partial(coupled_kernels.run, *columns, self._ends, means, *own, scores, state)

        used, done = run_in_turns(run, request, len(values) + len(weights))
        units, sound = units_of_moves(state, slopes, sizes)
        kernels.add_moves(table, limits, units, self._penalty, moved)
        _put_back(*places_of, self._solved_intercept, moved, coefs)
        if self._solved_intercept:
            coefs[:, -1] += pulls[:, -1] / sizes
        return used, done and sound


def _with_ones(lines: Lines, rows: int) -> Lines:
    assert lines.places is not None
    places = np.append(lines.places, np.arange(rows, dtype=lines.places.dtype))
    values = np.append(lines.values, np.ones(rows))
    return Lines(np.append(lines.starts, len(places)), places, values)


def _packed(values: Floats, scales: Floats, least: float) -> Singles:
    packs = zero_packs(values.shape[1])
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
    intercepts: Indices,
    centres: Floats,
    means: Singles,
    centred: bool,
    pulls: Floats,
    coefs: Floats,
) -> tuple[Floats, Floats]:
    """The pulls on the swept columns, and their coefficients, with a row for each."""
    own_pulls, own = np.empty((len(order), len(coefs))), np.empty((len(order), len(coefs)))
    for j in range(len(order)):
        place, intercept = np.uintp(order[j]), np.uintp(intercepts[j])
        for k in range(len(coefs)):
            offset = centres[j] - (means[j, k] if centred else 0.0)
            own_pulls[j, k] = pulls[k, place] + offset * pulls[k, intercept]
            own[j, k] = coefs[k, place]
    return own_pulls, own


@kernel
def _put_back(
    order: Indices,
    intercepts: Indices,
    centres: Floats,
    means: Singles,
    centred: bool,
    moved: Floats,
    coefs: Floats,
) -> None:
    """Set the coefficients, and after each output's, move its intercept with them."""
    shifts = np.zeros(len(coefs))
    for j in range(len(order)):
        place, closes = (
            np.uintp(order[j]),
            j + 1 == len(order) or intercepts[j + 1] != intercepts[j],
        )
        for k in range(len(coefs)):
            offset = centres[j] - (means[j, k] if centred else 0.0)
            shifts[k] += offset * (moved[j, k] - coefs[k, place])
            coefs[k, place] = moved[j, k]
        for k in range(len(coefs) if closes else 0):
            coefs[k, intercepts[j]] += shifts[k]
            shifts[k] = 0.0
