"""The fitting calls and their results."""

from riata.regression.calls import path, solve
from riata.regression.descent import Descent, descend, weight_decay
from riata.regression.inference import Inference
from riata.regression.least_angle import LarsPath, lars
from riata.regression.polynomials import PolynomialFit, polyfit
from riata.regression.results import Path, Solution

__all__ = [
    "Descent",
    "Inference",
    "LarsPath",
    "Path",
    "PolynomialFit",
    "Solution",
    "descend",
    "lars",
    "path",
    "polyfit",
    "solve",
    "weight_decay",
]
