"""What is predicted: a number, a count or a class."""

import msgspec
import numpy as np
import polars as pl

from riata.model.schema.labels import Label, label_text, places_among
from riata.model.schema.offset import Offset
from riata.model.schema.survival import FollowUp
from riata.model.schema.variables import check_magnitude
from riata.objective.losses import LOSSES, Loss
from riata.objective.losses.squared import Squared
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.tables import Table

# Each class is a full set of coefficients; more than this is a name or a misread number.
MAX_CLASSES = 100


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """The target column.

    Attributes:
        classes: With two, the model is of the second.
        log: The model is of the target's natural logarithm.
        threshold: The second of two classes is predicted where its probability is above this.
        low, high: The ends of the target's natural range, where it has any.
        squared_error: The loss was only the best way to predict; errors are squared errors.
        parameters: Of the loss, such as a Tweedie power.
        follow_up: The target is a time to an event.
    """

    name: str
    loss: str
    classes: list[Label] = []
    log: bool = False
    offset: Offset | None = None
    threshold: float = 0.5
    low: float | None = None
    high: float | None = None
    squared_error: bool = False
    parameters: dict[str, float | str] = {}
    follow_up: FollowUp | None = None

    def __post_init__(self) -> None:
        if self.loss not in LOSSES:
            raise ValueError(f"there is no loss {self.loss!r}")
        loss = self.objective
        if loss.sums_over_rows != (self.follow_up is None):
            raise ValueError(f"the event does not suit {self.loss} loss")
        least, most = (
            2 * (loss.score_per_class or bool(self.classes)),  # Shares have no classes.
            MAX_CLASSES if loss.score_per_class else 2 * loss.classifies,
        )
        kinds = set(map(type, self.classes))
        if not least <= len(set(self.labels)) == len(self.classes) <= most or len(kinds) > 1:
            raise ValueError(f"the classes do not suit {self.loss} loss")
        if not 0 <= self.threshold <= 1:
            raise ValueError("the threshold is no probability")
        if self.log and not loss.quadratic:
            raise ValueError(f"a logarithm does not suit {self.loss} loss")

    @property
    def objective(self) -> Loss:
        loss = LOSSES[self.loss]
        return loss.with_parameters(self.parameters) if self.parameters else loss

    def under(self, loss: Loss) -> "Target":
        known = {name: value for name, value in loss.parameters.items() if value is not None}
        return msgspec.structs.replace(self, loss=loss.name, parameters=known)

    @property
    def errors_are_squared(self) -> bool:
        return self.squared_error or self.objective.quadratic

    @property
    def on_own_scale(self) -> "Target":
        """The same numbers, or logarithms, with no offset taken off and no loss to refuse any."""
        return Target(self.name, Squared.name, log=self.log)

    @property
    def is_amount(self) -> bool:
        """Whether predictions are of the target's own values, and so can miss them."""
        return not (self.classes or self.follow_up)

    @property
    def outputs(self) -> int:
        """The number of linear scores that a row gets."""
        return len(self.classes) if self.objective.score_per_class else 1

    @property
    def labels(self) -> list[str]:
        """The classes as text."""
        return [label_text(label) for label in self.classes]

    @property
    def baseline(self) -> str:
        """The model that ignores every predictor, in words."""
        if self.follow_up:
            return "giving every row the same risk"
        if not self.objective.null_from_mean:
            return "predicting a constant"
        return "predicting the class shares" if self.classes else "predicting the mean"

    def encode(self, y: Floats) -> Floats:
        """The (rows, outputs) targets of the loss, from `read`'s values."""
        if self.follow_up:
            return y[:, None]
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
        return np.hstack([1 - means, means]) if self.classes and self.outputs == 1 else means

    @property
    def probability_columns(self) -> dict[str, int]:
        """The class behind each such column of an output, in sorted order. Empty for a number."""
        order = sorted(range(len(self.classes)), key=self.classes.__getitem__)
        return {f"probability_{self.labels[k]}": k for k in order}

    def predicted_classes(self, probabilities: Floats, threshold: float) -> Indices:
        if len(self.classes) == 2:
            return (probabilities[:, 1] > threshold).astype(np.intp)
        return np.asarray(probabilities.argmax(axis=1))

    def in_own_units(self, values: Floats) -> Floats:
        """Undo the logarithm, if one was taken."""
        with np.errstate(over="ignore"):
            return np.exp(values) if self.log else values

    def read(self, table: Table) -> Floats:
        """What is modelled: numbers, their logarithms, the numbers of classes, or events.

        Under squared loss, the offset is taken off them.
        """
        if self.follow_up:
            return self.follow_up.events(table)
        values = table.frame.get_column(self.name)
        if self.classes:
            return self._class_numbers(table, values)
        y: Floats = values.cast(pl.Float64).to_numpy()
        check_magnitude(table, self.name, y)
        if self.log:
            why = "which has no logarithm. Correct that row, or fit without --log-target"
            self._refuse(table, y <= 0, why)
            y = np.log(y)
        loss = self.objective
        why = f"but {loss.requirement}. Correct that row, or fit with --loss squared"
        self._refuse(table, loss.invalid(y), why)
        return y - self.offset.read(table) if self.offset and loss.quadratic else y

    def _class_numbers(self, table: Table, values: pl.Series) -> Floats:
        numbers = places_among(values, self.classes)
        self._refuse(table, numbers < 0, "a class that the training rows lack. Drop that row")
        return numbers.astype(np.float64)

    def _refuse(self, table: Table, wrong: Mask, why: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"The target {self.name!r} is {table.frame[row, self.name]!r} on "
                f"{table.row_name(row)}, {why}."
            )
