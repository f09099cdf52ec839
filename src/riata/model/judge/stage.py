"""The fourth stage of `fit`."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from riata.model.judge import chart_data
from riata.model.judge.classes import class_figures
from riata.model.judge.diagnosis import Diagnoser
from riata.model.judge.effects import leading_effects
from riata.model.judge.estimate import linear_estimate, smooth_estimate
from riata.model.judge.heldout import HeldOutResults
from riata.model.judge.lift import lift_of
from riata.model.judge.notes import linear_notes, table_notes
from riata.model.judge.rivals import TUNED_PENALTY, RivalModel, fit_rivals
from riata.model.judge.training import training_summary
from riata.model.judge.uncertainty import uncertainty_of
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.diagnostics import Diagnostics
from riata.model.schema.formula import Formula
from riata.model.schema.record import Record
from riata.model.select.linear import LinearChoice
from riata.model.select.linear_score import LARGEST, LinearScore
from riata.model.select.search import Search, is_tuned
from riata.model.select.stage import Selection
from riata.objective.losses.loss import LogLink


class Judged(NamedTuple):
    """`remedy` has its paths in full, whereas the record, which gets shared, only names them."""

    record: Record
    remedy: str | None


def judge(selection: Selection, options: FitOptions) -> Judged:
    """Measure the chosen model on its held-out rows, and set it against its rivals."""
    data, score, linear = selection.data, selection.final, selection.fit
    # A rival must win by a tenth, which a streamed table's sample shows without a further pass.
    on_sample = HeldOutResults.of(selection, data.sampled(), options)
    results = on_sample.for_all_rows(selection, options)
    target, performance, classes = data.target, results.performance(), None
    if target.classes and results.tested_rows:
        performance, classes = class_figures(results, performance, options.threshold is None)
    survival = lift = None
    if target.follow_up:
        from riata.model.judge.survival import survival_figures

        survival, concordance = survival_figures(selection)
        performance = replace(performance, concordance=concordance)
    elif isinstance(target.objective, LogLink) and results.tested_rows:
        lift = lift_of(results.tally.rows)
    if performance.threshold is not None:
        target = replace(target, threshold=performance.threshold)
    if score.link is not None:
        target = replace(target, loss=score.link.name, squared_error=True)

    curve, notes = chart_data.fitted_curve(data, score), data.notes + table_notes(data, options)
    pictures = Diagnostics(
        [], {}, None, results.sample(), curve, classes, _shape_errors(selection), lift
    )
    rivals: list[RivalModel] = []
    formula, uncertainty = _formula(data, score), None
    if isinstance(linear, LinearChoice):
        trial = linear.search if on_sample.data is data else Search(on_sample.data, options.metric)
        rivals = [] if selection.shapes else fit_rivals(trial, linear, options)
        sound = linear.chosen.penalty == "none" and not linear.tuned_degree
        errors = None
        if sound:
            from riata.model.judge.standard_errors import standard_errors

            errors = standard_errors(data, linear.final)
        estimate = linear_estimate(linear, errors, options)
        uncertainty = uncertainty_of(data, linear.final, formula, errors)
        pictures, notes = (
            _with_tuning(pictures, linear, trial, rivals, options),
            notes + linear_notes(linear),
        )
    else:
        estimate = smooth_estimate(data, score, linear)
    diagnoser = Diagnoser(results, on_sample, performance, rivals, pictures.shape_errors, options)
    diagnosis, remedy = diagnoser.diagnose()

    residuals = results.residuals(target.objective)
    needed = {*formula.variables.columns, target.offset and target.offset.column}
    by_weight = residuals is not None and residuals.weight_power and data.roles.weights
    effects, effect_count = leading_effects(data, score)
    record = Record(
        target=target,
        diagnosis=diagnosis,
        performance=performance,
        notes=notes,
        estimate=estimate,
        columns=[column for column in data.table.columns if column.name in needed],
        formula=formula,
        residuals=residuals,
        reading=chart_data.reading(data, options),
        diagnostics=pictures,
        weight_column=replace(data.table.find(by_weight), optional=True)
        if isinstance(by_weight, str)
        else None,
        effects=effects,
        effect_count=effect_count,
        training=training_summary(data, score, formula, options),
        uncertainty=uncertainty,
        survival=survival,
    )
    return Judged(record, remedy)


def _shape_errors(selection: Selection) -> dict[str, float]:
    if (shapes := selection.shapes) is None:
        return {}
    weights = selection.data.fold_weights[shapes.plan.tested]
    return {
        s.name: min(float(weights / weights.sum() @ e), LARGEST) for s, e in shapes.errors.items()
    }


def _formula(data: PreparedData, score: LinearScore) -> Formula:
    formula = Formula.of(data.usable.variables, score.expansion, score.coefs, score.intercept)
    formula = replace(formula, least=score.least, most=score.most)
    if data.roles.time is None or data.held.clusters is None:
        return formula
    # A forecast is tested as far ahead as a fold is long, and a step is 1/(times − 1) of the range.
    times = data.training_rows().clusters
    assert times is not None
    longest = max(
        len(np.unique(data.held.clusters[np.isin(data.held.folds, s.test)]))
        for s in data.plan.outer
    )
    return formula.with_horizon(
        data.roles.time, (longest + 0.5) / max(len(np.unique(times)) - 1, 1)
    )


def _with_tuning(
    pictures: Diagnostics,
    linear: LinearChoice,
    trial: Search,
    rivals: list[RivalModel],
    options: FitOptions,
) -> Diagnostics:
    """From the candidates with a grid of lams: the model's own, or else its tuned rival's."""
    if not linear.data.plan.tuning:
        return pictures
    tuner, gridded = linear.search, linear.candidates
    if not is_tuned(options):
        tuner, gridded = trial, [c for r in rivals if r.name == TUNED_PENALTY for c in r.candidates]
    return replace(
        pictures,
        tuning=chart_data.tuning_curves(tuner, gridded, linear.chosen),
        degree_errors=chart_data.degree_errors(linear),
        paths=chart_data.term_paths(tuner, gridded, linear),
    )
