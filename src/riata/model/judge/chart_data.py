"""The bounded extracts of a fit that its report draws."""

import os
from dataclasses import replace

import numpy as np

from riata.features.terms import TermKind
from riata.model.judge.heldout import some_rows
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.record import FittedCurve, Reading, TermPaths, TuningCurve
from riata.model.select.learner import Candidate, CandidateFit
from riata.model.select.linear_score import LinearScore
from riata.model.select.named_terms import term_names
from riata.model.select.search import Search
from riata.model.select.stage import Selection
from riata.support.arrays import Floats
from riata.support.terminal import printable
from riata.tables import describe

_PATHS = 12
_CURVE_ROWS, _CURVE_POINTS = 500, 200
_COLUMNS_DESCRIBED = 300


def tuning_curves(search: Search, gridded: list[Candidate], degree: int) -> list[TuningCurve]:
    """For each penalty that was tuned at this degree."""
    curves = []
    for candidate in gridded:
        if candidate.degree == degree and candidate.lams is not None and candidate.lam_count > 1:
            curve = search.board.curve(candidate, search.data.plan.tuning)
            lists = (
                candidate.lams.tolist(),
                curve.error.tolist(),
                np.nan_to_num(curve.standard_error).tolist(),
            )
            lams = lists[0][curve.index("min")], lists[0][curve.index("1se")]
            curves.append(TuningCurve(candidate.penalty, *lists, *lams))
    return curves


def degree_errors(selection: Selection) -> dict[int, float]:
    """The least cross-validated error at each degree, if several were tried."""
    search, candidates = selection.search, selection.candidates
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


def term_paths(search: Search, gridded: list[Candidate], selection: Selection) -> TermPaths | None:
    """The paths of the terms that are largest near the chosen lam, or else the first to enter."""
    chosen, lam = selection.chosen, selection.final.lams[0]
    alike = (c for c in gridded if (c.penalty, c.degree) == (chosen.penalty, chosen.degree))
    if (candidate := next(alike, None)) is None:
        return None
    fit = search.learner.fit(candidate, search.data.plan.final)
    effects, names = largest_effects(fit), term_names(search.data.usable.variables, fit.encoding)
    here = np.abs(effects[:, np.abs(fit.lams - lam).argmin()])
    leading = np.lexsort((-np.count_nonzero(effects, axis=1), -here))[:_PATHS]
    paths = {names[fit.terms[t]]: effects[t].tolist() for t in leading if effects[t].any()}
    return TermPaths(candidate.penalty, fit.lams.tolist(), paths)


def fitted_curve(
    data: PreparedData, fit: CandidateFit, predictor: LinearScore
) -> FittedCurve | None:
    """Along the number whose terms move the predictions most."""
    variables, expansion = data.usable.variables, predictor.expansion
    if not variables.numbers or data.target.outputs > 1:
        return None
    sources = fit.encoding.sources[fit.terms]
    numeric = expansion.terms.are(TermKind.VALUE)[sources]
    sizes = np.abs(largest_effects(fit)[numeric, 0])
    strength = np.bincount(expansion.terms.groups[sources[numeric]], sizes, len(variables.numbers))
    place = int((strength * np.where(data.usable.distinct > 2, 1, 1e-9)).argmax())
    number, curve = variables.numbers[place], expansion.curves[place]
    coefs = predictor.coefs[expansion.number_starts[place] : expansion.number_starts[place + 1], 0]

    def own(x: Floats) -> Floats:
        return (x[:, None] if curve is None else curve.expand(x)) @ coefs

    training = data.training_rows()
    present = np.flatnonzero(~np.isnan(training.predictors.numbers[:, place]))
    rows = training[present[some_rows(len(present), _CURVE_ROWS)]]
    x = rows.predictors.numbers[:, place]
    others = predictor.scores(rows)[:, 0] - own(x)
    y = rows.y - (others - others.mean()) if data.target.objective.quadratic else rows.y
    grid = np.linspace(number.low, number.high, _CURVE_POINTS)
    fitted = data.target.means((own(grid) + others.mean())[:, None])[:, -1]
    lists = (np.nan_to_num(values).tolist() for values in (x, y, grid, fitted))
    return FittedCurve(number.name, len(variables.columns) == 1, *lists)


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
