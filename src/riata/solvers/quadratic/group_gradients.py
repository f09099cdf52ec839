"""Conjugate gradients for groups, where too many columns are active to factor.

They work on b = l1·β, in the order of the groups. A group of norm N along the unit vector u bends
the objective by lam·(I − uuᵀ)/N, which with the diagonal of H is the preconditioner. A group that
the expected step would carry past zero aims to land on it instead. Each step is the exact minimum
along its direction, so the objective always falls. Several lams share each product with H.
"""

import numpy as np

from riata.objective.certificate import violation_scale
from riata.objective.penalties.group_net import GroupNet
from riata.solvers.quadratic.problem import Quadratic, block_of
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel, subroutine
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
_COEF, _PULL, _DIRECTION, _RIDGE, _DIAGONAL, _COMMON = range(6)
# ...and for each of its groups: b·b, b·d and d·d for the direction d, whether it lands, and lam/N.
_SQUARE, _OVERLAP, _LENGTH, _LANDING, _BEND = range(5)


def group_gradients(
    problem: Quadratic, lams: Floats, tolerances: Floats, most_iterations: int, coefs: Floats
) -> tuple[int, bool]:
    """Improve `coefs` in place. Returns the iterations used, and whether all met the tolerance."""
    hessian, penalty = problem.hessian, problem.penalty
    assert isinstance(penalty, GroupNet)
    l1, l2, members, starts = penalty.arrays
    inverse, outputs = 1 / np.where(l1 > 0, l1, 1)[members], block_of(hessian)[1]
    pulls, diagonal = problem.linear - hessian.product(coefs), hessian.diagonal()
    diagonal = np.maximum(diagonal, 1e-12 * diagonal.max() + 1e-100)
    memory = np.zeros((len(lams), 6, len(members)))
    memory[:, _COEF] = coefs[:, members] / inverse
    memory[:, _RIDGE] = lams[:, None] * (l2[members] * inverse**2)
    memory[:, _PULL] = pulls[:, members] * inverse - memory[:, _RIDGE] * memory[:, _COEF]
    memory[:, _DIAGONAL] = memory[:, _RIDGE] + diagonal[members] * inverse**2
    memory[:, _COMMON] = _common_factor(problem, diagonal, len(lams))[:, members] * inverse
    sums = np.zeros((len(lams), len(starts) - 1, 5))
    states = np.tile([0.0, 0.0, 0.5, 1.0], (len(lams), 1))
    directions, products = np.zeros(coefs.shape), np.zeros(coefs.shape)
    largest, owners = np.maximum.reduceat(l1[members], starts[:-1]), members * outputs // len(l1)
    fixed = (
        lams,
        tolerances,
        members,
        starts,
        inverse,
        largest,
        owners,
        outputs,
        problem.target_spread,
    )
    used, unsolved = 0, _iterate(memory, sums, states, directions, products, *fixed)
    while unsolved and used < most_iterations:
        checkpoint()
        # With several outputs, a lam that is solved would fill lanes that the others can use.
        live = np.flatnonzero(states[:, _LIVE]) if outputs > 1 else slice(None)
        products[live] = hessian.product(directions[live])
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
    members: Indices,
    starts: Indices,
    inverse: Floats,
    largest: Floats,
    owners: Indices,
    outputs: int,
    target_spread: float,
) -> bool:
    """Step along each direction and choose the next; return whether any lam is unsolved."""
    scratch, unsolved = np.empty((4, len(members))), False
    change, descent, scaled, shares = scratch[0], scratch[1], scratch[2], scratch[3]
    for k, lam in enumerate(lams):
        memory, sums, state = memories[k], all_sums[k], states[k]
        if not state[_LIVE]:
            continue
        coef, pull, direction = memory[_COEF], memory[_PULL], memory[_DIRECTION]
        ridge, diagonal = memory[_RIDGE], memory[_DIAGONAL]
        curvature = step = 0.0
        for i in range(len(members)):
            change[i] = products[k, np.uintp(members[i])] * inverse[i] + ridge[i] * direction[i]
            curvature += direction[i] * change[i]
        if state[_SLOPE] > 0:
            state[_LAST_STEP] = _best_step(sums, largest, lam, curvature, state)
            step = min(state[_LAST_STEP], state[_REACH])
        for i in range(len(members)):
            coef[i] += step * direction[i]
            pull[i] -= step * change[i]

        # Each group's steepest descent. `change` and `curvature` gain the bend of its norm.
        breaching = False
        for g in range(len(largest)):
            first, stop = np.uintp(starts[g]), np.uintp(starts[g + 1])
            if sums[g, _LANDING] and step == state[_REACH]:
                for i in range(first, stop):
                    coef[i] = 0.0
            threshold = lam if largest[g] > 0 else 0.0
            square = reach = turn = effect = breach = 0.0
            for i in range(first, stop):
                square, reach = square + coef[i] * coef[i], reach + pull[i] * pull[i]
                turn, effect = turn + coef[i] * direction[i], effect + (diagonal[i] * coef[i]) ** 2
            if square > 0 and effect < (_NEGLIGIBLE * threshold) ** 2:
                square = 0.0
                for i in range(first, stop):
                    coef[i] = 0.0
            sums[g, _SQUARE] = square
            if square > 0:
                bend = sums[g, _BEND] = threshold / np.sqrt(square)
                turn /= square
                for i in range(first, stop):
                    descent[i], shares[i] = pull[i] - bend * coef[i], 1 / (diagonal[i] + bend)
                    across = direction[i] - turn * coef[i]
                    change[i] += bend * across
                    curvature += bend * across * across
                    breach += descent[i] * descent[i]
            else:
                excess = stiffness = 0.0
                if reach > threshold * threshold:
                    excess = 1 - threshold / np.sqrt(reach)
                    for i in range(first, stop):
                        stiffness += diagonal[i] * pull[i] * pull[i]
                breach, share = reach * excess * excess, excess and excess * reach / stiffness
                for i in range(first, stop):
                    descent[i], scaled[i] = excess * pull[i], share * pull[i]
                    shares[i] = direction[i] = 0.0
            if not breaching:
                scale = violation_scale(lam * largest[g], target_spread) / (largest[g] or 1.0)
                breaching = breach > (tolerances[k] * scale) ** 2

        if breaching:
            _precondition(memory, sums, starts, owners, outputs, descent, shares, scaled)
            overlap = 0.0
            for i in range(len(members)):
                overlap += scaled[i] * change[i]
            momentum = max(-overlap / curvature, 0.0) if curvature > 0 else 0.0
            for attempt in range(3):
                _aim(coef, descent, scaled, momentum, starts, largest, direction, sums, state)
                if state[_SLOPE] > 0:
                    break
                # Start afresh; and failing that, let each group go downhill on its own.
                momentum = 0.0
                for i in range(len(members) if attempt else 0):
                    scaled[i] = shares[i] * descent[i] if shares[i] else scaled[i]
        state[_LIVE], unsolved = breaching, unsolved or breaching
        for i in range(len(members)):
            directions[k, np.uintp(members[i])] = direction[i] * inverse[i] * breaching
    return unsolved


