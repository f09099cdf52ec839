"""`fit`, the fitted model, its file and its report."""

from typing import TYPE_CHECKING

from riata.support.lazy import lazy_exports

if TYPE_CHECKING:
    from riata.model.fitting import fit as fit
    from riata.model.model import Model as Model
    from riata.model.model import load as load

_HOMES = {"Model": "model", "fit": "fitting", "load": "model"}

__all__ = sorted(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
