"""The passes over rows that stochastic gradient descent makes, in sparse proximal SAGA's form.

Each step draws a row i, with chance pᵢ, and changes only the coefficients of its stored values:

    βⱼ ← prox(βⱼ + step · ((rᵢ − remembered rᵢ)·zᵢⱼ·wᵢ/pᵢ + pullⱼ/qⱼ))

r is the residual, pull is Σᵢ wᵢzᵢⱼ·(remembered rᵢ), and qⱼ is the chance that a step touches column
j. The step is unbiased and its noise vanishes at the optimum, so a constant step size converges.

Every kernel starts with X's `Lines`, and the centres and inverse spreads that turn x into z.
They take few slices, whose reference counts would cost more than a short row does.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.proximal import soft_threshold
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import LANES, prefetch

LOSS_NAMES = ("squared", "logistic", "multinomial", "poisson")
SQUARED, LOGISTIC, MULTINOMIAL, POISSON = range(4)

# The rows of the table of each coefficient's proximal step.
_STEP, _THRESHOLD, _SHRINKAGE, _LOWER, _UPPER = range(5)
# A row drawn at random is far off in memory, so its first values are fetched a few steps ahead. The
# rest of a long dense row is fetched as far ahead, in stretches short enough not to stall the loop.
_LOOKAHEAD, _FETCHED, _STRETCH = 4, np.uintp(512), np.uintp(128)
# With no more values than this, X stays in the cache anyway.
_CACHED_VALUES = 2**16


@kernel
def take_steps(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    centre: Floats,
    inverse: Floats,
    draws: Indices,
    row_state: Floats,
    loss: int,
    intercept: bool,
    step: float,
    shared_prox: Floats,
    own_prox: Floats | None,
    pulls: Floats,
    coefs: Floats,
    centred_intercepts: Floats,
) -> None:
    """One step for each draw. The second row of `centred_intercepts` is their pulls.

    `row_state` has wᵢ and wᵢ/pᵢ, then each output's target, offset and remembered residual.
    Without `own_prox` all coefficients share one unbounded step, which halves the values read.
    """
    outputs, last = len(coefs), len(draws) - 1
    scores = np.empty(outputs)
    threshold, shrinkage = shared_prox[_THRESHOLD], shared_prox[_SHRINKAGE]
    for turn in range(len(draws)):
        if len(values) > _CACHED_VALUES:
            _fetch(starts, places, values, row_state, draws, turn)
        i = np.uintp(draws[turn])
        start, next_start = np.uintp(starts[i]), np.uintp(starts[draws[min(turn + 1, last)]])
        length = np.uintp(starts[draws[turn] + 1]) - start
        for k in range(outputs):
            if places is not None or turn == 0:
                scores[k] = _score(start, length, places, values, centre, inverse, coefs, k)
            scores[k] += centred_intercepts[0, k] + row_state[i, 3 * k + 3]
        if loss != SQUARED:
            _to_means(loss, scores)
        for k in range(outputs):
            residual = row_state[i, 3 * k + 2] - scores[k]
            news, row_state[i, 3 * k + 4] = residual - row_state[i, 3 * k + 4], residual
            share, kick, score = row_state[i, 0] * news, step * row_state[i, 1] * news, 0.0
            for first in range(np.uintp(0), length, _STRETCH):
                ahead = first + _FETCHED
                if places is None:
                    for entry in range(ahead, min(ahead + _STRETCH, length), np.uintp(LANES)):
                        prefetch(values, next_start + entry)
                for entry in range(first, min(first + _STRETCH, length)):
                    j = entry if places is None else places[start + entry]
                    middle, unit, pull = centre[j], inverse[j], pulls[k, j]
                    value = (values[start + entry] - middle) * unit
                    if own_prox is None:
                        new = coefs[k, j] + kick * value + step * pull
                        new = soft_threshold(new, threshold) * shrinkage
                    else:
                        new = coefs[k, j] + kick * value + own_prox[_STEP, j] * pull
                        new = soft_threshold(new, own_prox[_THRESHOLD, j]) * own_prox[_SHRINKAGE, j]
                        new = min(max(new, own_prox[_LOWER, j]), own_prox[_UPPER, j])
                    if (
                        places is None
                    ):  # Dense rows line up, so the next is scored in the same loop.
                        score += (values[next_start + entry] - middle) * unit * new
                    coefs[k, j], pulls[k, j] = new, pull + share * value
            scores[k] = score
            if intercept:
                centred_intercepts[0, k] += kick + step * centred_intercepts[1, k]
                centred_intercepts[1, k] += share


@kernel
def squared_lengths(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    centre: Floats,
    inverse: Floats,
) -> Floats:
    """‖zᵢ‖² for each row."""
    lengths = np.empty(len(starts) - 1)
    for i in range(len(lengths)):
        start, line, total = starts[i], values[starts[i] : starts[i + 1]], 0.0
        for entry in range(len(line)):
            j = entry if places is None else places[start + entry]
            total += ((line[entry] - centre[j]) * inverse[j]) ** 2
        lengths[i] = total
    return lengths


@kernel
def squared_sums(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    centre: Floats,
    inverse: Floats,
    row_state: Floats,
    coefs: Floats,
    centred_intercepts: Floats,
) -> Floats:
    """For each target of a squared loss, the true pulls and then the loss, reading X only once."""
    sums = np.zeros((len(coefs), len(centre) + 1))
    for i in range(len(starts) - 1):
        start, length = np.uintp(starts[i]), np.uintp(starts[i + 1] - starts[i])
        for k in range(len(coefs) if row_state[i, 0] else 0):
            score = _score(start, length, places, values, centre, inverse, coefs, k)
            residual = row_state[i, 3 * k + 2] - centred_intercepts[k] - score
            share = row_state[i, 0] * residual
            for entry in range(length):
                j = entry if places is None else places[start + entry]
                sums[k, j] += share * ((values[start + entry] - centre[j]) * inverse[j])
            sums[k, len(centre)] += share * residual / 2
    return sums


@subroutine
def _score(
    start: np.uintp,
    length: np.uintp,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    centre: Floats,
    inverse: Floats,
    coefs: Floats,
    output: int,
) -> float:
    score = 0.0
    for entry in range(length):
        j = entry if places is None else places[start + entry]
        score += (values[start + entry] - centre[j]) * inverse[j] * coefs[output, j]
    return score


@subroutine
def _fetch(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    row_state: Floats,
    draws: Indices,
    turn: int,
) -> None:
    if turn + 2 * _LOOKAHEAD < len(draws):
        prefetch(starts, draws[turn + 2 * _LOOKAHEAD])
        i = draws[turn + _LOOKAHEAD]
        prefetch(row_state, i * row_state.shape[1])
        prefetch(row_state, (i + 1) * row_state.shape[1] - 1)
        for entry in range(starts[i], min(starts[i + 1], starts[i] + np.intp(_FETCHED)), LANES):
            prefetch(values, entry)
            if places is not None:
                prefetch(places, entry)


@subroutine
def _to_means(loss: int, scores: Floats) -> None:
    """`Loss.mean` for one row, in place."""
    if loss == LOGISTIC:
        scores[0] = 1 / (1 + np.exp(-scores[0]))
    elif loss == POISSON:
        scores[0] = np.exp(scores[0])
    else:
        top, total = scores[0], 0.0
        for score in scores:
            top = max(top, score)
        for k in range(len(scores)):
            scores[k] = np.exp(scores[k] - top)
            total += scores[k]
        for k in range(len(scores)):
            scores[k] /= total