@subroutine
def _precondition(
    memory: Floats,
    sums: Floats,
    starts: Indices,
    owners: Indices,
    outputs: int,
    descent: Floats,
    shares: Floats,
    scaled: Floats,
) -> None:
    """scaled = MᵀP⁻¹M·descent on the nonzero groups, where P = diag(H) + bend·(I − uuᵀ).

    With S = diag(shares), M = I − α·wwᵀS shrinks the common factor w by √(1 + wᵀSw).
    """
    coef, diagonal, common = memory[_COEF], memory[_DIAGONAL], memory[_COMMON]
    totals, scratch = np.zeros((3, outputs)), np.empty((3, len(coef)))
    alphas, before, after = totals[0], totals[1], totals[2]
    weighted, moving, rest = scratch[0], scratch[1], scratch[2]
    for i in range(len(coef)):
        weighted[i], moving[i] = common[i] * shares[i], common[i] if shares[i] > 0 else 0.0
        rest[i] = descent[i]
    _dots(weighted, common, owners, alphas)
    _dots(weighted, descent, owners, before)
    for k in range(outputs):
        alphas[k] = 1 / (1 + alphas[k] + np.sqrt(1 + alphas[k]))
    _subtract(alphas, before, common, owners, rest)
    for g in range(len(sums)):
        if sums[g, _SQUARE] > 0:
            first, stop = np.uintp(starts[g]), np.uintp(starts[g + 1])
            radial = yielding = 0.0
            for i in range(first, stop):
                radial += coef[i] * shares[i] * rest[i]
                yielding += coef[i] * shares[i] * coef[i] * diagonal[i]
            radial *= sums[g, _BEND] / yielding
            for i in range(first, stop):
                scaled[i] = shares[i] * (rest[i] + radial * coef[i])
    _dots(moving, scaled, owners, after)
    _subtract(alphas, after, weighted, owners, scaled)


