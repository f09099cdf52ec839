"""The bounded extracts of a fit that its report draws."""

import os
from dataclasses import replace

import numpy as np

from riata.features.expansion import Predictors
from riata.model.judge.heldout import some_rows
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.diagnostics import FittedCurve, TermPaths, TuningCurve
from riata.model.schema.record import Reading
from riata.model.select.learner import Candidate, CandidateFit
from riata.model.select.linear import LinearChoice
from riata.model.select.linear_score import LinearScore
from riata.model.select.named_terms import term_names
from riata.model.select.search import Search
from riata.support.arrays import Floats
from riata.support.terminal import printable
from riata.tables import describe

_PATHS = 12
_CURVE_ROWS, _CURVE_POINTS = 500, 200
_COLUMNS_DESCRIBED = 300


def tuning_curves(search: Search, gridded: list[Candidate], chosen: Candidate) -> list[TuningCurve]:
    """For each penalty that was tuned at the chosen degree and, if it is relaxed, γ."""
    curves, alike = [], _alike(gridded, chosen)
    for candidate in alike:
        if candidate.lams is not None and candidate.lam_count > 1:
            curve = search.board.curve(candidate, search.data.plan.tuning)
            lists = (
                candidate.lams.tolist(),
                curve.error.tolist(),
                np.nan_to_num(curve.standard_error).tolist(),
            )
            lams = lists[0][curve.index("min")], lists[0][curve.index("1se")]
            curves.append(TuningCurve(candidate.penalty, *lists, *lams))
    return curves


def _alike(candidates: list[Candidate], chosen: Candidate) -> list[Candidate]:
    return [c for c in candidates if (c.degree, c.relax) == (chosen.degree, chosen.relax)]


def degree_errors(linear: LinearChoice) -> dict[int, float]:
    """The least cross-validated error at each degree, if several were tried."""
    search, candidates = linear.search, linear.candidates
    if candidates[0].degree == candidates[-1].degree or not search.data.plan.tuning:
        return {}
    errors: dict[int, float] = {}
    for candidate in candidates:
        least = float(search.board.curve(candidate, search.data.plan.tuning).error.min())
        errors[candidate.degree] = min(least, errors.get(candidate.degree, least))
    return errors


def largest_effects(fit: CandidateFit) -> Floats:
    """(terms, lams): the standardized coefficient, of whichever class has the largest."""
    effects = fit.effects()
    return np.take_along_axis(effects, np.abs(effects).argmax(axis=2)[..., None], axis=2)[..., 0]


def term_paths(search: Search, gridded: list[Candidate], linear: LinearChoice) -> TermPaths | None:
    """The paths of the terms that are largest near the chosen lam, or else the first to enter."""
    chosen, lam = linear.chosen, linear.final.lams[0]
    alike = (c for c in _alike(gridded, chosen) if c.penalty == chosen.penalty)
    if (candidate := next(alike, None)) is None:
        return None
    fit = search.learner.fit(candidate, search.data.plan.final)
    effects, names = largest_effects(fit), term_names(search.data.usable.variables, fit.encoding)
    here = np.abs(effects[:, np.abs(fit.lams - lam).argmin()])
    leading = np.lexsort((-np.count_nonzero(effects, axis=1), -here))[:_PATHS]
    paths = {names[fit.terms[t]]: effects[t].tolist() for t in leading if effects[t].any()}
    return TermPaths(candidate.penalty, fit.lams.tolist(), paths)


def fitted_curve(data: PreparedData, score: LinearScore) -> FittedCurve | None:
    """For a single number, with the rows themselves."""
    variables = data.usable.variables
    if (
        len(variables.columns) != 1
        or not variables.numbers
        or data.target.outputs > 1
        or data.target.offset
        or data.target.follow_up
    ):
        return None
    training, number = data.training_rows(), variables.numbers[0]
    present = np.flatnonzero(~np.isnan(training.predictors.numbers[:, 0]))
    rows = training[present[some_rows(len(present), _CURVE_ROWS)]]
    x, grid = rows.predictors.numbers[:, 0], np.linspace(number.low, number.high, _CURVE_POINTS)
    # A date's month or weekday would make the line jagged, so they are given the average effect.
    unseen = np.tile(score.expansion.slot_counts - 1, (len(grid), 1))
    along = replace(rows, predictors=Predictors(grid[:, None], unseen))
    fitted = data.target.means(score.scores(along))[:, -1]
    return FittedCurve(
        number.name, True, *(np.nan_to_num(v).tolist() for v in (x, rows.y, grid, fitted))
    )


def reading(data: PreparedData, options: FitOptions) -> Reading:
    """How the first columns were read, and what became of them."""
    source, table = data.origin, data.table
    columns = table.columns[:_COLUMNS_DESCRIBED]
    dense = [column.name for column in columns if column.kind != "sparse"]
    sparse = None if table.sparse is None else table.sparse[:, : len(columns) - len(dense)]
    first = replace(table, frame=table.frame[dense], columns=columns, sparse=sparse)
    shown = {column.name for column in columns}
    roles = {
        name: f"set aside: {why}" for name, why in data.usable.set_aside.items() if name in shown
    }
    roles |= dict.fromkeys(table.ignored[:_COLUMNS_DESCRIBED], "ignored")
    roles |= data.roles.named
    name = printable(os.path.basename(source)) if isinstance(source, str | os.PathLike) else None
    described, rows = describe(first)["columns"], table.n_rows
    if data.is_streamed:
        rows, sampled = data.rows, f"in a sample of {rows:,} rows"
        for column in described:
            column["how_read"] = ", ".join(filter(None, [column["how_read"], sampled]))
    return Reading(name, rows, len(table.columns), described, roles)
