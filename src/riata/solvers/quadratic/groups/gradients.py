"""Conjugate gradients for groups, where too many columns are active to factor.

They work on b = l1·β, laid out in `Layers`. A group of norm N along the unit vector u bends
the objective by lam·(I − uuᵀ)/N, which with the diagonal of H is the preconditioner. A group that
the expected step would carry past zero aims to land on it instead. Each step is the exact minimum
along its direction, so the objective always falls. Several lams share each product with H.
"""

import numpy as np

from riata.objective.certificate import violation_scale
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.groups.layers import (
    Layers,
    add_scaled,
    group_dots,
    output_dots,
    subtract_by_output,
)
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
from riata.support.native import line_of
from riata.support.threads import checkpoint

# The expected step, as a multiple of the last.
_EXPECTED_STEP = 1.2
# Columns that share a common factor give H one eigenvalue far above the rest, which would double
# the iterations. Where it matters, this many products find it.
_POWER_STEPS = 2
# A group whose steps keep falling just short of zero is put there, once that moves its pull by less
# than this share of the threshold.
_NEGLIGIBLE = 1e-13
# The line search leaves this share of the slope, which takes it about two steps.
_SLOPE_LEFT, _MOST_SEARCHES = 1e-3, 40

# What is carried for each lam...
_SLOPE, _REACH, _LAST_STEP, _LIVE = range(4)
# ...for each of its coefficients...
_COEF, _PULL, _DIRECTION, _DIAGONAL, _COMMON = range(5)
# ...and for each of its groups: b·b, b·d and d·d for the direction d, whether it lands, and ΣHⱼⱼ.
_SQUARE, _OVERLAP, _LENGTH, _LANDING, _TRACE = range(5)
# What one iteration needs for each coefficient, and for each group.
_CHANGE, _DESCENT, _SCALED, _SHARES, _REST, _WEIGHTED = range(6)
_BEND, _TURN, _EXCESS, _NONZERO, _ENTRY, _FIRST, _SECOND = range(7)


