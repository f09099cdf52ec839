"""Sweeps where a chain couples the rows. Every pack has one value for each lam.

Before the columns are swept, the `effects` e = Vδ give way to D⁻¹Ce, for the scores' curvature C
and its diagonal bound D. The difference waits in `apart`, and is put back afterwards.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.kernels import sweep_columns
from riata.solvers.quadratic.sweeps.packs import Pack, Singles, filled, load, store
from riata.solvers.quadratic.sweeps.state import MOMENTUM, add_measures, clear_measures, judge
from riata.solvers.quadratic.sweeps.steps import Run
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine


class ChainPacks(NamedTuple):
    """A `Chain` and the scores' moves, with a pack for each row."""

    weights: Singles  # D
    backward: Singles
    forward: Singles
    effects: Singles
    last_effects: Singles
    apart: Singles
    spare: Singles  # room for what the links need
    links: Indices
    strengths: Singles  # three packs for each link


@kernel
def run_on_chain(
    places: NDArray[Any] | None, sets: Indices, scores: ChainPacks, run: Run, sweeps: int
) -> tuple[int, bool]:
    """As `kernels.run_on_rows`."""
    state = run.state
    for count in range(sweeps):
        clear_measures(state)
        _open_chain(scores, load(state, MOMENTUM))
        sweep_columns(run, places, scores.weights, None, sets, filled(0), scores.effects)
        _close_chain(scores, state)
        if judge(state):
            return count + 1, True
    return sweeps, False


@subroutine
def _open_chain(scores: ChainPacks, momentum: Pack) -> None:
    """Carry e ahead; then D⁻¹Ce = e − FBe, with the running means of `Chain`."""
    _, backward, forward, effects, last_effects, apart, spare, links, strengths = scores
    mean = filled(0)
    for i in range(len(effects) - 1, -1, -1):
        effect = load(effects, i)
        ahead = effect + momentum * (effect - load(last_effects, i))
        store(last_effects, i, effect)
        store(effects, i, ahead)
        mean += load(backward, i) * (ahead - mean)
        store(apart, i, mean)
        if len(links):
            store(spare, i, filled(0))
    for pair in range(len(links)):
        gap = load(apart, links[pair, 0]) - load(apart, links[pair, 1])
        for end in range(2):
            row = links[pair, end]
            store(spare, row, load(spare, row) + load(strengths, 3 * pair + 1 + end) * gap)
    for i in range(len(effects)):
        mean += load(forward, i) * (load(apart, i) - mean)
        if len(links):
            mean += load(spare, i)
        store(apart, i, mean)
        store(effects, i, load(effects, i) - mean)


@subroutine
def _close_chain(scores: ChainPacks, state: Singles) -> None:
    """Put e back, and measure its move by eᵀCe = Σ Dᵢ(1 − backwardᵢ)(eᵢ − mᵢ₊₁)²."""
    weights, backward, _, effects, last_effects, apart, spare, links, strengths = scores
    of_moves = of_sums = rise = bend = filled(0)
    for i in range(len(effects) - 1, -1, -1):
        effect, last = load(effects, i) + load(apart, i), load(last_effects, i)
        store(effects, i, effect)
        move, total, gain = effect - last - of_moves, effect + last - of_sums, load(backward, i)
        of_moves, of_sums = of_moves + gain * move, of_sums + gain * total
        weighted = load(weights, i) * (move - gain * move)
        rise, bend = rise + weighted * total, bend + weighted * move
        if len(links):
            store(apart, i, of_moves)
            store(spare, i, of_sums)
    for pair in range(len(links)):
        first, second = links[pair, 0], links[pair, 1]
        move, total = (
            load(apart, first) - load(apart, second),
            load(spare, first) - load(spare, second),
        )
        weighted = load(strengths, 3 * pair) * move
        rise, bend = rise + weighted * total, bend + weighted * move
    add_measures(state, rise, bend)
