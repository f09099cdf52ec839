"""Sweeps where each row's classes are coupled. Every pack has one value for each lam.

A row's curvature is C = w·(diag(μ) − μμᵀ). One class is swept at a time, under its own part
D = wμ(1 − μ) and on columns that are centred under D. It starts from D⁻¹Ce, for the scores' move e.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.arranging import fill_moments
from riata.solvers.quadratic.sweeps.kernels import sweep_columns
from riata.solvers.quadratic.sweeps.packs import (
    Pack,
    Singles,
    filled,
    larger,
    load,
    loadable,
    root,
    store,
)
from riata.solvers.quadratic.sweeps.state import MOMENTUM, add_measures, clear_measures, judge
from riata.solvers.quadratic.sweeps.steps import Run
from riata.support.arrays import Indices
from riata.support.compiled import inlined, kernel, subroutine

# Where 1 − μ is less than this, single precision could not divide by it.
_LEAST_REST = 1e-5


class ClassPacks(NamedTuple):
    shares: Singles  # μ, for each class and row
    effects: Singles  # e, likewise
    last_effects: Singles
    centring: Singles  # for each class, 1/√ΣD; or 0 if there are no intercepts
    row_weights: Singles  # w
    mixed: Singles  # Σ μe, for each row
    # For each row of the class that is being swept:
    weights: Singles  # D
    swept: Singles  # D⁻¹Ce, to which the sweep adds
    before: Singles

    def loadable(self) -> "ClassPacks":
        return ClassPacks(*map(loadable, self))


@kernel
def fill_class_moments(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    sets: Indices,
    firsts: Indices,
    scores: ClassPacks,
    intercept: bool,
    means: Singles,
    diagonal: Singles,
) -> None:
    """Class k has the columns of sets[firsts[k]:firsts[k + 1]], and then one for its intercept.

    That one stores no values. With c = −√ΣD, it moves every score through the level alone.
    """
    weights, rows = scores.weights, len(scores.weights)
    for k in range(len(firsts) - 1):
        total, own = filled(0), sets[firsts[k] : firsts[k + 1]]
        for i in range(rows):
            share = load(scores.shares, k * rows + i)
            store(weights, i, load(scores.row_weights, i) * share * _rest(share))
            total += load(weights, i)
        centring = filled(1.0 if intercept else 0.0) / root(total)
        store(scores.centring, k, centring)
        fill_moments(
            starts, places, values, own, weights, scores.centring[k : k + 1], means, diagonal
        )
        store(means, own[-1], filled(0) - total * centring)
        store(diagonal, own[-1], total)


@kernel
def run_on_classes(
    places: NDArray[Any] | None,
    sets: Indices,
    firsts: Indices,
    scores: ClassPacks,
    run: Run,
    sweeps: int,
) -> tuple[int, bool]:
    """As `kernels.run_on_rows`, on the columns of `fill_class_moments`."""
    state, columns = run.state, (run, places, scores.weights, None)
    intercept = sets[:2].copy()
    for count in range(sweeps):
        clear_measures(state)
        _lead(scores, load(state, MOMENTUM))
        for k in range(len(firsts) - 1):
            own, centring = sets[firsts[k] : firsts[k + 1]], load(scores.centring, k)
            intercept[0], intercept[1], level = own[-1], own[-1] + 1, _open(scores, k) * centring
            raised = sweep_columns(*columns, own, level, scores.swept) - level
            raised += sweep_columns(*columns, intercept, level, scores.swept) - level
            _close(scores, k, raised * centring)
        _measure(scores, state)
        if judge(state):
            return count + 1, True
    return sweeps, False


@inlined
def _rest(share: Pack) -> Pack:
    return larger(filled(1) - share, filled(_LEAST_REST))


@subroutine
def _lead(scores: ClassPacks, momentum: Pack) -> None:
    shares, effects, last_effects, _, _, mixed, _, _, _ = scores
    for i in range(len(mixed)):
        mean = filled(0)
        for at in range(i, len(effects), len(mixed)):
            effect = load(effects, at)
            ahead = effect + momentum * (effect - load(last_effects, at))
            store(last_effects, at, effect)
            store(effects, at, ahead)
            mean += load(shares, at) * ahead
        store(mixed, i, mean)


@subroutine
def _open(scores: ClassPacks, output: int) -> Pack:
    """D⁻¹Ce = (e − Σ μe)/(1 − μ). Returns the sum of Ce."""
    shares, effects, _, _, row_weights, mixed, weights, swept, before = scores
    total = filled(0)
    for i in range(len(mixed)):
        at = output * len(mixed) + i
        share = load(shares, at)
        weight, rest = load(row_weights, i) * share, _rest(share)
        apart = load(effects, at) - load(mixed, i)
        total += weight * apart
        store(weights, i, weight * rest)
        store(swept, i, apart / rest)
        store(before, i, apart / rest)
    return total


@subroutine
def _close(scores: ClassPacks, output: int, fall: Pack) -> None:
    shares, effects, _, _, _, mixed, _, swept, before = scores
    for i in range(len(mixed)):
        at, change = output * len(mixed) + i, load(swept, i) - load(before, i) - fall
        store(effects, at, load(effects, at) + change)
        store(mixed, i, load(mixed, i) + load(shares, at) * change)


@subroutine
def _measure(scores: ClassPacks, state: Singles) -> None:
    """By eᵀCe = Σ wμ(e − Σ μe)²."""
    shares, effects, last_effects, _, row_weights, mixed, _, _, _ = scores
    rise = bend = filled(0)
    for i in range(len(mixed)):
        of_moves = filled(0)
        for at in range(i, len(effects), len(mixed)):
            of_moves += load(shares, at) * (load(effects, at) - load(last_effects, at))
        of_sums = load(mixed, i) + load(mixed, i) - of_moves
        for at in range(i, len(effects), len(mixed)):
            effect, last = load(effects, at), load(last_effects, at)
            move = effect - last - of_moves
            weighted = load(row_weights, i) * load(shares, at) * move
            rise, bend = rise + weighted * (effect + last - of_sums), bend + weighted * move
    add_measures(state, rise, bend)
