"""Basis functions and column encodings: from the columns given to the columns fitted."""

from riata.features.basis import Basis
from riata.features.choice import FunctionBasis, SavedBasis, learn_basis
from riata.features.local import Gaussian, Spline
from riata.features.orthogonal import OrthogonalPolynomial
from riata.features.polynomial import Polynomial, polynomial_features

__all__ = [
    "Basis",
    "FunctionBasis",
    "Gaussian",
    "OrthogonalPolynomial",
    "Polynomial",
    "SavedBasis",
    "Spline",
    "learn_basis",
    "polynomial_features",
]