@subroutine
def _dots(left: Floats, right: Floats, owners: Indices, totals: Floats) -> None:
    """Add each output's part of left·right to its total. For a single output this vectorizes."""
    if len(totals) == 1:
        total = 0.0
        for i in range(len(left)):
            total += left[i] * right[i]
        totals[0] += total
    else:
        for i in range(len(left)):
            totals[np.uintp(owners[i])] += left[i] * right[i]


@subroutine
def _subtract(alphas: Floats, totals: Floats, vector: Floats, owners: Indices, out: Floats) -> None:
    """out −= α·total·vector, each entry with its own output's α and total."""
    if len(totals) == 1:
        amount = alphas[0] * totals[0]
        for i in range(len(out)):
            out[i] -= amount * vector[i]
    else:
        for i in range(len(out)):
            out[i] -= alphas[np.uintp(owners[i])] * totals[np.uintp(owners[i])] * vector[i]


@subroutine
def _best_step(sums: Floats, largest: Floats, lam: float, curvature: float, state: Floats) -> float:
    """Where the slope along the direction is 0: by Newton's method, kept within a bracket."""
    step, low, high, level = 0.0, 0.0, np.inf, 0.0
    for search in range(_MOST_SEARCHES):
        rise = bend = 0.0
        for g in range(len(sums)):
            square, overlap, length = sums[g, _SQUARE], sums[g, _OVERLAP], sums[g, _LENGTH]
            if square > 0 and largest[g] > 0 and not sums[g, _LANDING]:
                now = max(square + step * (2 * overlap + step * length), 1e-16 * square)
                inverse = 1 / np.sqrt(now)
                rise += (overlap + step * length) * inverse
                bend += max(square * length - overlap * overlap, 0.0) * inverse / now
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
    coef: Floats,
    descent: Floats,
    scaled: Floats,
    momentum: float,
    starts: Indices,
    largest: Floats,
    direction: Floats,
    sums: Floats,
    state: Floats,
) -> None:
    """Set the next direction, the objective's slope along it, and the longest step it allows."""
    expected, slope = _EXPECTED_STEP * state[_LAST_STEP], 0.0
    state[_REACH] = np.inf
    for i in range(len(coef)):
        direction[i] = scaled[i] + momentum * direction[i]
    for g in range(len(sums)):
        first, stop = np.uintp(starts[g]), np.uintp(starts[g + 1])
        overlap = length = 0.0
        for i in range(first, stop):
            overlap, length = overlap + coef[i] * direction[i], length + direction[i] * direction[i]
        landing = largest[g] > 0 and overlap * expected < -sums[g, _SQUARE]
        if landing:
            outward = 0.0
            for i in range(first, stop):
                outward += coef[i] * descent[i]
            landing, overlap, length = outward < 0, 0.0, 0.0  # If that is uphill, the group waits.
            for i in range(first, stop):
                direction[i] = -coef[i] / expected * landing
            state[_REACH] = expected if landing else state[_REACH]
        sums[g, _OVERLAP], sums[g, _LENGTH], sums[g, _LANDING] = overlap, length, landing
    for i in range(len(coef)):
        slope += direction[i] * descent[i]
    state[_SLOPE] = slope
