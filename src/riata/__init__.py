"""Riata: exact, fast regularized regression.

Names are imported on first use, so that `import riata` loads neither Numba nor Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riata.features import polynomial_features as polynomial_features
    from riata.generalization import Accumulator as Accumulator
    from riata.generalization import Accuracy as Accuracy
    from riata.generalization import CrossValidation as CrossValidation
    from riata.generalization import Distribution as Distribution
    from riata.generalization import accuracy as accuracy
    from riata.generalization import bias_variance as bias_variance
    from riata.generalization import cross_validate as cross_validate
    from riata.generalization import failure_bound as failure_bound
    from riata.generalization import learning_curve as learning_curve
    from riata.generalization import sample_size as sample_size
    from riata.generalization import simulate_bound as simulate_bound
    from riata.model import Model as Model
    from riata.model import fit as fit
    from riata.model import load as load
    from riata.regression import Descent as Descent
    from riata.regression import LarsPath as LarsPath
    from riata.regression import Path as Path
    from riata.regression import PolynomialFit as PolynomialFit
    from riata.regression import Solution as Solution
    from riata.regression import descend as descend
    from riata.regression import lars as lars
    from riata.regression import path as path
    from riata.regression import polyfit as polyfit
    from riata.regression import solve as solve
    from riata.regression import weight_decay as weight_decay
    from riata.support.errors import ConvergenceWarning as ConvergenceWarning
    from riata.support.errors import InputError as InputError

__version__ = "0.1.0"

_HOMES = {
    "Accumulator": "generalization",
    "Accuracy": "generalization",
    "ConvergenceWarning": "support.errors",
    "CrossValidation": "generalization",
    "Descent": "regression",
    "Distribution": "generalization",
    "InputError": "support.errors",
    "Model": "model",
    "LarsPath": "regression",
    "Path": "regression",
    "PolynomialFit": "regression",
    "Solution": "regression",
    "accuracy": "generalization",
    "bias_variance": "generalization",
    "cross_validate": "generalization",
    "descend": "regression",
    "failure_bound": "generalization",
    "lars": "regression",
    "learning_curve": "generalization",
    "fit": "model",
    "load": "model",
    "path": "regression",
    "polyfit": "regression",
    "polynomial_features": "features",
    "sample_size": "generalization",
    "simulate_bound": "generalization",
    "solve": "regression",
    "weight_decay": "regression",
}
_SUBPACKAGES = ("plots", "sklearn")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return import_module(f"riata.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'riata' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"riata.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES]
