"""Gradient descent as the textbooks write it, with every epoch kept for study."""

import math
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.features.basis import as_columns, check_size
from riata.support.arrays import Floats, Indices, as_floats
from riata.support.checks import as_number, penalty_parts, whole_number
from riata.support.compiled import kernel
from riata.support.errors import ConvergenceWarning, InputError

_WORK_PER_CALL = 10**7  # About 10 ms, so that Ctrl-C is prompt.


@dataclass(frozen=True)
class Descent:
    """The weights and the objective after each epoch; `start` came before the first."""

    coefs: Floats
    objectives: Floats
    start: Floats
    step: float

    @property
    def coef(self) -> Floats:
        """The last weights."""
        return self.coefs[-1] if len(self.coefs) else self.start

    def predict(self, X: object) -> Floats:
        return as_columns(X, len(self.start)) @ self.coef


def descend(
    X: object,
    y: object,
    lam: float = 0.0,
    l1_ratio: float = 0.0,
    start: object = None,
    step: float | None = None,
    epochs: int = 1000,
    stochastic: bool = False,
    shuffle: bool = True,
    *,
    seed: int | None = 0,
) -> Descent:
    """Fixed steps down J(θ) = mean ½(y − θᵀx)² + lam·(l1_ratio·‖θ‖₁ + (1 − l1_ratio)/2·‖θ‖²).

    The columns are used as given, with no intercept and no stopping rule: `solve` is the call
    that finds the minimum. An epoch is one step on all rows or, if `stochastic`, one step on each
    row, each with the whole penalty. The L1 part is a soft threshold after the step, which gives
    exact zeros. The default `step` is one that cannot diverge.
    """
    X, y = as_columns(X), as_floats(y, "y")
    y = np.ascontiguousarray(y[:, 0]) if y.shape[1:] == (1,) else y
    rows, columns = X.shape
    if X.size == 0 or y.shape != (rows,):
        raise InputError(f"X has shape {X.shape} and y {y.shape}. Give one y for each row of X.")
    start = np.zeros(columns) if start is None else as_floats(start, "start").reshape(-1).copy()
    if len(start) != columns:
        raise InputError(f"start has {len(start)} weights, but X has {columns} columns.")
    l1, l2 = penalty_parts(lam, l1_ratio)
    step = _safe_step(X, l2, stochastic) if step is None else _positive(step)
    epochs = whole_number(epochs, "epochs", 1)
    try:
        check_size(epochs, columns + 1)
    except InputError:
        raise InputError(
            f"A history of {epochs:,} epochs of {columns:,} weights is too large to hold. "
            "Ask for fewer epochs."
        ) from None

    coefs, objectives, coef = np.empty((epochs, columns)), np.empty(epochs), start.copy()
    generator = np.random.default_rng(seed) if stochastic and shuffle else None
    batch = 1 if stochastic else rows
    stride = max(1, _WORK_PER_CALL // (X.size + 8 * rows))
    for first in range(0, epochs, stride):
        part = slice(first, first + stride)
        orders = np.tile(np.arange(rows), (len(coefs[part]) if generator else 1, 1))
        if generator:
            generator.permuted(orders, axis=1, out=orders)
        done = first + _run(X, y, orders, batch, step, l1, l2, coef, coefs[part], objectives[part])
        if done < min(part.stop, epochs):
            break

    # No sound run ends far above both its starting point and the zero model.
    if done < epochs or objectives[-1] > 100 * max(_objective(X, y, start, l1, l2), y @ y / rows):
        warnings.warn(
            f"Descent diverged with step={step:g}; the history has {done} epochs. "
            f"A step of {_safe_step(X, l2, stochastic):.3g} is safe.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return Descent(coefs[:done], objectives[:done], start, step)


def _positive(step: float) -> float:
    if as_number(step, "step") <= 0:
        raise InputError(f"step is {step!r}. Give a finite number above 0.")
    return float(step)


def _safe_step(X: Floats, l2: float, stochastic: bool) -> float:
    """One over the greatest curvature that a step meets."""
    if max(X.max(), -X.min()) > 1e150:
        raise InputError("X has values beyond 1e150, whose squares overflow. Use larger units.")
    if stochastic:
        # A full step would fit each row in turn and jitter widely; a tenth averages over rows.
        curvature = 10 * (np.einsum("ij,ij->i", X, X).max() + l2)
    else:
        gram = X.T @ X if len(X) >= X.shape[1] else X @ X.T
        curvature = np.linalg.eigvalsh(gram)[-1] / len(X) + l2
    return float(1 / curvature) if curvature > 0 else 1.0


@kernel
def _run(
    X: Floats,
    y: Floats,
    orders: Indices,
    batch: int,
    step: float,
    l1: float,
    l2: float,
    coef: Floats,
    coefs: Floats,
    objectives: Floats,
) -> int:
    """θ ← soft(θ − step·(mean (θᵀx − y)·x + l2·θ), step·l1). Returns the finite epochs' count."""
    rows, columns = X.shape
    gradient = np.zeros(columns)
    threshold = step * l1
    for epoch in range(len(coefs)):
        order = orders[epoch % len(orders)]
        for first in range(0, rows, batch):
            for position in range(first, first + batch):
                i = order[position]
                residual = -y[i]
                for j in range(columns):
                    residual += X[i, j] * coef[j]
                residual /= batch
                for j in range(columns):
                    gradient[j] += residual * X[i, j]
            for j in range(columns):
                moved = coef[j] - step * (gradient[j] + l2 * coef[j])
                coef[j] = (
                    0.0 if abs(moved) <= threshold else moved - math.copysign(threshold, moved)
                )
                gradient[j] = 0.0
        objectives[epoch] = _objective(X, y, coef, l1, l2)
        if not math.isfinite(objectives[epoch]):
            return epoch
        for j in range(columns):
            coefs[epoch, j] = coef[j]
    return len(coefs)


@kernel
def _objective(X: Floats, y: Floats, coef: Floats, l1: float, l2: float) -> float:
    squares, penalty = 0.0, 0.0
    for i in range(len(y)):
        residual = -y[i]
        for j in range(len(coef)):
            residual += X[i, j] * coef[j]
        squares += residual * residual
    for weight in coef:
        penalty += l1 * abs(weight) + l2 / 2 * weight * weight
    return squares / (2 * len(y)) + penalty


class WeightDecay(NamedTuple):
    """A weight under each penalty; entry k is its value after k steps."""

    l1: Floats
    l2: Floats


def weight_decay(start: float = 1.0, step: float = 0.1, iterations: int = 10) -> WeightDecay:
    """A weight that feels only its penalty, |w| or w².

    An L1 step takes off `step` and stops at zero. An L2 step takes off the share 2·`step`, so the
    weight shrinks for ever without arriving.
    """
    k, step = np.arange(whole_number(iterations, "iterations", 0) + 1), _positive(step)
    return WeightDecay(
        np.sign(start) * np.maximum(abs(start) - k * step, 0), start * (1 - 2 * step) ** k
    )
