"""The losses, by name. A new one is a subclass of `Loss` in its own file, listed here."""

from riata.objective.losses.cox import Cox
from riata.objective.losses.gamma import Gamma
from riata.objective.losses.logistic import Logistic
from riata.objective.losses.loss import Loss
from riata.objective.losses.multinomial import Multinomial
from riata.objective.losses.negative_binomial import NegativeBinomial
from riata.objective.losses.poisson import Poisson
from riata.objective.losses.robust import Huber, Quantile
from riata.objective.losses.squared import Squared
from riata.objective.losses.tweedie import Tweedie

LOSSES: dict[str, Loss] = {
    loss.name: loss
    for loss in (
        Squared(),
        Logistic(),
        Multinomial(),
        Poisson(),
        Gamma(),
        Tweedie(),
        NegativeBinomial(),
        Huber(),
        Quantile(),
        Cox(),
    )
}

__all__ = ["LOSSES", "Loss"]
