"""`fit`: from a table to a model, with its held-out error and verdict."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from riata.generalization.folds.plans import FoldSet, FoldSplit, each_in_turn
from riata.generalization.tuning.stability import selection_frequency
from riata.model.judge import chart_data
from riata.model.judge.heldout import HeldOutResults, LinearScore
from riata.model.judge.notes import fit_notes, standard_error_notes, weakest_penalty_note
from riata.model.judge.rivals import RivalModel, diagnose, fit_rivals
from riata.model.model import Model
from riata.model.options import FitOptions
from riata.model.prepare.constraints import Constraints
from riata.model.prepare.data import PreparedData
from riata.model.prepare.stage import prepare
from riata.model.read.source import on_scheduler, open_source
from riata.model.schema.formula import Formula
from riata.model.schema.record import Coefficient, Diagnostics, Estimate, Record
from riata.model.select.learner import Candidate, CandidateFit
from riata.model.select.named_terms import Shown, term_names
from riata.model.select.search import Search, is_tuned
from riata.support.arrays import Mask
from riata.support.errors import ConvergenceWarning, InputError
from riata.support.files import check_output
from riata.support.threads import parallel_map, serial_blas
from riata.tables import Table

# Each half of the rows is tuned on at most this many splits.
_STABILITY_SPLITS = 5


def fit(
    data: object, target: str, penalty: str = "auto", lam: float | None = None, **options: Any
) -> Model:
    """Fit a model to a table, measure its error on rows that it never saw, and judge it.

    Args:
        data: A file, folder or glob, or a pandas, Polars, Arrow or Dask frame. Files too
            large to hold are streamed.
        target: The name of the column to predict.
        penalty: "lasso", "ridge", "elastic-net", "none", or "auto" for the better of the first two.
        lam: The penalty's strength. By default cross-validation chooses it.

    Keyword Args:
        l1_ratio: The elastic net's share of L1 penalty.
        radius: A bound on the norm of the standardized coefficients, in place of `lam`.
        rule: "min" for the lam of least error, "1se" for the largest that is about as good.
        degree: Of each number's polynomial, or "auto", the default for a single predictor.
        basis: "polynomial"; "gaussian" or "spline", with `degree` functions of each number; or a
            function from an array of one number's values to a (rows, terms) array.
        loss: "squared", "logistic", "multinomial", "poisson", or "auto" to go by the target.
        log_target: Model the target's logarithm.
        ignore, categorical, unpenalized: Columns to leave out, to treat as categories, and never
            to shrink.
        positive: Columns whose coefficients may not be negative, or True for every number.
        weights, groups, time: The column of row weights; of groups that a fold must keep whole; of
            times, so that only earlier rows predict later ones.
        holdout: A share of the rows, or a second table, to test on in place of the folds.
        folds, seed: How many folds there are, and how they are shuffled.
        tolerance: Report the share of held-out predictions that are this close.
        stability: Report how often the lasso selects each term, over this many subsamples.
        scheduler: The address of a Dask cluster, whose workers then read the files.
        save, report: Where to write the model and its HTML report.
        separator, decimal, encoding, header_row, sheet, date_order, missing: How to read a file,
            where that cannot be worked out.

    Raises:
        InputError: With the place and the remedy, for a table or an option that cannot be used.
    """
    chosen = FitOptions(penalty=penalty, lam=lam, **options)
    inputs = [data, chosen.holdout_table]
    outputs = [path for path in (chosen.save, chosen.report) if path is not None]
    for path in outputs:
        check_output(path, inputs)
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise InputError("--save and --report name the same file. Give each its own.")

    with on_scheduler(chosen.scheduler):
        source = open_source(data, str(target), chosen)
        with serial_blas():
            prepared, table = prepare(source, str(target), chosen)
            record, remedy = _record(data, table, prepared, chosen)
    model = Model(record, chosen.basis if callable(chosen.basis) else None, inputs, remedy)
    if not record.estimate.converged:
        message = (
            f"The fit did not converge: its violation is {model.violation:.2g}. The terms are too "
            "nearly dependent at this penalty; use a larger one, or a lower degree."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if chosen.save is not None:
        model.save(chosen.save)
    if chosen.report is not None:
        model.report(chosen.report)
    return model


def _record(
    source: object, table: Table, data: PreparedData, options: FitOptions
) -> tuple[Record, str | None]:
    """The model, and any remedy as it is to be pasted."""
    variables, plan = data.usable.variables, data.plan
    constraints = Constraints.of(table, variables, data.target.name, options)
    search = Search(data, constraints)
    learner = search.learner
    if not is_tuned(options):  # If there is no such fit, say so before any other work.
        learner.fit(search.candidates(options)[0], plan.final)
    candidates, validation = search.validate(options, plan, "Cross-validating")

    chosen = search.trimmed(validation.final.candidate.at(validation.final.lam_index), options)
    final = learner.fit(chosen, plan.final)
    predictor, lam = LinearScore.of(final), float(final.lams[0])
    outer = parallel_map(
        lambda pair: learner.fit(pair[0].candidate.at(pair[0].lam_index), pair[1].train),
        zip(validation.choices, plan.outer, strict=True),
        learner.work(chosen) * len(plan.outer),
    )
    # A rival must win by a tenth, which a streamed table's sample shows without a further pass.
    sample, tested = data.sampled(), list(map(LinearScore.of, outer))
    trial = search if sample is data else Search(sample, constraints)
    results = judged = HeldOutResults.of(sample, predictor, tested, options.tolerance)
    if sample is not data:
        plain = data.target.loss == "squared" and not data.target.log and options.tolerance is None
        if plain and all(fit.encoding.expansion is chosen.expansion for fit in outer):
            results = judged.extended(data, learner, chosen, [final, *outer])
        else:
            results = HeldOutResults.of(data, predictor, tested, options.tolerance)
    rivals = fit_rivals(trial, options, candidates, chosen, lam)
    tuner = search if is_tuned(options) else trial

    estimate = _estimate(data, chosen, final, options)
    if options.stability is not None:
        shares = _stability(search, candidates, chosen, options)
        shares = {name: share for name, share in shares.items() if name in estimate.coefficients}
        estimate = msgspec.structs.replace(estimate, stability=shares)
    formula = Formula.of(variables, chosen.expansion, predictor.coefs, predictor.intercept)
    needed, classes = set(formula.variables.columns), results.class_results()
    gridded = _with_grids(candidates, rivals, options) if plan.tuning else []
    alike = [c for c in gridded if (c.penalty, c.degree) == (chosen.penalty, chosen.degree)]
    notes = data.notes + fit_notes(data, chosen, final, options)
    if 0 < validation.final.lam_index == validation.final.candidate.lam_count - 1:
        notes.append(weakest_penalty_note(data, chosen))
    if estimate.standard_errors:
        notes += standard_error_notes(data, final, options)
    diagnosis, remedy = diagnose(judged, rivals, source, options)
    record = Record(
        target=data.target,
        diagnosis=diagnosis,
        performance=results.performance(classes),
        notes=notes,
        estimate=estimate,
        columns=[column for column in data.columns if column.name in needed],
        formula=formula,
        residuals=results.residuals(),
        reading=chart_data.reading(source, table, data, options),
        diagnostics=Diagnostics(
            tuning=chart_data.tuning_curves(tuner, gridded, chosen.degree),
            degree_errors=chart_data.degree_errors(search, candidates) if plan.tuning else {},
            paths=chart_data.term_paths(tuner, alike[0], lam) if alike else None,
            heldout=results.sample(),
            curve=chart_data.fitted_curve(data, final, predictor),
            classes=classes,
        ),
    )
    return record, remedy


def _with_grids(
    candidates: list[Candidate], rivals: list[RivalModel], options: FitOptions
) -> list[Candidate]:
    """The candidates with a grid of lams: the model's own, or else its tuned rival's."""
    if is_tuned(options):
        return candidates
    return [c for rival in rivals if "degree" not in rival.changes for c in rival.candidates]


def _estimate(
    data: PreparedData, chosen: Candidate, final: CandidateFit, options: FitOptions
) -> Estimate:
    target, names = data.target, term_names(data.usable.variables, final.encoding)
    fitted = np.zeros((len(names) + 1, target.outputs))
    fitted[final.terms], fitted[-1] = final.coefs[:, 0], final.intercepts[0]
    shown = Shown.of(final.encoding)

    def coefficient(row: list[float]) -> Coefficient:
        return row[0] if len(row) == 1 else dict(zip(target.labels, row, strict=True))

    values = list(map(coefficient, (shown.apply(fitted) + 0.0).tolist()))
    effects = chart_data.largest_effects(final)[:, 0]
    order = np.argsort(-np.abs(effects), kind="stable")[: np.count_nonzero(effects)]
    errors = shown.standard_errors(final, target.objective) if chosen.penalty == "none" else None
    known = {} if errors is None else dict(zip([*names, None], errors.tolist(), strict=True))
    known = {name: error for name, error in known.items() if np.isfinite(error)}
    intercept_error = known.pop(None, None)
    function = options.basis if callable(options.basis) else None
    sizes = (curve.size for curve in chosen.expansion.curves if curve is not None)
    return msgspec.convert(
        {
            "penalty": chosen.penalty,
            "lam": min(float(final.lams[0]), 1e300),
            "l1_ratio": chosen.l1_ratio,
            "radius": chosen.radius,
            "tuned": is_tuned(options),
            "basis": "function" if function else options.basis,
            "degree": max(sizes, default=1) if function else chosen.degree,
            "violation": 0.0 if final.solution is None else min(final.solution.violation, 1e300),
            "converged": final.solution is None or bool(final.solution.converged),
            "intercept": values[-1],
            "coefficients": dict(zip(names, values, strict=False)),
            "effects": {names[final.terms[t]]: float(effects[t]) for t in order.tolist()},
            "intercept_standard_error": intercept_error,
            "standard_errors": known or None,
        },
        Estimate,
    )


def _stability(
    search: Search, candidates: list[Candidate], chosen: Candidate, options: FitOptions
) -> dict[str, float]:
    """How often the lasso keeps each term when it is tuned and fitted again on half the rows.

    The lam of least error lets in most terms that are only noise, so this takes the 1se rule's.
    """
    data, board = search.data, search.board
    lassos = [c for c in candidates if c.l1_ratio and c.degree == chosen.degree] or [chosen]

    def tuned(splits: Sequence[FoldSplit]) -> Candidate:
        if is_tuned(options):
            board.score(lassos, splits, "")
        choice = board.choose(lassos, splits if is_tuned(options) else (), "1se")
        return search.trimmed(choice.candidate.at(choice.lam_index), options)

    chosen = tuned(data.plan.tuning)

    def selected(folds: FoldSet) -> Mask:
        splits = each_in_turn(folds, -(-len(folds) // _STABILITY_SPLITS))
        half = search.learner.fit(tuned(splits) if splits else chosen, folds)
        mask = np.zeros(chosen.expansion.width, dtype=bool)
        mask[half.encoding.sources[half.terms[half.coefs.any(axis=(1, 2))]]] = True
        return mask

    shares = selection_frequency(selected, data.plan.final, options.stability or 0, options.seed)
    encoding = search.learner.fit(chosen, data.plan.final).encoding
    names = term_names(data.usable.variables, encoding)
    pairs = zip(names, shares[encoding.sources].tolist(), strict=True)
    return {name: share for name, share in pairs if share > 0}
