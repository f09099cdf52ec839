"""The one way from a dataset and options to a path, which every public call takes."""

import warnings
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from riata.design import Dataset
from riata.engine.fits import PathArrays
from riata.engine.fitters.choice import Fitter, fitter_for
from riata.engine.options import SolveOptions
from riata.engine.results import Path
from riata.engine.stages import staged_fitter
from riata.support.arrays import Floats
from riata.support.errors import ConvergenceWarning
from riata.support.threads import serial_blas

# BLAS starts no threads for products smaller than this, so there is nothing to hold back.
_TINY = 3e5
# Lams that may share a product.
_VECTORS = 100


def fit_in_order(fitter: Fitter, lams: Floats | None) -> PathArrays:
    """At the given lams, whatever their order, or on the default grid."""
    if lams is None:
        return fitter.fit(fitter.default_lams())
    if len(lams) == 1 or (lams[:-1] >= lams[1:]).all():
        return fitter.fit(lams.copy())
    order = np.argsort(-lams, kind="stable")
    fits = fitter.fit(lams[order])
    return fits.take(np.argsort(order[: len(fits.lams)]))


def own_threads(data: Dataset, passes: bool = False) -> AbstractContextManager[None]:
    """The context in which to fit: the engine's threads then have the cores to themselves.

    With `passes`, many lams will be multiplied by the rows, and not only by their moments.
    """
    work = data.rows * data.columns * max(data.columns, _VECTORS * data.outputs if passes else 16)
    return nullcontext() if work < _TINY else serial_blas()


def fit_path(
    data: Dataset, options: SolveOptions, lams: Floats | None, max_terms: int | None = None
) -> Path:
    with own_threads(data, not options.loss.quadratic and (lams is None or len(lams) > 1)):
        fits = fit_in_order(staged_fitter(data, options, lams, max_terms), lams)
    return as_path(fits, data, options)


def fit_to_predict(
    data: Dataset, options: SolveOptions, lams: Floats | None, guide: PathArrays | None = None
) -> PathArrays:
    """The fits of `fit_path`, but perhaps without their objectives."""
    if options.is_staged:
        return fit_path(data, options, lams).fits
    with own_threads(data):
        return fit_in_order(fitter_for(data, options, lams, objectives=False, guide=guide), lams)


def as_path(fits: PathArrays, data: Dataset, options: SolveOptions) -> Path:
    return Path(
        fits,
        data.columns,
        data.single_output,
        options.loss,
        data.classes,
        options.tol,
        names=data.names,
        has_offset=data.has_offset,
    )


def warn_unless_converged(lams: Floats, violations: Floats, options: SolveOptions) -> None:
    """For the public calls to use, so that the warning points at their caller."""
    worst = violations.argmax()
    if violations[worst] <= options.tol:
        return
    remedy = (
        "Nearly dependent columns exhaust float64 here: use a larger lam, or fewer columns."
        if options.solver == "auto"
        else 'Use solver="auto" for the exact answer.'
    )
    warnings.warn(
        f"The fit did not converge: its violation is {violations[worst]:.2g} at "
        f"lam={lams[worst]:.4g}, above tol={options.tol:g}. {remedy}",
        ConvergenceWarning,
        stacklevel=3,
    )
