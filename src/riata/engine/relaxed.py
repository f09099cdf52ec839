"""The relaxed lasso: the penalty selects the columns, and a second fit undoes its shrinkage."""

from dataclasses import dataclass, replace

import numpy as np

from riata.design import Dataset
from riata.engine.fits import PathArrays
from riata.engine.fitters.choice import Fitter
from riata.engine.fitters.squared import CANCELLED
from riata.engine.no_finite_fit import SeparationError
from riata.engine.options import SolveOptions
from riata.engine.subsets import fit_unpenalized, on_columns
from riata.objective.certificate import with_rounding
from riata.objective.normal_equations import NormalEquations
from riata.objective.penalties.elastic_net import ColumnOptions
from riata.solvers.direct.overlapping import overlapping_least_squares
from riata.solvers.path.squared import squared_loss
from riata.support.arrays import Floats, Indices, Mask
from riata.support.threads import checkpoint

# The moments of up to this many selected columns are formed once, and serve every refit.
_MOST_SHARED_COLUMNS = 4000


@dataclass
class RelaxedFitter:
    penalized: Fitter
    data: Dataset
    options: SolveOptions
    until_separated: bool  # Whether to end the path, rather than refuse, where no refit exists.

    def default_lams(self) -> Floats:
        return self.penalized.default_lams()

    def fit(self, lams: Floats) -> PathArrays:
        assert self.options.relax is not None
        fits = self.penalized.fit(lams)
        refits = refitted(self.data, self.options, fits)
        if (done := len(refits.lams)) < len(fits.lams) and not (self.until_separated and done):
            raise SeparationError(
                f"The columns selected at lam={fits.lams[done]:.4g} separate "
                f"{self.options.loss.separates}, so their unpenalized fit has no finite maximum. "
                "Use a larger lam, or leave out relax."
            )
        return blended(fits.take(np.arange(done)), refits, self.options.relax)


def refitted(data: Dataset, options: SolveOptions, fits: PathArrays) -> PathArrays:
    """The unpenalized fit to each solution's nonzero columns, up to the first that has none."""
    nonzero = fits.coefs != 0
    separate = options.loss.quadratic and data.outputs > 1 and not options.joint
    support = np.arange(data.columns) if fits.support is None else fits.support
    places = np.flatnonzero(nonzero.any(axis=(0, 1)))
    used = support[places]
    refits = replace(fits.take(np.arange(len(fits.lams))), inference=None)
    refits.coefs[:], refits.objectives[:] = 0, 0
    left = np.arange(len(fits.lams))
    if options.loss.quadratic and 0 < len(used) <= _MOST_SHARED_COLUMNS and len(fits.lams) > 1:
        data = on_columns(data, used)
        data = replace(data, moments=data.fold_moments())
        options = replace(options, by_column=ColumnOptions(*(f[used] for f in options.by_column)))
        used = np.arange(len(used))
        if not (separate or options.bounded):
            left = _refit_together(data, options, nonzero.any(axis=1)[:, places], places, refits)

    known: dict[tuple[int | None, bytes], PathArrays] = {}
    for k in left.tolist():
        for target in range(data.outputs) if separate else [None]:
            outputs = slice(None) if target is None else slice(target, target + 1)
            columns = np.flatnonzero(nonzero[k, outputs].any(axis=0)[places])
            if (key := (target, columns.tobytes())) not in known:
                checkpoint()
                try:
                    known[key] = _refit(data, options, used[columns], target)
                except SeparationError:
                    return refits.take(np.arange(k))
            fit = known[key]
            refits.coefs[k, outputs][:, places[columns]] = fit.coefs[0]
            refits.intercepts[k, outputs] = fit.intercepts[0]
            refits.centred_intercepts[k, outputs] = fit.centred_intercepts[0]
            refits.violations[k] = max(refits.violations[k], fit.violations[0])
            refits.objectives[k] += fit.objectives[0]
    return refits


def _refit_together(
    data: Dataset, options: SolveOptions, used: Mask, places: Indices, refits: PathArrays
) -> Indices:
    """Fill in the least-squares refits that are well conditioned. Returns the other lams."""
    equations = NormalEquations.from_moments(data, options.intercept)
    linear, scaling, targets = equations.linear, equations.scaling, equations.target_scaling
    coefs = overlapping_least_squares(equations.gram.matrix(), linear, used)
    pulls = equations.pulls(coefs) * used[:, None]
    losses = squared_loss(linear, pulls, coefs, targets.spread)
    # A loss that is tiny beside its terms has cancelled, and must be found from the rows.
    plain = (losses > CANCELLED * (targets.spread**2 + np.vecdot(coefs, coefs))).all(axis=1)
    coefs, zeros = coefs[plain], np.zeros(len(used))[plain]
    violations = (np.abs(pulls[plain]).max(axis=2) / targets.spread).max(axis=1)
    violations = with_rounding(
        violations, zeros, coefs, np.zeros(data.columns), scaling.spread, targets.spread
    )
    centres, objectives = np.tile(targets.centre, (len(coefs), 1)), losses[plain].sum(axis=1)
    fits = PathArrays.from_standardized(
        zeros, None, coefs, centres, scaling, None, violations, objectives
    )
    refits.coefs[np.ix_(plain, np.arange(data.outputs), places)] = fits.coefs
    refits.intercepts[plain], refits.centred_intercepts[plain] = fits.intercepts, centres
    refits.violations[plain] = np.maximum(refits.violations[plain], violations)
    refits.objectives[plain] = objectives
    return np.flatnonzero(~plain)


def _refit(
    data: Dataset, options: SolveOptions, columns: Indices, target: int | None
) -> PathArrays:
    """With a coefficient for each of the columns."""
    fitted = columns
    if not options.loss.quadratic and 2 * len(columns) > data.columns:
        # Holding the others at zero spares a copy of most of X.
        fitted, kept = np.arange(data.columns), np.isin(np.arange(data.columns), columns)
        weights, *bounds = options.by_column
        options = replace(options, by_column=ColumnOptions(weights, *np.where(kept, bounds, 0)))
    fit = fit_unpenalized(data, options, fitted, target)
    coefs = np.zeros((*fit.intercepts.shape, max(len(fitted), 1)))
    coefs[..., slice(None) if fit.support is None else fit.support] = fit.coefs
    return replace(fit, coefs=coefs[..., np.searchsorted(fitted, columns)])


def blended(fits: PathArrays, refits: PathArrays, relax: float) -> PathArrays:
    """`relax` times the penalized fits, plus the rest times their refits."""

    def mixed(own: Floats, other: Floats) -> Floats:
        # Clipped, so that two coefficients on a bound give that bound.
        mix = relax * own + (1 - relax) * other
        return np.clip(mix, np.minimum(own, other), np.maximum(own, other))

    return replace(
        fits,
        coefs=mixed(fits.coefs, refits.coefs),
        centred_intercepts=mixed(fits.centred_intercepts, refits.centred_intercepts),
        intercepts=mixed(fits.intercepts, refits.intercepts),
        violations=np.maximum(fits.violations, refits.violations),
        objectives=mixed(fits.objectives, refits.objectives),
    )