def group_gradients(
    problem: Quadratic, lams: Floats, tolerances: Floats, most_iterations: int, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the iterations used, and whether all met the tolerance."""
    hessian, penalty = problem.hessian, problem.penalty
    assert isinstance(penalty, GroupNet)
    outputs = block_of(hessian)[1]
    layers = Layers.of(penalty, outputs)
    members, inverse, ridge = layers.members, layers.inverse, lams[:, None] * layers.ridge
    pulls, diagonal = problem.pulls_at(coefs), hessian.diagonal()
    diagonal = np.maximum(diagonal, 1e-12 * diagonal.max() + 1e-100)
    memory = np.zeros((len(lams), 5, len(members)))
    memory[:, _COEF] = coefs[:, members] / inverse
    memory[:, _PULL] = pulls[:, members] * inverse - ridge * memory[:, _COEF]
    memory[:, _DIAGONAL] = ridge + diagonal[members] * inverse**2
    memory[:, _COMMON] = _common_factor(problem, diagonal, len(lams))[:, members] * inverse
    sums = np.zeros((len(lams), 5, len(layers.largest)))
    sums[:, _TRACE] = np.bincount(layers.groups(), memory[0, _DIAGONAL])
    states = np.tile([0.0, 0.0, 0.5, 1.0], (len(lams), 1))
    directions, products = np.zeros(coefs.shape), np.zeros(coefs.shape)
    fixed = lams, tolerances, layers, problem.target_spread
    used, unsolved = 0, _iterate(memory, sums, states, directions, products, *fixed)
    while unsolved and used < most_iterations:
        checkpoint()
        # With several outputs, a lam that is solved would fill lanes that the others can use.
        if outputs > 1 and len(live := np.flatnonzero(states[:, _LIVE])) < len(lams):
            products[live] = hessian.product(directions[live])
        else:
            products = np.ascontiguousarray(hessian.product(directions))
        used, unsolved = used + 1, _iterate(memory, sums, states, directions, products, *fixed)
    coefs[:, members] = memory[:, _COEF] * inverse
    return used, not unsolved


def _common_factor(problem: Quadratic, diagonal: Floats, lams: int) -> Floats:
    """w = Hv/√(vᵀHv) for each output, with v from power iteration: wwᵀ is H's largest part."""
    shape = lams, block_of(problem.hessian)[1], -1
    image = np.broadcast_to(problem.linear, (lams, len(diagonal)))
    for _ in range(_POWER_STEPS):
        vector = image / diagonal
        image = problem.hessian.product(vector)
    sizes = np.vecdot(vector.reshape(shape), image.reshape(shape))[..., None]
    return np.asarray(image.reshape(shape) / np.sqrt(np.where(sizes > 0, sizes, np.inf))).reshape(
        lams, -1
    )


@kernel
def _iterate(
    memories: Floats,
    all_sums: Floats,
    states: Floats,
    directions: Floats,
    products: Floats,
    lams: Floats,
    tolerances: Floats,
    layers: Layers,
    target_spread: float,
) -> bool:
    """Step along each direction and choose the next; return whether any lam is unsolved."""
    members, inverse, ridge, largest = layers.members, layers.inverse, layers.ridge, layers.largest
    scratch, notes, unsolved = np.empty((6, len(members))), np.empty((7, len(largest))), False
    change, scaled, breaches = scratch[_CHANGE], scratch[_SCALED], notes[_FIRST]
    for k, lam in enumerate(lams):
        memory, sums, state, product = memories[k], all_sums[k], states[k], products[k]
        if not state[_LIVE]:
            continue
        coef, pull, direction = memory[_COEF], memory[_PULL], memory[_DIRECTION]
        curvature = step = 0.0
        for i in range(len(members)):
            change[i] = product[members[i]]
        for i in range(len(members)):
            change[i] = change[i] * inverse[i] + lam * ridge[i] * direction[i]
            curvature += direction[i] * change[i]
        if state[_SLOPE] > 0:
            state[_LAST_STEP] = _best_step(sums, largest, lam, curvature, state)
            step = min(state[_LAST_STEP], state[_REACH])
        for i in range(len(members)):
            coef[i] += step * direction[i]
            pull[i] -= step * change[i]
        _measure_groups(memory, sums, layers, lam, step == state[_REACH], notes)
        curvature += _descend(memory, layers.ends, notes, scratch)

        breaching = False
        for g in range(len(largest)):
            scale = violation_scale(lam * largest[g], target_spread) / (largest[g] or 1.0)
            if breaches[g] > (tolerances[k] * scale) ** 2:
                breaching = True
                break
        if breaching:
            _precondition(memory, layers, notes, scratch)
            overlap = 0.0
            for i in range(len(members)):
                overlap += scaled[i] * change[i]
            momentum = max(-overlap / curvature, 0.0) if curvature > 0 else 0.0
            for attempt in range(3):
                _aim(memory, scratch, momentum, layers, notes, sums, state)
                if state[_SLOPE] > 0:
                    break
                # Start afresh; and failing that, let each group go downhill on its own.
                momentum = 0.0
                for i in range(len(members) if attempt else 0):
                    if scratch[_SHARES, i]:
                        scaled[i] = scratch[_SHARES, i] * scratch[_DESCENT, i]
        state[_LIVE], unsolved, out = breaching, unsolved or breaching, directions[k]
        for i in range(len(members)):
            out[members[i]] = direction[i] * inverse[i] * breaching
    return unsolved


@subroutine
def _measure_groups(
    memory: Floats, sums: Floats, layers: Layers, lam: float, landed: bool, notes: Floats
) -> None:
    """Which groups are nonzero, with the bend lam/N and b·d/N² of those.

    Each of the others has the share of its pull that is in excess, and its step along that pull.
    """
    ends, largest, diagonal = layers.ends, layers.largest, memory[_DIAGONAL]
    squares, landing, reaches, stiffness = (
        sums[_SQUARE],
        sums[_LANDING],
        notes[_FIRST],
        notes[_SECOND],
    )
    bends, turns, excesses = notes[_BEND], notes[_TURN], notes[_EXCESS]
    nonzero, entries, traces = notes[_NONZERO], notes[_ENTRY], sums[_TRACE]
    group_dots(memory[_COEF], memory[_COEF], ends, squares)
    group_dots(memory[_COEF], memory[_DIRECTION], ends, turns)
    group_dots(memory[_PULL], memory[_PULL], ends, reaches)
    group_dots(memory[_PULL], memory[_PULL], ends, stiffness, diagonal)
    for g in range(len(largest)):
        threshold = lam if largest[g] > 0 else 0.0
        gone = (landed & (landing[g] > 0)) | (
            squares[g] * traces[g] ** 2 < (_NEGLIGIBLE * threshold) ** 2
        )
        squares[g] = 0.0 if gone else squares[g]
    for g in range(len(largest)):
        threshold, square = lam if largest[g] > 0 else 0.0, squares[g]
        inverse = 1 / np.sqrt(square if square > 0 else reaches[g])
        bends[g] = threshold * inverse
        turns[g] = turns[g] * inverse * inverse if square > 0 else 0.0
    for g in range(len(largest)):
        square, bend = squares[g], bends[g]
        excess = 1 - bend if bend < 1 else 0.0
        entries[g] = excess * reaches[g] / stiffness[g] if (square == 0) & (excess > 0) else 0.0
        excesses[g] = 1.0 if square > 0 else excess
    for g in range(len(largest)):
        nonzero[g], bends[g] = squares[g] > 0, bends[g] if squares[g] > 0 else 0.0


@subroutine
def _descend(memory: Floats, ends: Indices, notes: Floats, scratch: Floats) -> float:
    """Each group's steepest descent, with its square in `_FIRST`.

    The change in the pull gains the bend of the norms. Returns what that adds to the curvature.
    """
    bends, turns, excesses, nonzero = notes[_BEND], notes[_TURN], notes[_EXCESS], notes[_NONZERO]
    curvature = 0.0
    for a in range(len(ends) - 1):
        first, count = ends[a], ends[a + 1] - ends[a]
        coef, direction = line_of(memory, _COEF, first), line_of(memory, _DIRECTION, first)
        pull, diagonal = line_of(memory, _PULL, first), line_of(memory, _DIAGONAL, first)
        change, descent = line_of(scratch, _CHANGE, first), line_of(scratch, _DESCENT, first)
        shares = line_of(scratch, _SHARES, first)
        for g in range(count):
            coef[g] *= nonzero[g]
            direction[g] *= nonzero[g]
        for g in range(count):
            descent[g] = excesses[g] * pull[g] - bends[g] * coef[g]
            shares[g] = nonzero[g] / (diagonal[g] + bends[g])
        for g in range(count):
            across = direction[g] - turns[g] * coef[g]
            change[g] += bends[g] * across
            curvature += bends[g] * across * across
    group_dots(scratch[_DESCENT], scratch[_DESCENT], ends, notes[_FIRST])
    return curvature


@subroutine
def _precondition(memory: Floats, layers: Layers, notes: Floats, scratch: Floats) -> None:
    """scaled = MᵀP⁻¹M·descent on the nonzero groups, where P = diag(H) + bend·(I − uuᵀ).

    With S = diag(shares), M = I − α·wwᵀS shrinks the common factor w by √(1 + wᵀSw).
    """
    coef, diagonal, common, ends = memory[_COEF], memory[_DIAGONAL], memory[_COMMON], layers.ends
    descent, shares, scaled = scratch[_DESCENT], scratch[_SHARES], scratch[_SCALED]
    weighted, rest, radial, yielding = (
        scratch[_WEIGHTED],
        scratch[_REST],
        notes[_FIRST],
        notes[_SECOND],
    )
    for i in range(len(coef)):
        weighted[i], scaled[i] = common[i] * shares[i], descent[i]
    alphas = output_dots(weighted, common, layers)
    for k in range(len(alphas)):
        alphas[k] = 1 / (1 + alphas[k] + np.sqrt(1 + alphas[k]))
    subtract_by_output(alphas, output_dots(weighted, descent, layers), common, layers, scaled)
    for i in range(len(coef)):
        scaled[i] *= shares[i]
        rest[i] = shares[i] * coef[i]
    group_dots(coef, scaled, ends, radial)
    group_dots(rest, coef, ends, yielding, diagonal)
    bends = notes[_BEND]
    for g in range(len(radial)):
        radial[g] = radial[g] * bends[g] / yielding[g] if yielding[g] > 0 else 0.0
    add_scaled(radial, rest, ends, scaled)
    subtract_by_output(alphas, output_dots(common, scaled, layers), weighted, layers, scaled)
    add_scaled(notes[_ENTRY], memory[_PULL], ends, scaled)


@subroutine
def _best_step(sums: Floats, largest: Floats, lam: float, curvature: float, state: Floats) -> float:
    """Where the slope along the direction is 0: by Newton's method, kept within a bracket."""
    step, low, high, level = 0.0, 0.0, np.inf, 0.0
    squares, overlaps, lengths = sums[_SQUARE], sums[_OVERLAP], sums[_LENGTH]
    for search in range(_MOST_SEARCHES):
        rise = bend = 0.0
        for g in range(len(squares)):
            square, overlap, length = squares[g], overlaps[g], lengths[g]
            inverse = 1 / np.sqrt(
                max(square + step * (2 * overlap + step * length), 1e-16 * square)
            )
            inverse = inverse if (square > 0) & (largest[g] > 0) else 0.0
            rise += (overlap + step * length) * inverse
            bend += max(square * length - overlap * overlap, 0.0) * inverse * inverse * inverse
        level = level if search else rise
        slope = state[_SLOPE] - step * curvature - lam * (rise - level)
        if abs(slope) <= _SLOPE_LEFT * state[_SLOPE]:
            break
        low, high = (step, high) if slope > 0 else (low, step)
        bend = curvature + lam * bend
        # Along a null direction only a group's norm ends the step.
        step += slope / bend if bend > 0 else 1e3 * state[_LAST_STEP]
        step = step if low < step < high else (low + high) / 2
    return step


@subroutine
def _aim(
    memory: Floats,
    scratch: Floats,
    momentum: float,
    layers: Layers,
    notes: Floats,
    sums: Floats,
    state: Floats,
) -> None:
    """Set the next direction, the objective's slope along it, and the longest step it allows."""
    coef, direction, ends = memory[_COEF], memory[_DIRECTION], layers.ends
    descent, scaled, largest = scratch[_DESCENT], scratch[_SCALED], layers.largest
    squares, overlaps, lengths, landing = (
        sums[_SQUARE],
        sums[_OVERLAP],
        sums[_LENGTH],
        sums[_LANDING],
    )
    expected, slope, state[_REACH] = _EXPECTED_STEP * state[_LAST_STEP], 0.0, np.inf
    for i in range(len(coef)):
        direction[i] = scaled[i] + momentum * direction[i]
    group_dots(coef, direction, ends, overlaps)
    group_dots(direction, direction, ends, lengths)
    for g in range(len(largest)):
        landing[g] = 0.0
        if (overlaps[g] * expected < -squares[g]) & (largest[g] > 0):
            outward, size = 0.0, 0
            while size < len(ends) - 1 and ends[size] + g < ends[size + 1]:
                outward, size = outward + coef[ends[size] + g] * descent[ends[size] + g], size + 1
            landing[g], overlaps[g], lengths[g] = outward < 0, 0.0, 0.0  # Uphill, the group waits.
            for a in range(size):
                direction[ends[a] + g] = -coef[ends[a] + g] / expected * landing[g]
            state[_REACH] = expected if landing[g] else state[_REACH]
    for i in range(len(coef)):
        slope += direction[i] * descent[i]
    state[_SLOPE] = slope
