"""`cross_validate`: the path's error on rows that it was not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.design import Dataset
from riata.design.blocks.dask import is_dask
from riata.design.row_labels import check_row_order
from riata.engine.datasets import as_dataset
from riata.engine.fits import PathArrays
from riata.engine.fitters.choice import Fitter
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitting import as_path, fit_in_order, own_threads, warn_unless_converged
from riata.engine.grid import GRID_SIZE
from riata.engine.inputs import check_column_order
from riata.engine.options import Bounds, SolveOptions, as_lams, as_max_terms, loss_named
from riata.engine.path_source import PathSource
from riata.engine.relaxed import blended, refitted
from riata.engine.results import Path, Solution
from riata.engine.settling import settled
from riata.engine.stages import staged_fitter
from riata.generalization.folds.assignment import FoldedData, as_folds
from riata.generalization.folds.dask import partitioned_folds
from riata.generalization.scores.criteria import checked_metric
from riata.generalization.tuning.error_curve import GROWTH, ErrorCurve, further_lams
from riata.generalization.tuning.fold_fits import FoldErrors
from riata.generalization.tuning.judged_folds import JudgedFolds
from riata.generalization.tuning.leave_one_out import leave_one_out
from riata.objective.losses import Loss
from riata.support.arrays import Floats

# The values of γ that `relax=True` tries.
RELAX_GRID = np.array([0.0, 0.25, 0.5, 0.75, 1.0])


@dataclass(eq=False, repr=False)
class CrossValidation:
    """Held-out error at each lam, and the path fitted to all rows."""

    error: Floats  # pooled mean squared error, mean deviance, or the metric as an error
    standard_error: Floats
    path: Path
    predictions: Floats | None  # (rows, lams[, outputs]), each from a fit that left the row out
    fold_errors: Floats | None  # (folds, lams); None for the closed form of leave-one-out
    fold_weights: Floats | None  # summing to 1
    metric: str = "loss"
    relax: float | None = None  # γ, as given or as chosen
    by_relax: "dict[float, CrossValidation] | None" = None  # with relax=True, for each γ tried

    @property
    def lams(self) -> Floats:
        return self.path.lams

    @property
    def index_min(self) -> int:
        """The largest lam of least error."""
        return ErrorCurve(self.error, self.standard_error).index("min", self.lams)

    @property
    def index_1se(self) -> int:
        """The largest lam whose error is within one standard error of the least."""
        return ErrorCurve(self.error, self.standard_error).index("1se", self.lams)

    @property
    def lam_min(self) -> float:
        return float(self.lams[self.index_min])

    @property
    def lam_1se(self) -> float:
        return float(self.lams[self.index_1se])

    @property
    def best(self) -> Solution:
        """The fit to all rows at `lam_min`."""
        return self.path[self.index_min]

    def __repr__(self) -> str:
        best = self.index_min
        name = {"loss": "error", "auc": "1 − auc", "concordance": "1 − concordance"}
        relax = "" if self.relax is None else f"; relax={self.relax:g}"
        return (
            f"<CrossValidation: {name.get(self.metric, self.metric)} "
            f"{self.error[best]:.6g} ± {self.standard_error[best]:.2g} at "
            f"lam_min={self.lam_min:.4g}; lam_1se={self.lam_1se:.4g}; {len(self.lams)} lams{relax}>"
        )


def cross_validate(
    X: Any,
    y: ArrayLike | None = None,
    folds: Any = 10,
    lams: ArrayLike | None = None,
    seed: int = 0,
    keep_predictions: bool = False,
    *,
    l1_ratio: float = 1.0,
    loss: str | Loss = "squared",
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    bounds: Bounds | None = None,
    column_groups: ArrayLike | None = None,
    joint: bool = False,
    relax: float | None = None,
    adaptive: float = False,
    intercept: bool = True,
    standardize: bool = True,
    tol: float = 1e-6,
    solver: str = "auto",
    metric: str | None = None,
    max_terms: int | None = None,
) -> CrossValidation:
    """Fit the path without each fold in turn, standardizing anew, and score it on that fold.

    Args:
        folds: A count (shuffled by `seed`, and stratified for classes), an id for each row,
            a scikit-learn splitter or its splits, or "loo" to leave out one row at a time.
        lams: By default the grid of `path`, extended while the error is still falling at its end.
        keep_predictions: Whether to keep each row's held-out prediction at each lam.
        relax: γ, or True to choose it too, among 0, ¼, ½, ¾ and 1.
        metric: What to judge by: the loss, "mae", "error_rate", "auc" or "concordance". For the
            last two, `error` is 1 less the measure, so that lower is always better.

    The other arguments are those of `path`. Adaptive weights are learnt anew in each fold.
    """
    tuning = Tuning(checked_metric(metric, loss_named(loss)), as_max_terms(max_terms))
    check_row_order(X=X, y=y, folds=folds)
    check_column_order(X, penalty_weights, bounds, column_groups)
    if is_dask(X) and not isinstance(folds, str):
        X, folds = partitioned_folds(X, y, loss_named(loss), weights, offset, folds, seed)
    data = as_dataset(X, y, loss_named(loss), weights, offset)
    options = SolveOptions.checked(
        data.columns, loss, l1_ratio, penalty_weights, bounds, intercept, standardize, tol, solver
    )
    choose_relax = isinstance(relax, (bool, np.bool_)) and bool(relax)
    options = options.with_groups(column_groups, joint, data.outputs)
    options = options.with_stages(0.0 if choose_relax else relax, adaptive)
    grid = None if lams is None else as_lams(lams)
    options = settled(data, options, grid)
    tuning = replace(tuning, choose_relax=choose_relax, keep_predictions=keep_predictions)
    with own_threads(data, not options.loss.quadratic):
        closed = None
        if isinstance(folds, str) and folds == "loo" and tuning.is_plain and not options.is_staged:
            closed = ClosedForm.if_possible(data, options, grid, keep_predictions)
        if closed:
            result, violations = _validate(closed, lambda: closed.fitter, options, grid, tuning)
        else:
            result, violations = tune(as_folds(folds, data, seed, X, y), options, grid, tuning)
    for each in [result, *(result.by_relax or {}).values()]:
        if each.predictions is not None and offset is not None and options.loss.quadratic:
            shifts = np.reshape(np.asarray(offset), (len(each.predictions), 1, -1))
            each.predictions = each.predictions + shifts
        if each.predictions is not None and data.single_output:
            each.predictions = each.predictions[..., 0]
    warn_unless_converged(result.lams, violations, options)
    return result


@dataclass(frozen=True)
class Tuning:
    """What to choose, and by what."""

    metric: str = "loss"
    max_terms: int | None = None
    choose_relax: bool = False
    keep_predictions: bool = False

    @property
    def is_plain(self) -> bool:
        return self.metric == "loss" and self.max_terms is None


def tune(
    folds: FoldedData, options: SolveOptions, lams: Floats | None, tuning: Tuning
) -> tuple[CrossValidation, Floats]:
    """The result, and the worst violation at each lam over all the fits behind it."""
    options = replace(options, relax=None) if tuning.choose_relax else options
    scorer = JudgedFolds(folds, options, lams, tuning.keep_predictions, tuning.metric)
    new_fitter: Callable[[], Fitter] = scorer.new_fitter
    if options.is_staged or tuning.max_terms is not None:
        new_fitter = partial(staged_fitter, scorer.data, options, lams, tuning.max_terms)
    plain = _validate(scorer, new_fitter, options, lams, tuning)
    if not tuning.choose_relax:
        return plain
    # Past the lam whose columns separate the rows, only γ = 1 has a fit.
    fits = plain[0].path.fits
    order = np.argsort(-fits.lams, kind="stable")
    refits = refitted(scorer.data, options, fits.take(order))
    order = order[: len(refits.lams)]
    fits, refits = fits.take(np.sort(order)), refits.take(np.argsort(order))
    tried = {1.0: (replace(plain[0], relax=1.0), plain[1])}
    scored = scorer.score_relaxed(fits.lams, RELAX_GRID[-2::-1]) if len(order) else []
    for relax, scores in zip(RELAX_GRID[-2::-1].tolist(), scored, strict=False):
        own = replace(options, relax=relax)
        tried[relax] = _result(scorer.data, own, blended(fits, refits, relax), scores, tuning)
    best, violations = min(tried.values(), key=lambda pair: pair[0].error.min())
    return replace(best, by_relax={relax: tried[relax][0] for relax in sorted(tried)}), violations


@dataclass
class ClosedForm:
    """Leave-one-out without refitting."""

    data: Dataset
    fitter: SquaredFitter
    keep_predictions: bool

    @classmethod
    def if_possible(
        cls, data: Dataset, options: SolveOptions, lams: Floats | None, keep_predictions: bool
    ) -> "ClosedForm | None":
        smooth = options.l1_ratio == 0 or (lams is not None and not lams.any())
        if not smooth or options.bounded or not options.loss.quadratic or data.blocks is None:
            return None
        fitter = SquaredFitter.of(data, replace(options, l1_ratio=0.0), 100)
        return cls(data, fitter, keep_predictions) if fitter.ridge_at_any_price() else None

    def score(self, lams: Floats) -> FoldErrors:
        ridge = self.fitter.ridge_at_any_price()
        assert ridge is not None
        spectrum = ridge.spectrum(lams.min())
        error, spread, predictions = leave_one_out(
            self.fitter, spectrum, lams, self.keep_predictions
        )
        return FoldErrors(error, spread, np.zeros(len(lams)), predictions, None, None)


def _validate(
    scorer: ClosedForm | JudgedFolds,
    new_fitter: Callable[[], Fitter],
    options: SolveOptions,
    lams: Floats | None,
    tuning: Tuning,
) -> tuple[CrossValidation, Floats]:
    fits = fit_in_order(new_fitter(), lams)
    if isinstance(scorer, JudgedFolds):
        scorer.guide = fits
    scores, grid = scorer.score(fits.lams), fits.lams
    # A default path that came back short has saturated or is capped: there is nothing beyond it.
    for share in GROWTH if lams is None and len(grid) == GRID_SIZE else ():
        curve = ErrorCurve(scores.error, scores.standard_error)
        if not curve.is_still_falling(grid, options.loss.classifies):
            break
        further = further_lams(grid, share * GRID_SIZE)
        scores, grid = scores.extended(scorer.score(further)), np.append(grid, further)
    if len(grid) > len(fits.lams):
        fits = new_fitter().fit(grid)
        scores = scores.first(len(fits.lams))
    return _result(scorer.data, options, fits, scores, tuning)


def _result(
    data: Dataset, options: SolveOptions, fits: PathArrays, scores: FoldErrors, tuning: Tuning
) -> tuple[CrossValidation, Floats]:
    result = CrossValidation(
        scores.error,
        scores.standard_error,
        replace(as_path(fits, data, options), source=PathSource(data, options)),
        scores.predictions,
        scores.by_fold,
        scores.weights,
        tuning.metric,
        options.relax,
    )
    return result, np.maximum(scores.violations, fits.violations)
