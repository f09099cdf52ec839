"""The losses, by name. A new one is a subclass of `Loss` in its own file, listed here."""

from riata.objective.losses.gamma import Gamma
from riata.objective.losses.logistic import Logistic
from riata.objective.losses.loss import Loss
from riata.objective.losses.multinomial import Multinomial
from riata.objective.losses.poisson import Poisson
from riata.objective.losses.squared import Squared

LOSSES: dict[str, Loss] = {
    loss.name: loss for loss in (Squared(), Logistic(), Multinomial(), Poisson(), Gamma())
}

__all__ = ["LOSSES", "Loss"]
