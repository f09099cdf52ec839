"""What a way of fitting does over many samples: learning curves, bias and variance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.support.arrays import Floats, Indices, as_floats
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.teaching.distributions import Distribution, Points, Seed, random_state

# Takes (X, y), and returns something with a `predict` method or a function of X.
Fit = Callable[[Any, Any], Any]

# Enough that the error of the average over x is small beside that over training samples.
_TEST_POINTS = 1000
_HOLDOUT_SHARE = 0.2


@dataclass(frozen=True)
class LearningCurve:
    """Mean squared errors, of shape (repeats, sizes). `noise` is their floor, where known."""

    sizes: Indices
    train_errors: Floats
    holdout_errors: Floats
    noise: float | None

    @property
    def train_error(self) -> Floats:
        return np.asarray(self.train_errors.mean(axis=0))

    @property
    def holdout_error(self) -> Floats:
        return np.asarray(self.holdout_errors.mean(axis=0))


def learning_curve(
    fit: Fit,
    data: Distribution | tuple[Any, Any],
    sizes: object = None,
    *,
    repeats: int = 20,
    seed: Seed = 0,
) -> LearningCurve:
    """Training and hold-out error of `fit(X, y)` as the number of training rows grows.

    `data` is a `Distribution`, or (X, y), of which each repeat holds out a random fifth. Within
    a repeat, each training set contains the smaller ones.
    """
    generator = random_state(seed)
    if isinstance(data, Distribution):
        counts, noise = _sizes(sizes, None), data.noise**2
    else:
        data = _table(*data)
        kept = len(data.y) - max(1, round(_HOLDOUT_SHARE * len(data.y)))
        counts, noise = _sizes(sizes, kept), None
    errors = np.empty((2, whole_number(repeats, "repeats", 1), len(counts)))
    for repeat in range(repeats):
        if isinstance(data, Distribution):
            train, holdout = data.split(int(counts.max()), _TEST_POINTS, generator)
        else:
            order = generator.permutation(len(data[1]))
            train, holdout = _take(data, order[:kept]), _take(data, order[kept:])
        for index, count in enumerate(counts):
            part = _take(train, np.arange(count))
            model = fit(*part)
            for side, (x, y) in enumerate((part, holdout)):
                errors[side, repeat, index] = np.mean((y - predictions(model, x)) ** 2)
    return LearningCurve(counts, errors[0], errors[1], noise)


def _table(X: Any, y: object) -> Points:
    X, y = X.tocsr() if hasattr(X, "tocsr") else as_floats(X, "X"), as_floats(y, "y")
    if y.ndim != 1 or X.shape[:1] != y.shape or len(y) < 2:
        raise InputError(
            f"X has shape {X.shape} and y {y.shape}. Give two rows or more, with one y for each."
        )
    return Points(X, y)


def _take(data: tuple[Any, Any], rows: Indices) -> Points:
    return Points(data[0][rows], data[1][rows])


def _sizes(sizes: object, available: int | None) -> Indices:
    if sizes is None:
        most = available or 320
        return np.unique(np.geomspace(min(10, (most + 1) // 2), most, 8).round().astype(np.intp))
    counts = [whole_number(n, "A size", 1) for n in np.ravel(np.asarray(sizes)).tolist()]
    if not counts:
        raise InputError("sizes is empty. Give the numbers of training rows to try.")
    if available is not None and max(counts) > available:
        raise InputError(
            f"A size is {max(counts)}, but only {available} rows are left after holding some out."
        )
    return np.array(counts)


def predictions(model: Any, x: Floats) -> Floats:
    """One number for each row of x, from a fitted model or a plain function."""
    values = np.asarray(getattr(model, "predict", model)(x), dtype=np.float64)
    if values.size != x.shape[0]:
        raise InputError(f"The model gave shape {values.shape} for {x.shape[0]} rows.")
    return values.reshape(-1)


@dataclass(frozen=True)
class BiasVariance:
    """The expected squared error on a new point, in three parts.

    `predictions` has a row for each training sample and a column for each point of `x`.
    """

    bias_squared: float
    variance: float
    noise: float
    x: Floats
    truth: Floats
    predictions: Floats

    @property
    def error(self) -> float:
        return self.bias_squared + self.variance + self.noise

    def __repr__(self) -> str:
        return (
            f"error {self.error:.3g} = bias² {self.bias_squared:.3g} "
            f"+ variance {self.variance:.3g} + noise {self.noise:.3g}"
        )


def bias_variance(
    fit: Fit, distribution: Distribution, n: int, *, repeats: int = 200, seed: Seed = 0
) -> BiasVariance:
    """Split the error of `fit(x, y)` on samples of n points into bias², variance and noise."""
    generator = random_state(seed)
    if distribution.columns == 1:
        edges = np.linspace(distribution.low, distribution.high, _TEST_POINTS + 1)
        x = (edges[1:] + edges[:-1]) / 2
    else:
        x = distribution.sample(_TEST_POINTS, generator).x
    truth = distribution.mean(x)
    fits = np.array(
        [
            predictions(fit(*distribution.sample(n, generator)), x)
            for _ in range(whole_number(repeats, "repeats", 2))
        ]
    )
    # The average of the fits keeps 1/repeats of their variance, which would pass for bias.
    leftover = fits.var(axis=0, ddof=1).mean() / repeats
    bias_squared = max(0.0, float(np.mean((fits.mean(axis=0) - truth) ** 2) - leftover))
    variance = float(np.mean((fits - truth) ** 2)) - bias_squared
    return BiasVariance(bias_squared, variance, distribution.noise**2, x, truth, fits)
