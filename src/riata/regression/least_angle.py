"""`lars`: the exact piecewise-linear path, by its knots."""

import sys
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riata.engine.datasets import as_dataset
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitting import own_threads, warn_unless_converged
from riata.engine.options import SolveOptions, loss_named
from riata.engine.path_source import PathSource
from riata.engine.results import Path
from riata.solvers.direct.choice import least_squares
from riata.solvers.path.lars import Limits, lars_knots
from riata.support.checks import as_number, whole_number
from riata.support.errors import InputError


class Event(NamedTuple):
    """A column's entry to the active set, or its exit, at `lams[knot]`."""

    knot: int
    column: int
    enters: bool


class LarsPath(Path):
    """A path whose lams are its knots. Between two of them the coefficients move in a line."""

    @cached_property
    def events(self) -> list[Event]:
        """In order; those at one knot by column."""
        nonzero, support = self.fits.coefs[:, 0] != 0, self.fits.support
        assert support is not None
        active = nonzero[:-1] | nonzero[1:]
        changes = np.argwhere(np.diff(active, axis=0, prepend=False)).tolist()
        return [Event(knot, int(support[j]), bool(active[knot, j])) for knot, j in changes]

    @property
    def active(self) -> list[int]:
        """The columns active on the last segment, in the order of their last entry."""
        last = {event.column: event for event in self.events}
        return [event.column for event in sorted(last.values()) if event.enters]


def lars(
    X: Any,
    y: ArrayLike | None = None,
    method: str = "lasso",
    intercept: bool = True,
    standardize: bool = True,
    *,
    weights: ArrayLike | None = None,
    positive: bool = False,
    max_steps: int | None = None,
    max_active: int | None = None,
    min_lam: float = 0.0,
    tol: float = 1e-6,
) -> LarsPath:
    """The lasso path at every lam where a column enters or leaves, from the first down to 0.

    Args:
        method: "lasso", or "lar" for plain least angle regression, in which a coefficient may
            cross zero and no column leaves. Its `violations` then measure how far the active
            columns' correlations with the residual are from lam, and the others' above it.
        positive: Whether the lasso's coefficients must be at least 0.
        max_steps: End after this many segments.
        max_active: End at the knot where one column more than this would enter.
        min_lam: End at this lam, which need not be a knot.

    The other arguments are those of `solve`.
    """
    if method not in ("lasso", "lar"):
        raise InputError(f'There is no method {method!r}. Use "lasso" or "lar".')
    if positive and method == "lar":
        raise InputError('Plain LAR lets coefficients cross zero. Use method="lasso" for positive.')
    limits = Limits(
        sys.maxsize if max_steps is None else whole_number(max_steps, "max_steps", 0),
        sys.maxsize if max_active is None else whole_number(max_active, "max_active", 0),
        as_number(min_lam, "min_lam"),
    )
    if limits.lam < 0:
        raise InputError(f"min_lam is negative ({min_lam:g}). Use 0 for the whole path.")
    data = as_dataset(X, y, loss_named("squared"), weights, None)
    if data.outputs > 1:
        raise InputError(
            f"y has {data.outputs} targets, each with knots of its own. Call lars once for each."
        )
    options = SolveOptions.checked(
        data.columns,
        bounds=(0, None) if positive else None,
        intercept=intercept,
        standardize=standardize,
        tol=tol,
    )
    with own_threads(data):
        fitter = SquaredFitter.of(data, options, 100)
        equations, spread = fitter.equations, fitter.scaling.spread
        fits = fitter.fits_of(lars_knots(equations, fitter.penalty, method == "lasso", limits))
        # A column that never entered may depend on the others, or merely have nothing to add.
        idle = np.count_nonzero(fits.coefs[-1]) < np.count_nonzero(spread)
        if fits.lams[-1] == 0 and fits.unique and idle and not positive:
            fits.unique = least_squares(equations, options.norm(spread)).whitening is not None
    warn_unless_converged(fits.lams, fits.violations, options)
    source = PathSource(data, options) if method == "lasso" else None
    return LarsPath(
        fits,
        data.columns,
        data.single_output,
        options.loss,
        None,
        options.tol,
        names=data.names,
        source=source,
    )
