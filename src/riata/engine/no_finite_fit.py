"""The error for rows that have no finite fit."""

from riata.objective.losses import Loss
from riata.support.errors import InputError


class SeparationError(InputError):
    """The likelihood has no finite maximum."""

    @classmethod
    def of(cls, loss: Loss, partly_penalized: bool) -> "SeparationError":
        columns, remedy = "The columns of X", "Use a penalty (lam > 0)"
        if partly_penalized:
            columns, remedy = "The unpenalized columns", "Give them a positive penalty weight"
        return cls(
            f"{columns} separate {loss.separates}, wholly or in part. With such separable data the "
            f"likelihood keeps rising as coefficients grow, and has no finite maximum. {remedy}."
        )
