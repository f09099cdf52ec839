"""The loops of `models` for coupled scores. Every pack has one value for each lam.

Before an output's columns are swept, its `effects` e = Vδ give way to D⁻¹Ce, for the scores'
curvature C and its diagonal bound D. The difference waits in `apart`, and is put back afterwards.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.kernels import (
    BEND,
    MOMENTUM,
    RISE,
    clear_measures,
    judge,
    sweep_columns,
)
from riata.solvers.quadratic.sweeps.packs import Pack, Singles, filled, load, store
from riata.support.arrays import Indices
from riata.support.compiled import kernel, subroutine


class Scores(NamedTuple):
    """A pack for each row of each output, but `apart` and `means` serve one output at a time.

    For a chain of rows, `gains` and `scales` are those of its backward and forward means. For
    classes they are μ and 1/(1 − μ).
    """

    weights: Singles  # D
    gains: Singles
    scales: Singles
    effects: Singles
    last_effects: Singles
    apart: Singles
    means: Singles  # Σ μe over a row's classes; or room for what a chain's links need
    links: Indices
    strengths: Singles  # three packs for each link


@kernel
def run(
    starts: Indices,
    places: NDArray[Any],
    values: Singles,
    ends: Indices,
    means: Singles,
    terms: Singles,
    limits: Singles,
    table: Singles,
    scores: Scores,
    state: Singles,
    sweeps: int,
) -> tuple[int, bool]:
    """As `kernels.run`. Output k has the columns from ends[k] to ends[k + 1]."""
    columns = starts, places, values, scores.weights, means, False, terms, limits, table
    for count in range(sweeps):
        clear_measures(state)
        if len(ends) == 2:
            _open_chain(scores, load(state, MOMENTUM))
            sweep_columns(*columns, ends[0], ends[1], filled(0), scores.effects, state)
            _close_chain(scores, state)
        else:
            _lead_classes(scores, load(state, MOMENTUM))
            for k in range(len(ends) - 1):
                _open_class(scores, k)
                sweep_columns(*columns, ends[k], ends[k + 1], filled(0), scores.effects, state)
                _close_class(scores, k)
            _measure_classes(scores, state)
        if judge(state):
            return count + 1, True
    return sweeps, False


@subroutine
def _open_chain(scores: Scores, momentum: Pack) -> None:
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
def _close_chain(scores: Scores, state: Singles) -> None:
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
    _add_measures(state, rise, bend)


@subroutine
def _lead_classes(scores: Scores, momentum: Pack) -> None:
    _, shares, _, effects, last_effects, _, means, _, _ = scores
    for i in range(len(means)):
        mean = filled(0)
        for at in range(i, len(effects), len(means)):
            effect = load(effects, at)
            ahead = effect + momentum * (effect - load(last_effects, at))
            store(last_effects, at, effect)
            store(effects, at, ahead)
            mean += load(shares, at) * ahead
        store(means, i, mean)


@subroutine
def _open_class(scores: Scores, output: int) -> None:
    """D⁻¹Ce = (e − Σ μe)/(1 − μ)."""
    _, shares, scales, effects, _, apart, means, _, _ = scores
    for i in range(len(means)):
        at = output * len(means) + i
        effect, mean = load(effects, at), load(means, i)
        own = (effect - mean) * load(scales, at)
        store(effects, at, own)
        store(apart, i, effect - own)
        store(means, i, mean - load(shares, at) * effect)


@subroutine
def _close_class(scores: Scores, output: int) -> None:
    _, shares, _, effects, _, apart, means, _, _ = scores
    for i in range(len(means)):
        at = output * len(means) + i
        effect = load(effects, at) + load(apart, i)
        store(effects, at, effect)
        store(means, i, load(means, i) + load(shares, at) * effect)


@subroutine
def _measure_classes(scores: Scores, state: Singles) -> None:
    """By eᵀCe = Σ D(e − Σ μe)²/(1 − μ)."""
    weights, shares, scales, effects, last_effects, _, means, _, _ = scores
    rise = bend = filled(0)
    for i in range(len(means)):
        of_moves = filled(0)
        for at in range(i, len(effects), len(means)):
            of_moves += load(shares, at) * (load(effects, at) - load(last_effects, at))
        of_sums = load(means, i) + load(means, i) - of_moves
        for at in range(i, len(effects), len(means)):
            effect, last = load(effects, at), load(last_effects, at)
            move = effect - last - of_moves
            weighted = load(weights, at) * load(scales, at) * move
            rise, bend = rise + weighted * (effect + last - of_sums), bend + weighted * move
    _add_measures(state, rise, bend)


@subroutine
def _add_measures(state: Singles, twice_rise: Pack, bend: Pack) -> None:
    store(state, RISE, load(state, RISE) + filled(0.5) * twice_rise)
    store(state, BEND, load(state, BEND) + bend)
