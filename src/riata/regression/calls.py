"""`solve` and `path`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.engine.datasets import as_dataset
from riata.engine.fitting import fit_path, warn_unless_converged
from riata.engine.inputs import check_column_order
from riata.engine.options import Bounds, SolveOptions, as_lams, as_max_terms, loss_named
from riata.engine.path_source import PathSource
from riata.engine.radius import fit_within
from riata.engine.results import Path, Solution
from riata.engine.settling import settled
from riata.objective.losses import Loss
from riata.support.checks import as_number
from riata.support.errors import InputError


def solve(
    X: Any,
    y: ArrayLike | None = None,
    lam: float | None = None,
    *,
    radius: float | None = None,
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
    epochs: int | None = None,
    seed: int = 0,
) -> Solution:
    """Minimize Σᵢ wᵢ L(yᵢ, b + θᵀxᵢ) + lam · Σⱼ vⱼ (l1_ratio·|sⱼθⱼ| + (1 − l1_ratio)/2 · (sⱼθⱼ)²).

    Args:
        X: An array, a sparse matrix, a numeric frame or a Dask one. It is never modified.
        y: One value for each row, or a column of values for each of several targets.
        lam: The strength of the penalty. 0 gives least squares, or maximum likelihood.
        radius: In place of lam, minimize the loss alone subject to Σv|sθ| ≤ radius (l1_ratio=1)
            or √Σv(sθ)² ≤ radius (l1_ratio=0). The solution's `lam` is the equivalent penalty.
        l1_ratio: 1 for the lasso, 0 for ridge, between for the elastic net.
        loss: A name, such as "squared", "logistic" or "poisson", or an object of `riata.losses`.
        weights: Row weights w, which are scaled to sum to 1.
        offset: A known part of each row's score, such as the log of an exposure. The result's
            `predict` then needs one too.
        penalty_weights: v, one for each column; 0 leaves a column unpenalized.
        bounds: (lower, upper) for the coefficients, in X's units. They must contain 0.
        column_groups: A label for each column. Columns with the same label enter together, as
            the m of them cost v·√m·‖sθ‖₂ in place of Σ v|sθ|.
        joint: Whether several targets or classes all use the same columns.
        relax: γ, from 0 to 1. The answer is γ times the penalized fit, plus 1 − γ times the
            unpenalized fit to its nonzero columns.
        adaptive: Whether to divide v by the size of each coefficient in a first, ridge fit.
            A number is the power of that size.
        intercept: Whether to fit b, which is never penalized.
        standardize: Whether sⱼ is column j's standard deviation, rather than 1.
        tol: The largest `violation` that counts as converged. Above it, the call warns.
        solver: "auto" is exact and the quickest. "active_set", "coordinate", "gradient" and "sgd"
            are there to be compared.
        epochs: For "sgd", exactly this many passes, rather than as many as `tol` needs.
        seed: For "sgd", which draws rows at random.
    """
    if lam is not None and radius is not None:
        raise InputError("Give lam or radius, not both: each sets the strength of the penalty.")
    if lam is None and radius is None:
        raise InputError(
            "solve needs lam or radius. Use lam=0 for least squares, or a positive penalty. "
            "riata.cross_validate chooses one."
        )
    if lam is not None and as_number(lam, "lam") < 0:
        raise InputError(f"lam is negative ({lam:g}). Use 0 for no penalty, or a positive value.")
    check_column_order(X, penalty_weights, bounds, column_groups)
    data = as_dataset(X, y, loss_named(loss), weights, offset)
    options = SolveOptions.checked(
        data.columns, loss, l1_ratio, penalty_weights, bounds, intercept, standardize, tol, solver
    ).with_epochs(epochs, seed)
    options = options.with_groups(column_groups, joint, data.outputs).with_stages(relax, adaptive)
    if radius is None:
        lams = np.array([lam], dtype=np.float64)
        result = fit_path(data, settled(data, options, lams), lams)
    else:
        result = fit_within(data, settled(data, options), radius)
    warn_unless_converged(result.lams, result.violations, options)
    return result[0]


def path(
    X: Any,
    y: ArrayLike | None = None,
    lams: ArrayLike | None = None,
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
    epochs: int | None = None,
    seed: int = 0,
    max_terms: int | None = None,
) -> Path:
    """`solve` at each of `lams`, which keep their order, for little more than the price of one.

    The default is 100 values, from the least that zeroes every penalized coefficient downward.
    With `max_terms`, the path ends before the first lam at which more columns are in use.
    """
    check_column_order(X, penalty_weights, bounds, column_groups)
    data = as_dataset(X, y, loss_named(loss), weights, offset)
    options = SolveOptions.checked(
        data.columns, loss, l1_ratio, penalty_weights, bounds, intercept, standardize, tol, solver
    ).with_epochs(epochs, seed)
    options = options.with_groups(column_groups, joint, data.outputs).with_stages(relax, adaptive)
    grid, max_terms = None if lams is None else as_lams(lams), as_max_terms(max_terms)
    options = settled(data, options, grid)
    result = fit_path(data, options, grid, max_terms)
    result.source = PathSource(data, options)
    warn_unless_converged(result.lams, result.violations, options)
    return result
