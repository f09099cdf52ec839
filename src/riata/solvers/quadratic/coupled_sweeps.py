"""Sweeps on a quadratic model whose curvature couples a chain of rows, or a row's classes.

Within one output's columns a sweep sees only a diagonal bound on that curvature. Before them, a
pass over the rows gives it the exact slope, so that it still ends at the model's minimum.
"""

from typing import NamedTuple

import numpy as np

from riata.objective.certificate import THRESHOLD_FLOOR
from riata.objective.likelihood import Likelihood
from riata.solvers.lines import Lines
from riata.solvers.quadratic import coupled_kernels
from riata.solvers.quadratic import sweep_kernels as kernels
from riata.solvers.quadratic.packs import Singles, zero_packs
from riata.solvers.quadratic.sweeps import (
    _CROWDING,
    _LONGEST,
    _SHORTEST,
    _VALUES_AT_ONCE,
    Columns,
    Request,
    Sweeps,
)
from riata.support.arrays import Floats, Indices
from riata.support.threads import checkpoint

# Where 1 − μ is less than this, single precision could not divide by it.
_LEAST_REST = 1e-5


class CoupledColumns(NamedTuple):
    """Every output's columns, over that output's own stretch of rows."""

    columns: Columns
    ends: Indices  # of each output's
    centres: Floats  # What standardizing takes from each coefficient's column; 0 for an intercept.

    @classmethod
    def of(cls, likelihood: Likelihood) -> "CoupledColumns":
        rows, order = likelihood.only_block, likelihood.loss.chain_order
        ones, each, centres = np.ones(len(rows.weights)), list[Columns](), list[Floats]()
        places = np.arange(len(ones), dtype=np.uint32)
        if order is not None:
            places[order] = places.copy()
        for output, (affine, part) in enumerate(zip(rows.designs, likelihood.parts, strict=True)):
            design = affine.design
            lines, scales = Lines.of([design.matrix], by_row=False), design.inverse
            if likelihood.loss.has_intercept:
                lines, scales = _with_ones(lines, len(ones)), np.append(scales, 1)
            own = Columns.of(lines, ones, scales)
            moved = places[own.places] + np.uint32(output * len(ones))
            each.append(own._replace(order=own.order + part.start, places=moved))
            centres.append(np.append(design.mean * design.inverse, 0))
        lengths = np.concatenate([np.diff(own.starts) for own in each])
        joined = Columns(*map(np.concatenate, zip(*each, strict=True)))
        ends = np.cumsum([0, *(len(own.order) for own in each)])
        joined = joined._replace(starts=np.append(0, np.cumsum(lengths)))
        return cls(joined, ends, np.concatenate(centres))


def _with_ones(lines: Lines, rows: int) -> Lines:
    assert lines.places is not None
    places = np.append(lines.places, np.arange(rows, dtype=lines.places.dtype))
    return Lines(
        np.append(lines.starts, len(places)), places, np.append(lines.values, [1.0] * rows)
    )


def _packed(values: Floats) -> Singles:
    packs = zero_packs(values.shape[1])
    packs[:, : len(values)] = values.astype(np.float32).T
    return packs


class CoupledSweeps(NamedTuple):
    likelihood: Likelihood
    arranged: CoupledColumns
    sweeps: Sweeps  # under the diagonal bound
    gains: Singles
    scales: Singles
    links: Indices
    strengths: Singles

    @classmethod
    def at(
        cls, likelihood: Likelihood, arranged: CoupledColumns, scores: Floats, least: Floats
    ) -> "CoupledSweeps":
        """With each score's own curvature raised to about the `least`."""
        loss = likelihood.loss
        if loss.score_per_class:
            shares = np.maximum(loss.mean(scores.copy()), least)
            shares /= shares.sum(axis=1, keepdims=True)
            rest = np.maximum(1 - shares, _LEAST_REST)
            own = shares * rest * likelihood.only_block.weights, shares, 1 / rest
            diagonal, gains, scales = (each.reshape(len(scores), -1) for each in own)
            links, strengths = np.empty((0, 2), np.intp), np.empty((len(scores), 0, 3))
        else:
            diagonal, gains, scales, links, strengths = loss.chain(scores[:, 0], least[:, 0])
        sweeps = Sweeps.weighted(arranged.columns, diagonal, centred=not loss.has_intercept)
        strengths[..., 0] /= sweeps.sizes[:, None]  # as the weights have been
        by_link = _packed(strengths.reshape(len(scores), -1))
        return cls(likelihood, arranged, sweeps, _packed(gains), _packed(scales), links, by_link)

    def improve(self, request: Request, pulls: Floats, coefs: Floats) -> tuple[int, bool]:
        """As `Sweeps.improve`. The columns are swept uncentred, which the intercepts make up."""
        order, centres = self.arranged.columns.order, self.arranged.centres
        parts = self.likelihood.parts if self.likelihood.loss.has_intercept else []
        pulls, start = pulls.copy(), coefs.copy()
        for part in parts:
            pulls[:, part] += pulls[:, part.stop - 1, None] * centres[part]
        moved = np.ascontiguousarray(coefs.T[order])
        outcome = self._run(request, np.ascontiguousarray(pulls.T[order]), moved)
        coefs.T[order] = moved
        for part in parts:
            coefs[:, part.stop - 1] += (coefs[:, part] - start[:, part]) @ centres[part]
        return outcome

    def _run(self, request: Request, pulls: Floats, coefs: Floats) -> tuple[int, bool]:
        (order, starts, places, values, _), ends, _ = self.arranged
        _, weights, means, diagonal, sizes = self.sweeps[:5]
        assert weights is not None
        assert places is not None
        lams, count, spread = request.lams, len(request.lams), request.target_spread
        penalty, rows = np.array(request.penalty.take(order)), len(weights) // (len(ends) - 1)
        table = zero_packs(len(order), kernels.COLUMN_PACKS)
        limits = zero_packs(len(order) * bool(np.isfinite(penalty[2:]).any()), 2)
        shares = np.maximum(_LONGEST / (1 + _CROWDING * np.sqrt(np.diff(starts) / rows)), _SHORTEST)
        slopes = kernels.tabulate(
            pulls, coefs, lams, penalty, diagonal, sizes, shares, table, limits
        )
        state = zero_packs(kernels.STATE_PACKS)
        state[kernels.MOST_MOMENTUM] = 1
        state[[kernels.LAM, kernels.RIDGE, kernels.GOAL], :count] = np.minimum(
            [lams / spread, lams / sizes, request.tolerances * spread / slopes], kernels.FAR
        )
        terms = np.minimum([*penalty[:2], np.where(penalty[0], THRESHOLD_FLOOR, 1)], kernels.FAR)
        columns = starts, places, values, ends, means, terms.astype(np.float32), limits, table
        effects, last_effects = zero_packs(2, len(weights))
        room = effects, last_effects, zero_packs(rows), zero_packs(rows)
        scores = coupled_kernels.Scores(
            weights, self.gains, self.scales, *room, self.links, self.strengths
        )
        used, done = 0, False
        while used < request.most_sweeps and not done:
            checkpoint()
            some = min(_VALUES_AT_ONCE // (len(values) + rows) + 1, request.most_sweeps - used)
            some, done = coupled_kernels.run(*columns, scores, state, some)
            used += some
        gains = state[kernels.GAIN, :count]
        units = np.where((gains > 0) & (gains < np.inf), slopes / sizes, 0)
        kernels.add_moves(table, limits, units, penalty, coefs)
        return used, done and bool(np.isfinite(gains).all())
