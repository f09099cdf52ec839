"""A known source of data, on which what a model does with new rows can be measured."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.support.arrays import Floats, as_floats
from riata.support.checks import whole_number
from riata.support.errors import InputError

# NumPy promises that RandomState's stream never changes, so a seed names one sample for good.
Seed = int | np.random.RandomState | None


class Points(NamedTuple):
    x: Floats
    y: Floats


@dataclass(frozen=True)
class Distribution:
    """y = f(x) + Gaussian noise of standard deviation `noise`, with x uniform from low to high.

    `f` takes all the points at once: shape (n,), or (n, columns) if there are several columns.
    """

    f: Callable[[Floats], object]
    noise: float = 0.0
    low: float = 0.0
    high: float = 1.0
    columns: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.noise < math.inf:
            raise InputError(f"noise is {self.noise!r}. Give a standard deviation of at least 0.")
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"x would run from {self.low} to {self.high}. Put low below high.")
        whole_number(self.columns, "columns", 1)

    def mean(self, x: Floats) -> Floats:
        """f(x), the best possible prediction."""
        values = as_floats(self.f(x.copy()), "f(x)")
        if values.shape not in ((), (len(x),)):
            raise InputError(f"f(x) has shape {values.shape}. Return one value for each point.")
        return values + np.zeros(len(x))

    def sample(self, n: int, seed: Seed = None) -> Points:
        """n independent points, as (x, y). The same seed gives the same points."""
        generator = random_state(seed)
        shape = (whole_number(n, "n", 1), self.columns)
        X = generator.uniform(self.low, self.high, shape)
        # Dealing the noise from left to right gives the same points as the customary recipe,
        # which sorts x first, while any slice of the rows is still a fair sample.
        noise = np.empty(n)
        noise[X[:, 0].argsort()] = self.noise * generator.standard_normal(n)
        x = X[:, 0] if self.columns == 1 else X
        return Points(x, self.mean(x) + noise)

    def split(self, n: int, holdout: int, seed: Seed = None) -> tuple[Points, Points]:
        """A training sample of n points and an independent hold-out sample."""
        generator = random_state(seed)
        return self.sample(n, generator), self.sample(holdout, generator)


def random_state(seed: Seed) -> np.random.RandomState:
    return seed if isinstance(seed, np.random.RandomState) else np.random.RandomState(seed)
