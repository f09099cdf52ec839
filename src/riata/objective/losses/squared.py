"""L = (y − f)²/2."""

from typing import Any

from numpy.typing import NDArray

from riata.objective.losses.loss import CanonicalLoss, IdentityLink
from riata.support.arrays import Floats, per_row


class Squared(CanonicalLoss, IdentityLink):
    name, title = "squared", ""
    quadratic = has_dispersion = True

    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        targets = per_row(y, "y", len(y), most_dimensions=2)
        return targets if targets.ndim == 2 else targets[:, None]

    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        deviance: Floats = ((targets - scores) ** 2).sum(axis=-2)
        return deviance
