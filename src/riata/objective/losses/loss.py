"""What a loss provides. Each is a negative log-likelihood with its canonical link.

Scores f, targets y and means μ have the axes (..., outputs, rows). The gradient in f is μ − y.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import Floats
from riata.support.errors import InputError


class Loss(ABC):
    name: str
    classifies = False

    @abstractmethod
    def encode(self, y: NDArray[Any], classes: NDArray[Any] | None) -> Floats:
        """The caller's y as (rows, outputs) targets. `classes` is given if the loss classifies."""

    @abstractmethod
    def mean(self, scores: Floats) -> Floats:
        """μ(f). May overwrite `scores`."""

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """The scores that give `mean`."""

    @abstractmethod
    def curvature(self, mean: Floats) -> Floats:
        """∂μₖ/∂fₖ for each output k."""

    @abstractmethod
    def deviance(self, targets: Floats, scores: Floats) -> Floats:
        """Each row's loss above that of a perfect fit, doubled; summed over the outputs."""

    def perfect_loss(self, targets: Floats) -> Floats:
        """Each row's loss under a perfect fit."""
        return np.zeros(targets.shape[-1])

    def cross_curvature(self, mean: Floats, first: int, second: int) -> Floats:
        """∂μ_first/∂f_second for two different outputs."""
        return np.zeros(mean.shape[-1])

    def hessian_product(self, mean: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        """The map from a change in the scores, which it overwrites, to that in weights·μ."""
        curvature = self.curvature(mean) * weights
        return lambda change: np.multiply(change, curvature, out=change)

    def check_means(self, mean: Floats, classes: NDArray[Any] | None) -> None:
        """Refuse targets whose weighted means leave the intercept with no finite optimum."""
        if classes is None:
            return
        shares = mean if len(mean) > 1 else np.array([1 - mean[0], mean[0]])
        if shares.min() <= 0:
            raise InputError(
                f"Class {classes.tolist()[np.argmin(shares)]!r} has no rows of positive weight "
                "to train on. Add rows of that class, or remove it from y."
            )
