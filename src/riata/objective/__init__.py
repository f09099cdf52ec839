"""What is minimized: the losses, the penalty, and the certificate of optimality."""

from riata.objective.certificate import entry_ratios, violations
from riata.objective.losses import LOSSES, Loss
from riata.objective.penalty import Penalty

__all__ = ["LOSSES", "Loss", "Penalty", "entry_ratios", "violations"]
