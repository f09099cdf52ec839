"""Products of one group's columns with packs, whether the columns are dense or sparse."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from riata.solvers.quadratic.sweeps.packs import (
    PACK,
    TILE,
    Singles,
    add_to_tile,
    dot_tile,
    filled,
    larger,
    load,
    load_tile,
    multiply_tiles,
    store,
    store_tile,
)
from riata.support.arrays import Floats, Indices
from riata.support.compiled import inlined, kernel

# Below any sum that matters; it keeps a division by zero away.
TINY = 1e-30


@inlined
def fill_dots(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    effects: Singles,
    first: int,
    stop: int,
    output: int,
    out: Singles,
) -> None:
    """out[output, c − first] = Σᵢ vᵢ·wᵢ·effects[output, i], for the column v of each number c."""
    base, at, whole = output * effects.shape[1], output * out.shape[1] - first, 0
    if places is None:
        whole = (starts[1] - starts[0]) // TILE * TILE
        for c in range(first, stop):
            store(out, at + c, filled(0))
        for top in range(0, whole, TILE):
            tile = load_tile(effects, base + top)
            if weights is not None:
                tile = multiply_tiles(tile, load_tile(weights, top))
            for c in range(first, stop):
                store(out, at + c, load(out, at + c) + dot_tile(values, c * starts[1] + top, tile))
    for c in range(first, stop):
        start, one, other = (
            starts[np.uintp(c)],
            filled(0),
            load(out, at + c) if places is None else filled(0),
        )
        for entry in range(start + whole, starts[np.uintp(c + 1)]):
            i = entry - start if places is None else np.intp(places[np.uintp(entry)])
            effect = (
                load(effects, base + i)
                if weights is None
                else load(effects, base + i) * load(weights, i)
            )
            one, other = other + filled(values[np.uintp(entry)]) * effect, one
        store(out, at + c, one + other)


@inlined
def add_columns(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    effects: Singles,
    first: int,
    stop: int,
    output: int,
    amounts: Singles,
) -> None:
    """effects[output, i] += Σ vᵢ·amounts[output, c − first], over the same columns."""
    base, at, whole = output * effects.shape[1], output * amounts.shape[1] - first, 0
    if places is None:
        whole = (starts[1] - starts[0]) // TILE * TILE
        for top in range(0, whole, TILE):
            tile = load_tile(effects, base + top)
            for c in range(first, stop):
                tile = add_to_tile(values, c * starts[1] + top, tile, load(amounts, at + c))
            store_tile(effects, base + top, tile)
    for c in range(first, stop):
        start, amount = starts[np.uintp(c)], load(amounts, at + c)
        for entry in range(start + whole, starts[np.uintp(c + 1)]):
            i = base + (entry - start if places is None else np.intp(places[np.uintp(entry)]))
            store(effects, i, load(effects, i) + filled(values[np.uintp(entry)]) * amount)


@kernel
def largest_eigenvalues(
    starts: Indices,
    places: NDArray[Any] | None,
    values: Singles,
    weights: Singles | None,
    means: Singles,
    diagonal: Singles,
    groups: Indices,
    trials: Singles,
    effects: Singles,
) -> Floats:
    """Of the correlations in each group, nearly: two steps of power iteration from the `trials`."""
    result, vector, image = np.ones(len(groups) - 1), np.empty_like(trials), np.empty_like(trials)
    for g in range(len(result)):
        first, stop = groups[g], groups[g + 1]
        if stop - first == 1:
            continue
        for c in range(stop - first):
            store(vector, c, load(trials, c))
        for _ in range(2):
            level = before = after = filled(TINY)
            add_columns(starts, places, values, effects, first, stop, 0, vector)
            fill_dots(starts, places, values, weights, effects, first, stop, 0, image)
            for entry in range(starts[first], starts[first + 1 if places is None else stop]):
                store(
                    effects, entry - starts[first] if places is None else places[entry], filled(0)
                )
            for c in range(first, stop):
                level += load(means, c) * load(vector, c - first)
            for c in range(first, stop):
                product = load(image, c - first) - load(means, c) * level
                scaled = product / larger(load(diagonal, c), filled(1e-12))
                before, after = before + product * load(vector, c - first), after + product * scaled
                store(vector, c - first, scaled)
            store(image, 0, after / before)
        for lane in range(PACK):
            result[g] = max(result[g], min(image[0, 0, lane], stop - first))
    return result
