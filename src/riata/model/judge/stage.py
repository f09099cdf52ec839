"""The fourth stage of `fit`."""

from typing import NamedTuple

from riata.model.judge import chart_data
from riata.model.judge.estimate import estimate_of
from riata.model.judge.heldout import HeldOutResults, LinearScore
from riata.model.judge.notes import fit_notes, standard_error_notes, weakest_penalty_note
from riata.model.judge.rivals import RivalModel, diagnose, fit_rivals
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.formula import Formula
from riata.model.schema.record import Diagnostics, Record
from riata.model.select.learner import Candidate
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
    on_sample, results = _heldout_results(selection, sample, options)
    rivals = fit_rivals(trial, options, selection.candidates, chosen, float(final.lams[0]))
    diagnosis, remedy = diagnose(on_sample, rivals, options)

    estimate, score = estimate_of(selection, options), LinearScore.of(final)
    formula = Formula.of(data.usable.variables, chosen.expansion, score.coefs, score.intercept)
    needed, classes = set(formula.variables.columns), results.class_results()
    notes = data.notes + fit_notes(data, chosen, final, options)
    best = selection.validation.final
    if 0 < best.lam_index == best.candidate.lam_count - 1:
        notes.append(weakest_penalty_note(data, chosen))
    if estimate.standard_errors:
        notes += standard_error_notes(data, final, options)
    tuner = selection.search if is_tuned(options) else trial
    gridded = _with_grids(selection.candidates, rivals, options) if data.plan.tuning else []
    record = Record(
        target=data.target,
        diagnosis=diagnosis,
        performance=results.performance(classes),
        notes=notes,
        estimate=estimate,
        columns=[column for column in data.table.columns if column.name in needed],
        formula=formula,
        residuals=results.residuals(),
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


def _heldout_results(
    selection: Selection, sample: PreparedData, options: FitOptions
) -> tuple[HeldOutResults, HeldOutResults]:
    """On the sample, and on all rows."""
    data, chosen, outer = selection.data, selection.chosen, selection.outer
    final, tested = LinearScore.of(selection.final), list(map(LinearScore.of, outer))
    on_sample = HeldOutResults.of(sample, final, tested, options.tolerance)
    if sample is data:
        return on_sample, on_sample
    plain = data.target.objective.quadratic and not data.target.log and options.tolerance is None
    if plain and all(fit.encoding.expansion is chosen.expansion for fit in outer):
        learner, fits = selection.search.learner, [selection.final, *outer]
        return on_sample, on_sample.extended(data, learner, chosen, fits)
    return on_sample, HeldOutResults.of(data, final, tested, options.tolerance)


def _with_grids(
    candidates: list[Candidate], rivals: list[RivalModel], options: FitOptions
) -> list[Candidate]:
    """The candidates with a grid of lams: the model's own, or else its tuned rival's."""
    if is_tuned(options):
        return candidates
    return [c for rival in rivals if "degree" not in rival.changes for c in rival.candidates]
