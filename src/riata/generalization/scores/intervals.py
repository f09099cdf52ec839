"""Prediction intervals from held-out residuals."""

import bisect
import math
from numbers import Real
from typing import Self

import msgspec
import numpy as np

from riata.support.arrays import Floats
from riata.support.errors import InputError

# Keeping only this many order statistics adds at most 0.1 points to the coverage.
_KEPT = 1000


class Residuals(msgspec.Struct, frozen=True):
    """Sorted absolute held-out residuals: all `count` of them, or evenly spaced ones."""

    count: int
    sizes: list[float]

    def __post_init__(self) -> None:
        sizes = np.array(self.sizes)
        if len(sizes) != min(self.count, _KEPT) or (np.diff(sizes, prepend=0) < 0).any():
            raise ValueError("the residuals are not a sorted list of the stated length")

    @classmethod
    def of(cls, residuals: Floats) -> Self:
        ranks = np.array(_ranks(len(residuals)), dtype=np.intp)
        return cls(len(residuals), np.sort(np.abs(residuals))[ranks - 1].tolist())

    def half_width(self, level: float) -> float:
        """The ⌈level·(m + 1)⌉-th smallest of the m residuals.

        A new residual that is exchangeable with them is at most that with probability `level`.
        """
        if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"--interval is {level!r}. Give a level between 0 and 1, such as 0.9.")
        rank = max(1, math.ceil(level * (self.count + 1) - 1e-9))
        if rank > self.count:
            highest = math.floor(1e6 * self.count / (self.count + 1)) / 1e6
            raise InputError(
                f"{self.count:,} held-out rows support intervals up to a level of {highest:g}, "
                f"not {level:g}. Lower --interval, or fit on more rows."
            )
        return self.sizes[bisect.bisect_left(_ranks(self.count), rank)]


def _ranks(count: int) -> list[int]:
    kept = min(count, _KEPT)
    return [-(-count * i // kept) for i in range(1, kept + 1)]
