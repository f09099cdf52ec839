"""The fourth stage of `fit`."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from riata.model.judge import chart_data
from riata.model.judge.classes import class_figures
from riata.model.judge.diagnosis import Diagnoser
from riata.model.judge.estimate import estimate_of
from riata.model.judge.heldout import HeldOutResults
from riata.model.judge.notes import fit_notes, tuned_degree_note, weakest_penalty_note
from riata.model.judge.rivals import RivalModel, fit_rivals
from riata.model.judge.standard_errors import standard_errors
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.formula import Formula
from riata.model.schema.record import Diagnostics, Record
from riata.model.select.learner import Candidate
from riata.model.select.linear_score import LinearScore
from riata.model.select.search import Search, is_tuned
from riata.model.select.stage import Selection


class Judged(NamedTuple):
    """`remedy` has its paths in full, whereas the record, which gets shared, only names them."""

    record: Record
    remedy: str | None


def judge(selection: Selection, options: FitOptions) -> Judged:
    """Measure the chosen model on its held-out rows, and set it against its rivals."""
    data, chosen, final = selection.data, selection.chosen, selection.final
    # A rival must win by a tenth, which a streamed table's sample shows without a further pass.
    sample = data.sampled()
    trial = selection.search if sample is data else Search(sample)
    on_sample = HeldOutResults.of(selection, sample, options)
    results = on_sample.for_all_rows(selection, options)
    target, performance, classes = data.target, results.performance(), None
    if target.classes and results.tested_rows:
        performance, classes = class_figures(results, performance, options.threshold is None)
    if performance.threshold is not None:
        target = replace(target, threshold=performance.threshold)
    rivals = fit_rivals(trial, options, selection.candidates, chosen, float(final.lams[0]))
    diagnosis, remedy = Diagnoser(results, on_sample, performance, rivals, options).diagnose()

    notes = data.notes + fit_notes(data, chosen, final, options)
    best, errors = selection.validation.final, None
    if 0 < best.lam_index == best.candidate.lam_count - 1:
        notes.append(weakest_penalty_note(data, chosen))
    if chosen.penalty == "none" and len({each.degree for each in selection.candidates}) > 1:
        notes.append(tuned_degree_note(chosen))
    elif chosen.penalty == "none":
        errors = standard_errors(data, final)
    score, residuals = LinearScore.of(final), results.residuals()
    formula = _formula(data, score)
    needed = {*formula.variables.columns, target.offset and target.offset.column}
    by_weight = residuals is not None and residuals.weight_power and data.roles.weights
    tuner = selection.search if is_tuned(options) else trial
    gridded = _with_grids(selection.candidates, rivals, options) if data.plan.tuning else []
    record = Record(
        target=target,
        diagnosis=diagnosis,
        performance=performance,
        notes=notes,
        estimate=estimate_of(selection, errors, options),
        columns=[column for column in data.table.columns if column.name in needed],
        formula=formula,
        residuals=residuals,
        weight_column=data.table.find(by_weight) if isinstance(by_weight, str) else None,
        reading=chart_data.reading(data, options),
        diagnostics=Diagnostics(
            tuning=chart_data.tuning_curves(tuner, gridded, chosen.degree),
            degree_errors=chart_data.degree_errors(selection),
            paths=chart_data.term_paths(tuner, gridded, selection),
            heldout=results.sample(),
            curve=chart_data.fitted_curve(data, final, score),
            classes=classes,
        ),
    )
    return Judged(record, remedy)


def _formula(data: PreparedData, score: LinearScore) -> Formula:
    formula = Formula.of(data.usable.variables, score.expansion, score.coefs, score.intercept)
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


def _with_grids(
    candidates: list[Candidate], rivals: list[RivalModel], options: FitOptions
) -> list[Candidate]:
    """The candidates with a grid of lams: the model's own, or else its tuned rival's."""
    if is_tuned(options):
        return candidates
    return [
        c
        for rival in rivals
        if rival.changes.get("lam", 0) is None and "degree" not in rival.changes
        for c in rival.candidates
    ]
