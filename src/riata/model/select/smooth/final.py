"""A smooth model's certified fit to all its rows, and the same model as look-up tables."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.design import Blocks, Dataset, LocalBlocks, Moments, Sample, Scaling, scaling_of
from riata.design.blocks.blocks import DeferredBlocks
from riata.design.tabled import TabledMatrix
from riata.engine.degenerate import fit_fold
from riata.engine.fits import PathArrays
from riata.engine.options import SolveOptions
from riata.features.expansion import Curve, Expansion
from riata.features.knots import Knots, Pair
from riata.generalization.folds.plans import FoldSet
from riata.model.prepare.data import TableRows
from riata.model.schema.target import Target
from riata.model.select.linear_score import LinearScore
from riata.model.select.smooth.layout import Layout, Locator
from riata.model.select.smooth.parts import Input
from riata.model.select.smooth.shapes import Shape, ShapeFitter, Trained, least_prediction
from riata.model.select.smooth.variances import SmoothFit
from riata.support.arrays import Floats

# The rows' cells are kept between passes while they are fewer than this (200 MB).
_MOST_HELD_CELLS = 20_000_000
# A knot is dropped if the table passes this near it anyway, as a share of the table's range.
_ON_THE_LINE = 1e-12
# Under a log link, a Newton step is taken on trust only if it moves no table's value this far.
_SHORT_STEP = 2.0


class CertifiedFit(NamedTuple):
    """`values` is (outputs, cells). `lam` is that of a typical part.

    `refined` is the same fit as a start for another, if Newton's steps found it.
    """

    values: Floats
    lam: float
    violation: float
    refined: SmoothFit | None = None


@dataclass(frozen=True)
class _Samples:
    """Turns a block of rows into the engine's, keeping those of some folds."""

    inputs: Sequence[Input]
    fills: Floats
    layout: Layout
    target: Target
    folds: list[int]

    def __call__(self, rows: TableRows) -> Sample:
        rows = rows[np.isin(rows.folds, self.folds)]
        cells = self.layout.cells(Locator(self.inputs, self.fills, rows.predictors))
        matrix, offset = TabledMatrix(cells, self.layout.functions[1:]), rows.offset
        return Sample(
            matrix,
            self.target.encode(rows.y),
            rows.weights,
            None if offset is None else offset[:, None],
            rows.folds,
            rows.periods,
        )


def certified_fit(
    fitter: ShapeFitter, shape: Shape, fit: SmoothFit, folds: FoldSet, near: float = 0.0
) -> CertifiedFit:
    """The engine's ridge fit to every row of these folds, at the penalties that were learnt.

    A tall table's may end, uncertified, with a step that gains only the `near` share of the loss.
    """
    data, loss, layout = fitter.data, fitter.loss_of(shape), fit.layout
    weight = float(data.fold_weights[sorted(folds)].sum())
    if len(layout.parts) == 1:
        return CertifiedFit(
            data.constant_scores(folds)[:, None]
            if not shape.linked
            else np.log(data.target_means(folds))[:, None],
            0.0,
            0.0,
        )
    samples = _Samples(fitter.inputs, fitter.fills, layout, data.target, sorted(folds))
    typical = float(np.median(fit.dispersion / fit.variances[1:]))
    # A Hessian here costs only a few passes, so Newton's steps should factor it and not iterate.
    options = SolveOptions.checked(
        len(layout.owners) - 1,
        loss,
        0.0,
        fit.penalties[1:] / typical,
        standardize=False,
        solver="active_set" if loss.is_smooth and not loss.quadratic else "auto",
    )
    held = not loss.sums_over_rows or (
        isinstance(data.blocks, LocalBlocks)
        and 4 * data.rows * len(layout.tables) < _MOST_HELD_CELLS
    )
    blocks: Blocks[Sample] = (
        data.blocks.map(samples) if held else DeferredBlocks(data.blocks, samples)
    )
    if data.is_tall_for(loss) and (
        finished := _finished(fitter, fit, samples, blocks, options, typical / weight, near)
    ):
        return finished
    moments = _moments(
        blocks, layout, data.target_means(folds), int(data.fold_rows[sorted(folds)].sum())
    )
    dataset = Dataset.of_moments(
        moments, data.target.outputs == 1, None if loss.quadratic else blocks
    )
    lams = np.array([typical / weight])
    found = fit_fold(dataset, options, lams, guide=_as_guide(fit, lams))
    values = (
        found.coefs[0]
        @ layout.functions[1:][slice(None) if found.support is None else found.support]
    )
    values[:, 0] += found.intercepts[0]
    return CertifiedFit(values, typical / weight, float(found.violations[0]))


def _as_guide(fit: SmoothFit, lams: Floats) -> PathArrays:
    coefs, unknown = (fit.contrasts @ fit.coefs)[None], np.full(1, np.nan)
    slopes, intercepts = coefs[..., 1:], coefs[..., 0]
    zeros = np.zeros(slopes.shape[2])
    scaling, support = Scaling(zeros, zeros, zeros + 1, zeros + 1), np.arange(len(zeros))
    return PathArrays(lams, support, slopes, intercepts, intercepts, scaling, unknown, unknown)


