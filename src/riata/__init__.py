"""Riata: exact, fast regularized regression.

Names are imported on first use, so that `import riata` loads neither Numba nor Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from riata.engine.results import Path as Path
    from riata.engine.results import Solution as Solution
    from riata.features import polynomial_features as polynomial_features
    from riata.generalization.accumulator import Accumulator as Accumulator
    from riata.generalization.scores.accuracy import Accuracy as Accuracy
    from riata.generalization.scores.accuracy import accuracy as accuracy
    from riata.generalization.selection_intervals import SelectionIntervals as SelectionIntervals
    from riata.generalization.selection_intervals import selection_intervals as selection_intervals
    from riata.generalization.tuning.cross_validation import CrossValidation as CrossValidation
    from riata.generalization.tuning.cross_validation import cross_validate as cross_validate
    from riata.model import Model as Model
    from riata.model import fit as fit
    from riata.model import load as load
    from riata.regression.calls import path as path
    from riata.regression.calls import solve as solve
    from riata.regression.least_angle import LarsPath as LarsPath
    from riata.regression.least_angle import lars as lars
    from riata.regression.polynomial.polyfit import PolynomialFit as PolynomialFit
    from riata.regression.polynomial.polyfit import polyfit as polyfit
    from riata.support.errors import ConvergenceWarning as ConvergenceWarning
    from riata.support.errors import InputError as InputError
    from riata.teaching.bounds import failure_bound as failure_bound
    from riata.teaching.bounds import sample_size as sample_size
    from riata.teaching.bounds import simulate_bound as simulate_bound
    from riata.teaching.descent import Descent as Descent
    from riata.teaching.descent import descend as descend
    from riata.teaching.descent import weight_decay as weight_decay
    from riata.teaching.distributions import Distribution as Distribution
    from riata.teaching.resampling import bias_variance as bias_variance
    from riata.teaching.resampling import learning_curve as learning_curve

__version__ = "0.1.0"

_HOMES = {
    "Accumulator": "generalization.accumulator",
    "Accuracy": "generalization.scores.accuracy",
    "ConvergenceWarning": "support.errors",
    "CrossValidation": "generalization.tuning.cross_validation",
    "Descent": "teaching.descent",
    "Distribution": "teaching.distributions",
    "InputError": "support.errors",
    "Model": "model",
    "LarsPath": "regression.least_angle",
    "Path": "engine.results",
    "PolynomialFit": "regression.polynomial.polyfit",
    "SelectionIntervals": "generalization.selection_intervals",
    "Solution": "engine.results",
    "accuracy": "generalization.scores.accuracy",
    "bias_variance": "teaching.resampling",
    "cross_validate": "generalization.tuning.cross_validation",
    "descend": "teaching.descent",
    "failure_bound": "teaching.bounds",
    "lars": "regression.least_angle",
    "learning_curve": "teaching.resampling",
    "fit": "model",
    "load": "model",
    "path": "regression.calls",
    "polyfit": "regression.polynomial.polyfit",
    "polynomial_features": "features",
    "sample_size": "teaching.bounds",
    "selection_intervals": "generalization.selection_intervals",
    "simulate_bound": "teaching.bounds",
    "solve": "regression.calls",
    "weight_decay": "teaching.descent",
}
_SUBPACKAGES = ("losses", "plots", "sklearn")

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
