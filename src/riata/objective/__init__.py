"""What is minimized: the losses, the penalty, and the certificate of optimality."""

from typing import TYPE_CHECKING

from riata.support.lazy import lazy_exports

if TYPE_CHECKING:
    from riata.objective.certificate import entry_ratios as entry_ratios
    from riata.objective.certificate import violations as violations
    from riata.objective.losses import LOSSES as LOSSES
    from riata.objective.losses import Loss as Loss
    from riata.objective.penalties.elastic_net import Penalty as Penalty

_HOMES = {
    "LOSSES": "losses",
    "Loss": "losses",
    "Penalty": "penalties.elastic_net",
    "entry_ratios": "certificate",
    "violations": "certificate",
}

__all__ = sorted(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
