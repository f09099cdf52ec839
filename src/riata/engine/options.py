"""The options that `solve`, `path` and `cross_validate` share, checked."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from riata.objective.losses import LOSSES, Loss
from riata.objective.penalties.elastic_net import ColumnOptions, ElasticNet
from riata.solvers.quadratic.choice import SOLVERS
from riata.support.arrays import Floats, as_floats, as_numeric
from riata.support.checks import as_number, whole_number
from riata.support.errors import InputError

Bounds = tuple[ArrayLike | None, ArrayLike | None]

_NO_LIMITS = np.array([[1.0], [-np.inf], [np.inf]])


@dataclass(slots=True)
class SolveOptions:
    loss: Loss
    l1_ratio: float
    by_column: ColumnOptions
    bounded: bool
    intercept: bool
    standardize: bool
    tol: float
    solver: str
    epochs: int | None = None  # of SGD; by default, as many as it needs
    seed: int = 0

    @classmethod
    def checked(
        cls,
        columns: int,
        loss: str | Loss = "squared",
        l1_ratio: float = 1.0,
        penalty_weights: ArrayLike | None = None,
        bounds: Bounds | None = None,
        intercept: bool = True,
        standardize: bool = True,
        tol: float = 1e-6,
        solver: str = "auto",
    ) -> "SolveOptions":
        if not 0 <= as_number(l1_ratio, "l1_ratio") <= 1:
            raise InputError(
                f"l1_ratio is {l1_ratio}. Use 0 (ridge), 1 (lasso) or a value between."
            )
        if as_number(tol, "tol") <= 0:
            raise InputError(f"tol is {tol}. Use a positive value, such as 1e-6.")
        if solver not in SOLVERS:
            raise InputError(f"There is no solver {solver!r}. Use one of: {', '.join(SOLVERS)}.")
        plain = penalty_weights is None and bounds is None
        limits = _no_limits(columns) if plain else _NO_LIMITS.repeat(columns, axis=1)
        if penalty_weights is not None:
            name = "penalty_weights"
            limits[0] = _per_column(as_numeric(penalty_weights, name), name, columns)
            remedy = "To leave a column out, give it the bounds (0, 0)."
            _refuse_where(~np.isfinite(limits[0]), f"{name} is not finite", remedy)
            _refuse_where(limits[0] < 0, "penalty_weights is negative", "Use 0 for no penalty.")
        if bounds is not None:
            _set_bounds(bounds, limits)
        bounded = bounds is not None and bool(np.isfinite(limits[1:]).any())
        return cls(
            loss_named(loss),
            float(l1_ratio),
            ColumnOptions(limits[0], limits[1], limits[2]),
            bounded,
            bool(intercept),
            bool(standardize),
            float(tol),
            solver,
        )

    def with_epochs(self, epochs: int | None, seed: int) -> "SolveOptions":
        if self.solver != "sgd":
            if epochs is not None:
                raise InputError(
                    'epochs counts the passes of SGD. Add solver="sgd", or leave it out.'
                )
            return self
        epochs = None if epochs is None else whole_number(epochs, "epochs", 1)
        return replace(self, epochs=epochs, seed=whole_number(seed, "seed", 0))

    @property
    def bounds(self) -> Floats | None:
        """The lower and the upper, as two rows."""
        return np.array([self.by_column.lower, self.by_column.upper]) if self.bounded else None

    def penalty(self, spread: Floats) -> ElasticNet:
        return ElasticNet.build(spread, self.l1_ratio, self.standardize, self.by_column)

    def norm(self, spread: Floats) -> Floats:
        """The weights with which Σ norm·β² = ‖sθ‖², by which a minimiser is chosen among many."""
        plain = ColumnOptions(*_no_limits(len(spread)))
        return ElasticNet.build(spread, 0.0, self.standardize, plain).l2


def _no_limits(columns: int) -> Floats:
    """A view where the table would be large; otherwise a copy, which is quicker to make."""
    if columns > 2**16:
        return np.broadcast_to(_NO_LIMITS, (3, columns))
    return _NO_LIMITS.repeat(columns, axis=1)


def loss_named(name: str | Loss) -> Loss:
    if isinstance(name, Loss):
        return name
    if not isinstance(name, str) or name not in LOSSES:
        raise InputError(f"There is no loss {name!r}. Use one of: {', '.join(LOSSES)}.")
    return LOSSES[name]


def as_lams(lams: ArrayLike) -> Floats:
    array = np.atleast_1d(as_floats(lams, "lams"))
    if array.ndim > 1 or not array.size:
        raise InputError(f"lams has shape {array.shape}. Give a list of one or more values.")
    if array.min() < 0:
        raise InputError(
            f"lams has the negative value {array.min():g} at position {array.argmin()}. "
            "Use 0 for no penalty, or a positive value."
        )
    return array


def _set_bounds(bounds: Bounds, limits: Floats) -> None:
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise InputError("bounds must be a pair (lower, upper), such as (0, None).")
    for row, name, bound in ((1, "lower", bounds[0]), (2, "upper", bounds[1])):
        if bound is not None:
            name = f"The {name} bound"
            limits[row] = _per_column(as_numeric(bound, name), name, limits.shape[1])
            _refuse_where(np.isnan(limits[row]), f"{name} is NaN", "Use infinity for no bound.")
    remedy = "Bounds must contain 0; to force a least effect, move it into the offset."
    _refuse_where(limits[1] > 0, "The lower bound is above 0", remedy)
    _refuse_where(limits[2] < 0, "The upper bound is below 0", remedy)


def _per_column(values: Floats, name: str, columns: int) -> Floats:
    if values.shape not in ((), (columns,)):
        raise InputError(
            f"{name} has shape {values.shape}, but X has {columns} columns. "
            "Give one value, or one for each column."
        )
    return values


def _refuse_where(wrong: np.ndarray, problem: str, remedy: str) -> None:
    if wrong.any():
        raise InputError(f"{problem} for column {wrong.argmax()} (counting from 0). {remedy}")
