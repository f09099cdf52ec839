"""Checks of single numbers that a caller gives."""

import math
from numbers import Integral, Real

import numpy as np

from riata.support.errors import InputError


def whole_number(value: object, name: str, least: int) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
    return int(value)


def as_number(value: object, name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, (float, int, Real)) or not math.isfinite(value):
        raise InputError(f"{name} is {value!r}. Give a single finite number.")
    return float(value)


def probability(value: object, name: str, kind: str = "number", example: float = 0.05) -> float:
    """`value` as a float strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a {kind} between 0 and 1, such as {example}.")
    return float(value)


def penalty_parts(lam: float, l1_ratio: float) -> tuple[float, float]:
    """The strengths of the L1 and the L2 term."""
    if as_number(lam, "lam") < 0:
        raise InputError(f"lam is {lam!r}. Give a finite number of at least 0.")
    if not 0 <= as_number(l1_ratio, "l1_ratio") <= 1:
        raise InputError(f"l1_ratio is {l1_ratio!r}. Give a number from 0 (ridge) to 1 (lasso).")
    return float(lam * l1_ratio), float(lam * (1 - l1_ratio))