def _finished(
    fitter: ShapeFitter,
    fit: SmoothFit,
    samples: _Samples,
    blocks: Blocks[Sample],
    options: SolveOptions,
    lam: float,
    near: float,
) -> CertifiedFit | None:
    """By Newton's steps from the `fit` that was learnt, unless they fail."""
    from riata.model.select.tall.newton import LocalLoss, Passes, TallProblem, pull_spread

    data, folds, some = fitter.data, frozenset(samples.folds), samples(fitter.rows)
    scaling = scaling_of(some.matrix, some.row_weights() / some.row_weights().sum(), True)
    coefs = fit.contrasts @ fit.coefs
    start = np.column_stack([coefs[:, 1:] * scaling.spread, coefs @ np.append(1, scaling.centre)])

    def around(at: Floats, bent: bool, expected: bool = False) -> LocalLoss:
        return Passes(blocks, options.loss, scaling, expected).around([folds], at, bent)[0]

    penalty = options.elastic_net(scaling.spread).with_intercepts(len(coefs), True)
    spread = pull_spread(data, options.loss, folds)
    problem = TallProblem(np.eye(start.size), penalty, len(coefs), spread, options.tol / 2)
    local = around(start.ravel(), True, expected=True)

    def descended(near: float) -> CertifiedFit | None:
        if (found := problem.descend(around, local, lam, near)) is None:
            return None
        table = found.coefs.reshape(start.shape)
        slopes = table[:, :-1] * scaling.inverse
        coefs = np.column_stack([table[:, -1] - slopes @ scaling.centre, slopes])
        values = fit.layout.in_cells(coefs)
        is_safe = options.loss.classifies or np.abs(values - fit.values()).max() < _SHORT_STEP
        if np.isnan(found.violation) and not is_safe:
            return descended(0.0)
        return CertifiedFit(
            values, lam, found.violation, replace(fit, coefs=fit.contrasts.T @ coefs)
        )

    return descended(near)


def _moments(blocks: Blocks[Sample], layout: Layout, centre: Floats, rows: int) -> Moments:
    """From sums over the cells. The functions are near zero on average, so nothing cancels."""
    size, functions = layout.functions.shape[1], layout.functions[1:]
    sums = blocks.reduce(partial(_cell_sums, size, centre), operator.add)
    weight, both = sums[0, 0], np.zeros((len(functions) + len(centre), size + len(centre)))
    both[: len(functions), :size], both[len(functions) :, size:] = functions, np.eye(len(centre))
    means, squares = both @ sums[0] / weight, both @ sums @ both.T / weight
    covariance = squares - np.outer(means, means)
    varies = covariance.diagonal() > 1e-12 * squares.diagonal()
    covariance *= np.outer(varies, varies)
    moments = Moments.zeros(1, len(functions), len(centre))
    moments.rows[0], moments.weight[0], moments.variance[0] = rows, weight, covariance.diagonal()
    moments.anchor[0] = means + np.append(np.zeros(len(functions)), centre)
    moments.covariance[0] = np.tril(covariance)[:, : len(functions)]
    return moments


def _cell_sums(size: int, centre: Floats, sample: Sample) -> Floats:
    """[N y]ᵀW[N y], with y less its `centre`."""
    assert isinstance(sample.matrix, TabledMatrix)
    cells, weights, y = sample.matrix.cells, sample.row_weights(), (sample.targets - centre).T
    cross = cells.correlate(y * weights, size)
    return np.block([[cells.gram(weights, size), cross.T], [cross, y * weights @ y.T]])


def as_score(
    fitter: ShapeFitter, shape: Shape, trained: Trained, layout: Layout, values: Floats
) -> LinearScore:
    """Each column's table is centred on its rows, and has only the knots that it needs."""
    inputs, data, outputs = fitter.inputs, fitter.data, len(values)
    numbers, intercept = len(fitter.fills), values[:, 0].copy()
    curves: list[Curve | None] = [None] * numbers
    own, gaps, gappy = [], [], np.flatnonzero(data.usable.gaps)
    for place, each in enumerate(inputs):
        used, is_number = (place,) in layout.tables, place < numbers
        table = (
            values[:, layout.tables[(place,)][1]].T
            if used
            else np.zeros((each.axis.size + is_number, outputs))
        )
        level = each.mass @ table[: each.axis.size]
        table, intercept = table - level, intercept + level
        if not is_number:
            table[-1] = 0  # A level that training never saw gets the average.
            own.append(table)
            continue
        knots, kept = np.array(each.axis.knots), _corners(np.array(each.axis.knots), table[:-1])
        basis = Knots(knots[kept].tolist())
        curves[place] = Curve(basis, len(kept))
        own.append(table[kept])
        if place in gappy:
            gaps.append(table[-1:] - basis.interpolate(fitter.fills[place, None], table[kept]))
    pairs = [
        (table, values[:, cells].T)
        for table, cells in layout.tables.values()
        if isinstance(table, Pair)
    ]
    slot_counts = np.array([each.axis.size for each in inputs[numbers:]], dtype=np.intp)
    expansion = Expansion(
        fitter.fills, curves, gappy, slot_counts, pairs=[pair for pair, _ in pairs]
    )
    coefs = np.vstack([*own[:numbers], *gaps, *own[numbers:], *(table for _, table in pairs)])
    link, most = (fitter.link, trained.ceiling) if shape.linked else (None, None)
    return LinearScore(expansion, coefs, intercept, link, least_prediction(data), most)


def _corners(knots: Floats, table: Floats) -> list[int]:
    along = ((knots[1:-1] - knots[:-2]) / (knots[2:] - knots[:-2]))[:, None]
    bends = np.abs(table[1:-1] - (1 - along) * table[:-2] - along * table[2:]).max(
        axis=1, initial=0
    )
    return [0, *(1 + np.flatnonzero(bends > _ON_THE_LINE * np.ptp(table))).tolist(), len(knots) - 1]
