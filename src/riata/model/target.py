"""What is predicted: a number, a count or a class."""

from typing import Literal

import msgspec
import numpy as np
import polars as pl

from riata.model.options import Options
from riata.model.text import listed
from riata.objective.losses import LOSSES, Loss
from riata.support.arrays import Floats, Mask
from riata.support.errors import InputError
from riata.tables import Column, Table, level_key

# Each class is a full set of coefficients; more than this is a name or a misread number.
MAX_CLASSES = 100

Label = bool | int | float | str
LossName = Literal["squared", "logistic", "multinomial", "poisson"]


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """The target column. With `log`, the model is of its natural logarithm."""

    name: str
    loss: LossName
    classes: list[Label] = []
    log: bool = False

    def __post_init__(self) -> None:
        least, most = {"logistic": (2, 2), "multinomial": (2, MAX_CLASSES)}.get(self.loss, (0, 0))
        kinds = set(map(type, self.classes))
        if not least <= len(set(self.labels)) == len(self.classes) <= most or len(kinds) > 1:
            raise ValueError(f"the classes do not suit {self.loss} loss")
        if self.log and self.loss != "squared":
            raise ValueError(f"a logarithm does not suit {self.loss} loss")

    @property
    def objective(self) -> Loss:
        return LOSSES[self.loss]

    @property
    def outputs(self) -> int:
        """The number of linear scores that a row gets."""
        return len(self.classes) if self.loss == "multinomial" else 1

    @property
    def labels(self) -> list[str]:
        """The classes as text."""
        return [str(label).lower() if type(label) is bool else str(label) for label in self.classes]

    def encode(self, y: Floats) -> Floats:
        """The (rows, outputs) targets of the loss, from `read`'s values."""
        return self.objective.encode(y, np.arange(len(self.classes)) if self.classes else None)

    def deviance(self, y: Floats, scores: Floats) -> Floats:
        """Each row's squared error or deviance, from scores of shape (..., outputs, rows)."""
        with np.errstate(over="ignore", invalid="ignore"):
            deviance = self.objective.deviance(self.encode(y).T, scores)
        # A wild extrapolation must lose, but leave sums finite.
        return np.clip(np.nan_to_num(deviance, copy=False, nan=1e300), 0, 1e300, out=deviance)

    def means(self, scores: Floats) -> Floats:
        """From (rows, outputs) scores: predictions as one column, or each class's probability."""
        means = self.objective.mean(scores.T.copy()).T
        return np.hstack([1 - means, means]) if self.loss == "logistic" else means

    def in_own_units(self, values: Floats) -> Floats:
        """Undo the logarithm, if one was taken."""
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values

    def read(self, table: Table) -> Floats:
        """The values that are modelled: numbers, their logarithms, or the numbers of classes."""
        from riata.model.profile import check_magnitude  # It needs Numba; predicting does not.

        values = table.frame.get_column(self.name)
        if self.classes:
            return self._class_numbers(table, values)
        y: Floats = values.cast(pl.Float64).to_numpy()
        check_magnitude(table, self.name, y)
        if self.log:
            self._refuse(table, y <= 0, "which has no logarithm. Leave out --log-target")
            y = np.log(y)
        if self.loss == "poisson":
            self._refuse(table, y < 0, "but counts cannot be negative. Use --loss squared")
        return y

    def _class_numbers(self, table: Table, values: pl.Series) -> Floats:
        classes = pl.Series(self.classes).cast(values.dtype)
        if values.dtype == pl.String:
            values, classes = level_key(values), level_key(classes)
        numbers = values.replace_strict(classes, range(len(classes)), default=-1).to_numpy()
        self._refuse(table, numbers < 0, "a class that the training rows lack. Drop that row")
        return numbers.astype(np.float64)

    def _refuse(self, table: Table, wrong: Mask, why: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"The target {self.name!r} is {table.frame[row, self.name]!r} on "
                f"{table.row_name(row)}, {why}."
            )


def choose_target(table: Table, column: Column, options: Options) -> Target:
    """The loss that the options ask for, or else that the column calls for."""
    name, loss = column.name, options.loss
    if column.kind in ("date", "sparse"):
        raise InputError(
            f"The target {name!r} is a {column.kind} column. Choose a number or a category."
        )
    values = table.frame.get_column(name)
    if loss == "auto":
        measured = options.log_target or options.tolerance is not None or len(values) < 4
        if column.kind == "number" and (measured or values.n_unique() != 2):
            loss = "squared"
        else:
            loss = "logistic" if values.n_unique() <= 2 else "multinomial"
    if options.log_target and loss != "squared":
        raise InputError(f"--log-target goes with a numeric target and squared loss, not {loss}.")
    if loss in ("logistic", "multinomial"):
        if options.tolerance is not None:
            raise InputError("--tolerance is for numbers; a class is either right or wrong.")
        classes = _classes(values, loss)
        return Target(name, "logistic" if loss == "logistic" else "multinomial", classes)
    if column.kind == "category":
        raise InputError(
            f"--loss {loss} needs numbers, but the target {name!r} has text such as "
            f"{values[0]!r}. Leave out --loss to treat it as classes."
        )
    if loss == "poisson" and not values.cast(pl.Boolean).any():
        raise InputError(f"Every count in {name!r} is 0, so no rate can be estimated.")
    return Target(name, "poisson" if loss == "poisson" else "squared", log=options.log_target)


def _classes(values: pl.Series, loss: str) -> list[Label]:
    name = values.name
    counts = dict(values.alias("class").value_counts().sort("class").iter_rows())
    whole = values.dtype == pl.Float64 and all(c % 1 == 0 and abs(c) < 2**53 for c in counts)
    classes = [int(label) if whole else label for label in counts]
    otherwise = ", or use --loss squared" if values.dtype != pl.String else ""
    if len(classes) == 1:
        raise InputError(
            f"The target {name!r} has only one class, {classes[0]!r}, so there is nothing to tell "
            "apart. Add rows of another class."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The target {name!r} has {len(classes):,} classes; the limit is {MAX_CLASSES}. "
            f"Merge classes{otherwise}."
        )
    if loss == "logistic" and len(classes) > 2:
        raise InputError(
            f"The target {name!r} has {len(classes)} classes, but --loss logistic needs two. "
            "Use --loss multinomial."
        )
    if lone := [repr(label) for label in classes if counts[label] == 1]:
        raise InputError(
            f"The target {name!r} has only one row of class {listed(lone)}, which cannot be both "
            f"learnt from and tested. Merge it with another class or drop the row{otherwise}."
        )
    return classes
