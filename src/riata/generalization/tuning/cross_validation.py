"""`cross_validate`: the path's error on rows that it was not fitted to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.design import Dataset
from riata.design.blocks.dask import is_dask
from riata.design.row_labels import check_row_order
from riata.engine.datasets import as_dataset
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitting import as_path, fit_in_order, own_threads, warn_unless_converged
from riata.engine.grid import GRID_SIZE
from riata.engine.inputs import check_column_order
from riata.engine.options import Bounds, SolveOptions, as_lams, loss_named
from riata.engine.results import Path, Solution
from riata.engine.settling import settled
from riata.generalization.folds.assignment import as_folds
from riata.generalization.folds.dask import partitioned_folds
from riata.generalization.tuning.error_curve import GROWTH, ErrorCurve, further_lams
from riata.generalization.tuning.fold_fits import FoldErrors, FoldFitter
from riata.generalization.tuning.leave_one_out import leave_one_out
from riata.objective.losses import Loss
from riata.support.arrays import Floats


@dataclass(eq=False, repr=False)
class CrossValidation:
    """Held-out error at each lam, and the path fitted to all rows."""

    error: Floats  # pooled mean squared error, or mean deviance
    standard_error: Floats
    path: Path
    predictions: Floats | None  # (rows, lams[, outputs]), each from a fit that left the row out
    fold_errors: Floats | None  # (folds, lams); None for the closed form of leave-one-out
    fold_weights: Floats | None  # summing to 1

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
        return (
            f"<CrossValidation: error {self.error[best]:.6g} ± {self.standard_error[best]:.2g} at "
            f"lam_min={self.lam_min:.4g}; lam_1se={self.lam_1se:.4g}; {len(self.lams)} lams>"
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
    intercept: bool = True,
    standardize: bool = True,
    tol: float = 1e-6,
    solver: str = "auto",
) -> CrossValidation:
    """Fit the path without each fold in turn, standardizing anew, and score it on that fold.

    Args:
        folds: A count (shuffled by `seed`, and stratified for classes), an id for each row,
            a scikit-learn splitter or its splits, or "loo" to leave out one row at a time.
        lams: By default the grid of `path`, extended while the error is still falling at its end.
        keep_predictions: Whether to keep each row's held-out prediction at each lam.

    The other arguments are those of `solve`.
    """
    check_row_order(X=X, y=y, folds=folds)
    check_column_order(X, penalty_weights, bounds)
    if is_dask(X) and not isinstance(folds, str):
        X, folds = partitioned_folds(X, y, loss_named(loss), weights, offset, folds, seed)
    data = as_dataset(X, y, loss_named(loss), weights, offset)
    options = SolveOptions.checked(
        data.columns, loss, l1_ratio, penalty_weights, bounds, intercept, standardize, tol, solver
    )
    grid = None if lams is None else as_lams(lams)
    options = settled(data, options, grid)
    with own_threads(data):
        scorer: ClosedForm | FoldFitter | None = None
        if isinstance(folds, str) and folds == "loo":
            scorer = ClosedForm.if_possible(data, options, grid, keep_predictions)
        scorer = scorer or FoldFitter(
            as_folds(folds, data, seed, X, y), options, grid, keep_predictions
        )
        result, violations = _validate(scorer, options, grid)
    if result.predictions is not None and offset is not None and options.loss.quadratic:
        result.predictions += np.reshape(np.asarray(offset), (len(result.predictions), 1, -1))
    if result.predictions is not None and data.single_output:
        result.predictions = result.predictions[..., 0]
    warn_unless_converged(result.lams, violations, options)
    return result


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
    scorer: ClosedForm | FoldFitter, options: SolveOptions, lams: Floats | None
) -> tuple[CrossValidation, Floats]:
    """The result, and the worst violation at each lam over all the fits behind it."""
    fits = fit_in_order(scorer.fitter, lams)
    scores, grid = scorer.score(fits.lams), fits.lams
    # A default path that came back short has saturated, and there is nothing beyond it.
    for share in GROWTH if lams is None and len(grid) == GRID_SIZE else ():
        curve = ErrorCurve(scores.error, scores.standard_error)
        if not curve.is_still_falling(grid, options.loss.classifies):
            break
        further = further_lams(grid, share * GRID_SIZE)
        scores, grid = scores.extended(scorer.score(further)), np.append(grid, further)
    if len(grid) > len(fits.lams):
        fits = scorer.fitter.fit(grid)
        scores = scores.first(len(fits.lams))
    path = as_path(fits, scorer.data, options)
    result = CrossValidation(
        scores.error,
        scores.standard_error,
        path,
        scores.predictions,
        scores.by_fold,
        scores.weights,
    )
    return result, np.maximum(scores.violations, fits.violations)
