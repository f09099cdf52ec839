"""A known part of each row's score."""

import msgspec
import numpy as np

from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.tables import Table


class Offset(msgspec.Struct, frozen=True, omit_defaults=True):
    """The column itself or, for an `exposure`, its logarithm."""

    column: str
    exposure: bool = False

    def read(self, table: Table) -> Floats:
        """An exposure of 0 gives −∞, and so a prediction of 0."""
        values: Floats = table.frame.get_column(self.column).to_numpy()
        wrong = np.isnan(values) | (self.exposure & (values < 0))
        if wrong.any():
            row = int(wrong.argmax())
            what = "empty" if np.isnan(values[row]) else f"negative ({values[row]:g})"
            raise InputError(
                f"The {'exposure' if self.exposure else 'offset'} {self.column!r} is {what} on "
                f"{table.row_name(row)}. Correct it or drop the row."
            )
        with np.errstate(divide="ignore"):
            return np.log(values) if self.exposure else values
