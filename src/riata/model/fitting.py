"""`fit`: from a table to a model, with its held-out error and verdict."""

import os
import warnings
from dataclasses import replace
from typing import Any

from riata.model.judge.stage import judge
from riata.model.model import Model
from riata.model.options import FitOptions, as_names
from riata.model.prepare.stage import prepare
from riata.model.read.first_pass import TableScan
from riata.model.read.source import on_scheduler
from riata.model.read.stage import read
from riata.model.schema.file import read_record
from riata.model.select.stage import select
from riata.model.use.batches import as_csv, as_frame
from riata.support.errors import ConvergenceWarning, InputError
from riata.support.files import PathName, atomic_write, check_output
from riata.support.forks import check_polars_runs
from riata.support.threads import serial_blas, thread_limit
from riata.tables.table import MissingColumnError


def fit(
    data: object,
    target: str | None = None,
    penalty: str | None = None,
    lam: float | None = None,
    *,
    like: Model | PathName | None = None,
    **options: Any,
) -> Model:
    """Fit a model to a table, measure its error on rows that it never saw, and judge it.

    By default the model is a line, or smooth curves and a few pairs of columns where those are
    clearly better. Naming a penalty, lam, radius, degree or basis gives that model instead.

    Args:
        data: A file, folder or glob, or a pandas, Polars, Arrow or Dask frame. Files too
            large to hold are streamed.
        target: The name of the column to predict.
        penalty: "lasso", "ridge", "elastic-net", "none", or by default "auto", for the better of
            the first two. Also "group-lasso", "relaxed" and "adaptive".
        lam: The penalty's strength. By default cross-validation chooses it.

    Keyword Args:
        like: A model or its file, whose target and options serve where none are given here.
        l1_ratio: The elastic net's share of L1 penalty.
        radius: A bound on the norm of the standardized coefficients, in place of `lam`.
        rule: "min" for the lam of least error, "1se" for the largest that is about as good.
        metric: What lam is tuned by: "loss", "mae", "error_rate", "auc" or "concordance".
        degree: Of each number's polynomial, or "auto", the default for a single predictor.
        basis: "polynomial"; "gaussian" or "spline", with `degree` functions of each number; or a
            function from an array of one number's values to a (rows, terms) array.
        interactions: "auto", "none", or pairs of columns such as ["a:b", "c:d"].
        loss: "auto" to go by the target, or a name such as "logistic" or "quantile:0.9", or an
            object of `riata.losses`.
        log_target: Model the target's logarithm.
        ignore, categorical, unpenalized: Columns to leave out, to treat as categories, and never
            to shrink.
        positive: Columns whose coefficients may not be negative, or True for every number.
        positive_class, threshold: Of two classes, the one to model, and the probability above
            which it is predicted.
        weights, counts: The column of row weights; of how many identical rows each stands for.
        offset, exposure: The column of a known part of the score; of what counts are rates of.
        groups, time: The column of groups that a fold must keep whole; of times, so that only
            earlier rows predict later ones. Subjects and series are found unless these are "none".
        event, start, strata: If the target is a time to an event, the columns that say whether it
            happened, when each row came to be at risk, and which rows share a baseline hazard.
        holdout: A share of the rows, or a second table, to test on in place of the folds.
        folds, seed: How many folds there are, and how they are shuffled.
        tolerance: Report the share of held-out predictions that are this close.
        stability: Report how often the lasso selects each term, over this many subsamples.
        selection_intervals: Give intervals for a lasso's terms, which allow for their selection.
        out_of_fold: True, or a CSV file, for each row's prediction by a model that never saw it.
        scheduler: The address of a Dask cluster, whose workers then read the files.
        threads: The most cores to compute on.
        save, report: Where to write the model and its HTML report.
        separator, decimal, encoding, header_row, sheet, date_order, missing: How to read a file,
            where that cannot be worked out.

    Raises:
        InputError: With the place and the remedy, for a table or an option that cannot be used.
    """
    check_polars_runs()
    given = {k: v for k, v in (("penalty", penalty), ("lam", lam)) if v is not None} | options
    earlier = (
        like.record if isinstance(like, Model) else None if like is None else read_record(like)
    )
    if earlier is not None:
        from riata.model.use.refit import options_like

        given = options_like(earlier, given)
        target = earlier.target.name if target is None else target
    if target is None:
        raise InputError("Give --target, the column to predict, or --like and a saved model.")
    chosen = FitOptions.from_keywords(given, ["like"])
    inputs = [data, chosen.holdout_table, like]
    paths = chosen.save, chosen.report, chosen.out_of_fold
    outputs = [path for path in paths if path is not None and not isinstance(path, bool)]
    for path in outputs:
        check_output(path, inputs)
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise InputError("Two of the outputs name the same file. Give each its own.")

    with on_scheduler(chosen.scheduler), thread_limit(chosen.threads), serial_blas():
        scan, chosen = _read(data, str(target), chosen, options)
        prepared = prepare(scan, chosen)
        selection = select(prepared, chosen)
        record, remedy = judge(selection, chosen)
    model = Model(record, chosen.basis if callable(chosen.basis) else None, inputs, remedy)
    model.changes = []
    if earlier is not None:
        from riata.model.use.refit import changes

        model.changes = changes(earlier, record)
    if not record.estimate.converged:
        message = (
            f"The fit did not converge: its violation is {model.violation:.2g}. The terms are too "
            "nearly dependent at this penalty; use a larger one, or a lower degree."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    if chosen.out_of_fold:
        from riata.model.judge.out_of_fold import out_of_fold

        model.out_of_fold = as_frame([held_out := out_of_fold(selection)], data)
        if not isinstance(chosen.out_of_fold, bool):
            with atomic_write(chosen.out_of_fold) as file:
                file.writelines(as_csv([held_out]))
    if chosen.save is not None:
        model.save(chosen.save)
    if chosen.report is not None:
        model.report(chosen.report)
    return model


def _read(
    data: object, target: str, options: FitOptions, given: dict[str, Any]
) -> tuple[TableScan, FitOptions]:
    """A new table may lack a column that a saved model ignored, but not one that was `given`."""
    may_lack = {*as_names(options.ignore)} - {*as_names(given.get("ignore"))}
    is_piped = isinstance(data, str) and data == "-"  # and so cannot be read again
    while True:
        try:
            return read(data, target, options), options
        except MissingColumnError as error:
            ignored = as_names(options.ignore)
            if is_piped or error.column not in may_lack.intersection(ignored):
                raise
            options = replace(options, ignore=[name for name in ignored if name != error.column])
