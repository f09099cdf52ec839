"""The options that `solve`, `path` and `cross_validate` share, checked."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from riata.objective.losses import LOSSES, Loss
from riata.objective.penalties.elastic_net import ColumnOptions, ElasticNet
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.choice import SOLVERS
from riata.support.arrays import Floats, Indices, as_floats, as_numeric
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
    groups: Indices | None = None  # each column's, numbered from 0
    joint: bool = False
    relax: float | None = None  # γ, below 1
    adaptive: float = 0.0  # the power of a first fit's sizes, by which the weights are divided
    refit_ridge: float = 0.0  # keeps a relaxed fit finite where its columns separate the rows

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

    def with_groups(
        self, column_groups: ArrayLike | None, joint: bool, outputs: int
    ) -> "SolveOptions":
        if column_groups is None and joint is False:
            return self
        if not isinstance(joint, (bool, np.bool_)):
            raise InputError(f"joint is {joint!r}. Use True or False.")
        joint = bool(joint) and outputs > 1
        name = "joint=True" if column_groups is None else "column_groups"
        weights, lower, upper = self.by_column
        groups = None if column_groups is None else _as_groups(column_groups, weights)
        if groups is None and not joint:
            return self
        if self.solver not in ("auto", "gradient"):
            raise InputError(
                f'{name} cannot be combined with solver="{self.solver}". Use "auto" or "gradient".'
            )
        limited = (lower < upper) & (np.isfinite(lower) | np.isfinite(upper))
        remedy = "Leave out one of the two. Only the bounds (0, 0), to drop a column, can stay."
        _refuse_where(limited, f"{name} cannot be combined with the bounds", remedy)
        return replace(self, groups=groups, joint=joint)

    def with_stages(self, relax: float | None, adaptive: float) -> "SolveOptions":
        """With a fit before the penalized one (`adaptive`), or after it (`relax`)."""
        if relax is None and adaptive is False:
            return self
        if isinstance(relax, (bool, np.bool_)):
            if relax:
                raise InputError(
                    "relax=True chooses γ, which only cross_validate can. Give γ, from 0 to 1."
                )
            relax = None
        if relax is not None and not 0 <= (relax := as_number(relax, "relax")) <= 1:
            raise InputError(f"relax is {relax:g}. Use 0 (no shrinkage), 1 or a value between.")
        if isinstance(adaptive, (bool, np.bool_)):
            adaptive = float(adaptive)
        if as_number(adaptive, "adaptive") < 0:
            raise InputError(f"adaptive is {adaptive:g}. Use True, or a positive power such as 2.")
        if relax is not None and self.l1_ratio == 0:
            raise InputError(
                "relax cannot be combined with l1_ratio=0, as ridge selects no columns to refit."
            )
        if self.solver == "sgd" and (relax is not None or adaptive):
            name = "adaptive" if adaptive else "relax"
            raise InputError(f'{name} cannot be combined with solver="sgd". Use "auto".')
        return replace(self, relax=None if relax == 1 else relax, adaptive=float(adaptive))

    @property
    def is_staged(self) -> bool:
        return self.relax is not None or self.adaptive > 0

    @property
    def is_grouped(self) -> bool:
        """Whether some coefficients enter together. Under ridge alone, groups change nothing."""
        return self.l1_ratio > 0 and (self.groups is not None or self.joint)

    def grouped(self, net: ElasticNet) -> ElasticNet | GroupNet:
        if not self.is_grouped:
            return net
        labels = np.arange(net.size) if self.groups is None else self.groups
        net = net._replace(l1=net.l1 * np.sqrt(np.bincount(labels))[labels])
        return GroupNet(net, labels, self.joint)

    @property
    def bounds(self) -> Floats | None:
        """The lower and the upper, as two rows."""
        return np.array([self.by_column.lower, self.by_column.upper]) if self.bounded else None

    def penalty(self, spread: Floats) -> ElasticNet | GroupNet:
        """On the coefficients of one output."""
        return self.grouped(self.elastic_net(spread))

    def elastic_net(self, spread: Floats) -> ElasticNet:
        """The penalty as it would be with each column alone."""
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


def as_max_terms(max_terms: int | None) -> int | None:
    return None if max_terms is None else whole_number(max_terms, "max_terms", 0)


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


def _as_groups(column_groups: ArrayLike, weights: Floats) -> Indices | None:
    """Each column's group, numbered in order of appearance. None if each is alone."""
    numbered = isinstance(column_groups, np.ndarray) and column_groups.dtype.kind in "iu"
    labels = np.asarray(column_groups, dtype=None if numbered else object)
    if labels.shape != weights.shape:
        raise InputError(
            f"column_groups has shape {labels.shape}, but X has {len(weights)} columns. "
            "Give a label for each column."
        )
    if not numbered:
        plain, numbers = labels.tolist(), dict[object, int]()
        wrong = np.array(
            [type(each) is not int and (not np.isscalar(each) or each != each) for each in plain]
        )
        _refuse_where(wrong, "column_groups has no label", "Give each column a number or a name.")
        labels = np.array([numbers.setdefault(label, len(numbers)) for label in plain])
    _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
    leaders = firsts[places]
    problem = "penalty_weights differs from the rest of the group"
    _refuse_where(weights != weights[leaders], problem, "Give a group's columns the same weight.")
    return None if len(firsts) == len(labels) else np.unique(leaders, return_inverse=True)[1]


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
