"""`fit`, the fitted model, its file and its report.

Names are imported on first use, so that `riata example` and `riata inspect` never load Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riata.model.fitting import fit as fit
    from riata.model.model import Model as Model
    from riata.model.model import load as load

_HOMES = {"Model": "model", "fit": "fitting", "load": "model"}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'riata.model' has no attribute {name!r}")
    return getattr(import_module(f"riata.model.{_HOMES[name]}"), name)
