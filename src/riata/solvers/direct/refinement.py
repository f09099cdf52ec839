"""Iterative refinement of least squares against the caller's own numbers, in doubled precision.

Residuals and their products with X are summed with their rounding errors carried along, so the
correction G⁻¹Xᵀr leads to the float64 nearest to the exact solution.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.design import Sample
from riata.objective.normal_equations import NormalEquations
from riata.support.arrays import EPSILON, Floats
from riata.support.compiled import strict_kernel
from riata.support.native import fma
from riata.support.threads import checkpoint

# Each step gains at least three digits on any problem of full numerical rank.
_MOST_STEPS = 6
_CHUNK_VALUES = 2**20
# Rows worked on side by side, so that the strictly ordered sums still fill vector registers.
_STRIP = 64


def refine(
    equations: NormalEquations,
    whitening: Floats,
    condition: float,
    coefs: Floats,
    intercepts: Floats,
) -> Floats:
    """Correct `coefs` and `intercepts`, in the caller's units, in place. Returns each loss."""
    blocks, scaling = equations.data.blocks, equations.scaling
    assert blocks is not None
    centre, last_size = scaling.centre, np.inf
    for _ in range(_MOST_STEPS):
        sums = blocks.reduce(partial(_residual_sums, coefs, intercepts, centre), operator.add)
        sums = sums[:, :-1] / sums[:, -1:]
        mean_residual = sums[:, -2] * equations.intercept
        whitened = (sums[:, :-2] * scaling.inverse) @ whitening.T
        change = whitened @ whitening
        size = np.abs(change).max(initial=0)
        if size > last_size / 2:
            return np.asarray(sums[:, -1] / 2)
        change *= scaling.inverse
        coefs += change
        intercepts += mean_residual - change @ centre
        if condition * size < np.abs(coefs * scaling.spread).max(initial=EPSILON) / 100:
            break
        last_size = size
    losses: Floats = (
        np.maximum(sums[:, -1] - np.vecdot(whitened, whitened) - mean_residual**2, 0) / 2
    )
    return losses


def _residual_sums(coefs: Floats, intercepts: Floats, centre: Floats, sample: Sample) -> Floats:
    """For each target: Σw·r·(x − centre) by column, then Σw·r, Σw·r² and Σw."""
    rows, columns = sample.matrix.shape
    step, weights = max(_STRIP, _CHUNK_VALUES // (columns + 1)), sample.row_weights()
    sums = np.empty((len(coefs), columns + 3))
    for target, coef in enumerate(coefs):
        partial_sums = np.zeros((2, columns + 2, _STRIP))
        for start in range(0, rows, step):
            checkpoint()
            chunk = slice(start, start + step)
            X, y = (
                sample.matrix.dense_rows(chunk),
                np.ascontiguousarray(sample.targets[chunk, target]),
            )
            _accumulate(
                X, y, weights[chunk], coef, intercepts[target], partial_sums[0], partial_sums[1]
            )
        _total(partial_sums[0], partial_sums[1], centre, sums[target])
    sums[:, -1] = weights.sum()
    return sums


@strict_kernel
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """(high + low) + a·b, with the rounding errors of the product and the sum added to `low`."""
    product = a * b
    total = high + product
    part = total - high
    return total, low + (((high - (total - part)) + (product - part)) + fma(a, b, -product))


@strict_kernel
def _accumulate(
    X: NDArray[Any],
    y: Floats,
    weights: Floats,
    coef: Floats,
    intercept: float,
    high: Floats,
    low: Floats,
) -> None:
    p = len(coef)
    strip = np.ones((p + 2, _STRIP))  # X transposed, then ones, then the residuals
    residual, error = strip[p + 1], np.empty(_STRIP)
    weighted = np.empty(_STRIP)
    for start in range(0, len(y), _STRIP):
        count = min(_STRIP, len(y) - start)
        for i in range(count):
            residual[i], error[i] = _add_product(y[start + i], 0.0, -1.0, intercept)
            for j in range(p):
                strip[j, i] = X[start + i, j]
        for j in range(p):
            factor = -coef[j]
            for i in range(count):
                residual[i], error[i] = _add_product(residual[i], error[i], factor, strip[j, i])
        for i in range(count):
            weight = weights[start + i]
            rounded, rest = _add_product(residual[i], 0.0, 1.0, error[i])
            residual[i] = rounded
            weighted[i], error[i] = _add_product(0.0, weight * rest, weight, rounded)
        for j in range(p + 2):
            for i in range(count):
                x = strip[j, i]
                high[j, i], low[j, i] = _add_product(
                    high[j, i], low[j, i] + x * error[i], x, weighted[i]
                )


@strict_kernel
def _total(high: Floats, low: Floats, centre: Floats, out: Floats) -> None:
    p = len(centre)
    for j in range(p + 2):
        for i in range(1, _STRIP):
            high[j, 0], low[j, 0] = _add_product(high[j, 0], low[j, 0] + low[j, i], 1.0, high[j, i])
    for j in range(p + 2):
        shift = -centre[j] if j < p else 0.0
        total, rest = _add_product(high[j, 0], low[j, 0] + shift * low[p, 0], shift, high[p, 0])
        out[j] = total + rest
