"""Cyclic coordinate descent: in turn, βⱼ ← soft(Hⱼⱼβⱼ + pullⱼ, lam·l1ⱼ) / (Hⱼⱼ + lam·l2ⱼ).

Sweeps soon find which coefficients are nonzero, but crawl along the valleys that correlated
columns make. So they alternate with ever longer runs of conjugate gradients.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.design import LocalBlocks, Standardized
from riata.design.gram import Hessian, ImplicitGram
from riata.objective.likelihood import Curvature
from riata.solvers.lines import Lines
from riata.solvers.quadratic.conjugate_gradients import conjugate_gradients
from riata.solvers.quadratic.problem import Quadratic
from riata.solvers.quadratic.proximal import soft_threshold, unsolved
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.errors import InputError
from riata.support.threads import checkpoint

_SWEEPS = 4
# Iterations in the first run of conjugate gradients. A run forgets the directions of the last, so
# hard problems need long ones: each is half as long again.
_FIRST_RUN = 12

_NOTHING = np.empty(0)


class _Block(NamedTuple):
    """Coefficients that are swept together, with their part of H.

    Either `lines` are that part, and there are no weights; or they are the columns of X, and it is
    ZᵀWZ. An intercept is an empty column with a mean of −1.
    """

    variables: slice
    lines: Lines
    weights: Floats | None = None  # one row for each lam
    mean: Floats = _NOTHING
    inverse: Floats = _NOTHING


def coordinate_descent(
    problem: Quadratic, lams: Floats, tolerances: Floats, most_iterations: int, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the iterations used, and whether all met the tolerance."""
    hessian, (l1, l2, lower, upper) = problem.hessian, problem.elastic_net
    blocks, used, run = _blocks(hessian), 0, _FIRST_RUN
    while used < most_iterations:
        for part, lines, weights, mean, inverse in blocks:
            pulls = np.ascontiguousarray(problem.linear - hessian.product(coefs))
            live = unsolved(problem, lams, tolerances, coefs, pulls)
            if not live.any():
                return used, True
            for k in np.flatnonzero(live):
                checkpoint()
                _sweep(
                    *lines, None if weights is None else weights[k % len(weights)], mean, inverse,
                    pulls[k, part], lams[k], l1[part], l2[part], lower[part], upper[part],
                    coefs[k, part],
                )  # fmt: skip
        iterations, _ = conjugate_gradients(problem, lams, tolerances, run, coefs)
        used, run = used + _SWEEPS + iterations, min(run + run // 2, most_iterations // 4)
    return used, False


def _blocks(hessian: Hessian) -> list[_Block]:
    if isinstance(hessian, ImplicitGram):
        design = hessian.design
        lines = Lines.of([design.matrix], by_row=False)
        return [_Block(slice(None), lines, hessian.weights[None], design.mean, design.inverse)]
    if not isinstance(hessian, Curvature):
        return [_Block(slice(None), Lines.dense(hessian.matrix()))]

    likelihood = hessian.likelihood
    curvatures = [likelihood.curvature(coef[None]).blocks for coef in hessian.coefs]
    in_memory = [each.blocks for each in curvatures if isinstance(each, LocalBlocks)]
    if not in_memory:
        raise InputError(
            'With this many columns, solver="coordinate" needs the rows in memory. '
            'Use solver="auto".'
        )
    weights = np.array([np.hstack([block.typical for block in blocks]) for blocks in in_memory])
    return [
        _with_intercept(
            part, [block.rows.designs[output].design for block in in_memory[0]], weights[:, output]
        )
        for output, part in enumerate(likelihood.parts)
    ]


def _with_intercept(part: slice, designs: list[Standardized], weights: Floats) -> _Block:
    lines = Lines.of([design.matrix for design in designs], by_row=False)
    lines = lines._replace(starts=np.append(lines.starts, lines.starts[-1]))
    return _Block(
        part, lines, weights, np.append(designs[0].mean, -1), np.append(designs[0].inverse, 1)
    )


@kernel
def _sweep(
    starts: Indices,
    places: NDArray[Any] | None,
    values: NDArray[Any],
    weights: Floats | None,
    mean: Floats,
    inverse: Floats,
    pull: Floats,
    lam: float,
    l1: Floats,
    l2: Floats,
    lower: Floats,
    upper: Floats,
    coef: Floats,
) -> None:
    """A few sweeps, from coefficients whose pulls are `pull`.

    After a change δ the pulls are less by Hδ. Given H, `effect` is Hδ itself. Given X, Zδ is
    effect − level, where effect = X·(inverse·δ): so centring never touches a zero of X.
    """
    effect = np.zeros(len(coef) if weights is None else len(weights))
    sums, diagonal = np.zeros(len(coef)), np.zeros(len(coef))
    total = level = weighted_effect = 0.0
    if weights is not None:
        for weight in weights:
            total += weight
    for sweep in range(_SWEEPS):
        for j in range(len(coef)):
            start, line = starts[j], values[starts[j] : starts[j + 1]]
            if weights is None:
                diagonal[j], lost = line[j], effect[j]
            else:
                overlap = first = second = 0.0
                for entry in range(len(line)):
                    i = entry if places is None else places[start + entry]
                    weighted = weights[i] * line[entry]
                    overlap += weighted * effect[i]
                    first += weighted
                    second += weighted * line[entry]
                if sweep == 0:
                    sums[j] = first
                    diagonal[j] = (second - mean[j] * (2 * first - mean[j] * total)) * inverse[
                        j
                    ] ** 2
                lost = overlap - level * sums[j] - mean[j] * (weighted_effect - level * total)
                lost *= inverse[j]
            if not diagonal[j] > 0:
                continue
            shrunk = soft_threshold(diagonal[j] * coef[j] + pull[j] - lost, lam * l1[j])
            best = min(max(shrunk / (diagonal[j] + lam * l2[j]), lower[j]), upper[j])
            change, coef[j] = best - coef[j], best
            if change == 0:
                continue
            if weights is not None:
                change *= inverse[j]
                level += change * mean[j]
                weighted_effect += change * sums[j]
            for entry in range(len(line)):
                effect[entry if places is None else places[start + entry]] += change * line[entry]
