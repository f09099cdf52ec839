"""Newton's steps for several lams in each pass: under one Hessian, or each under its own."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from riata.design.gram import Gram
from riata.solvers.newton.anderson import Anderson
from riata.solvers.newton.caution import Caution
from riata.solvers.newton.models import Models
from riata.solvers.newton.shared_hessians import SharedHessians
from riata.solvers.newton.swept import Rows
from riata.support.arrays import Floats, Indices
from riata.support.compiled import kernel
from riata.support.native import LANES
from riata.support.threads import checkpoint

# Steps that lams take together before those still unsolved are split in two. That gives a shared
# Hessian a better place, but is only a last resort where each lam has its own.
_SHARED_STEPS, _OWN_STEPS = 12, 60
# A large Hessian costs many passes, so it serves one more step for each this many coefficients.
_SIZE_PER_STEP = 25
# Under a shared Hessian, a lam whose violation grows by this factor has left the region where full
# steps are safe.
_DIVERGED = 10.0
# A step has gone too far if the objective climbs at its end at this share of the rate at which it
# fell at its start. It is then cut back, up to this often. Near the answer, those rates are noise.
_OVERSHOT, _MOST_CUTS, _NEAR = 0.5, 4, 1e-4
# A step under a lam's own Hessian cuts the violation by up to about this factor.
_ONE_STEP = 30
# The first lam's start would leave another a violation of about the ratio of the two. A guess with
# this many times that has carried on a jump in the path, and is dropped.
_WILD = 10
# A first step evaluates only this many lams. It is taken again, with a new Hessian, while that
# moves a coefficient by this much and costs less than a step: with this many for each lam.
_KNOTS, _MOST_SCOUTS, _SETTLED, _CHEAP_HESSIAN = 7, 4, 0.04, 6
# Where Hessians are that cheap, the lams are split at once if the last of those steps is still this
# long; or later, if three steps leave this share of the violation.
_LOST, _SLOW = 0.2, 0.1


class Found(NamedTuple):
    """The best point for each lam so far."""

    coefs: Floats
    pulls: Floats
    errors: Floats  # NaN for a rough answer that was not measured

    @classmethod
    def nothing(cls, starts: Floats) -> "Found":
        return cls(starts.copy(), np.empty(starts.shape), np.full(len(starts), np.inf))


def with_shared_hessian(
    models: Models,
    lams: Floats,
    starts: Floats,
    tolerance: float,
    scouting: bool,
    shared: SharedHessians | None = None,
) -> Found:
    """The gradients stay exact, and Anderson mixing makes up for the Hessian.

    Unless some are `shared` already, one is found for all the lams, perhaps by `scouting`.
    """
    found, live, worst = Found.nothing(starts), np.arange(len(lams)), list[float]()
    limit, cheap = 2 * models.longest_step(starts), starts.shape[1] <= _CHEAP_HESSIAN * len(lams)
    steps = min(_SHARED_STEPS + starts.shape[1] // _SIZE_PER_STEP, _OWN_STEPS)
    coefs, anderson = starts, Anderson(lams, models.penalty, steps)
    cheap &= shared is None
    if scouting:
        if (first := _scout(models, lams, starts, tolerance, cheap)) is None:
            return found
        hessian, linear, coefs = first
        shared = SharedHessians([hessian], [])
        anderson.follow(linear)
    for _ in range(steps):
        checkpoint()
        if not np.abs(coefs).max() <= limit:
            tame = np.abs(coefs).max(axis=1) <= limit
            if not tame.any():
                break
            live, coefs = live[tame], coefs[tame]
        middle = None if shared else len(coefs) // 2
        pulls, _, matrix = models.likelihood.evaluate(
            coefs, hessian_at=middle, rough=True, caution=Caution.at_first(models).level
        )
        errors = models.violations(pulls, coefs, lams[live])
        going = _note_progress(live, coefs, pulls, errors, tolerance, _DIVERGED, *found)
        if len(going) < len(live):
            if not len(going):
                break
            live, coefs, pulls = live[going], coefs[going], pulls[going]
        worst.append(errors.max())
        if cheap and len(live) >= LANES and len(worst) > 3 and worst[-1] > _SLOW * worst[-4]:
            break
        shared = shared or SharedHessians([models.held(matrix)], [])
        linear = anderson.next_linear(live, coefs, pulls, shared.product(live, coefs))
        coefs = shared.minimize(models, live, lams[live], linear, coefs, tolerance / 10)
    return found


def _scout(
    models: Models, lams: Floats, coefs: Floats, tolerance: float, cheap: bool
) -> tuple[Gram, Floats, Floats] | None:
    """The first step, from the pulls at a few lams: its Hessian, linear terms and answers.

    A linear term Hβ + pull(β) hardly depends on β, so it varies smoothly even where the path bends.
    None if those few do not settle.
    """
    knots, mixes = _knots(len(lams))
    own, middle, moves = coefs[knots], len(knots) // 2, [np.inf]
    alike = (own == own[0]).all()
    while True:
        seen, at = (own[:1], 0) if alike else (own, middle)
        pulls, _, matrix = models.likelihood.evaluate(seen, hessian_at=at, rough=True)
        hessian = models.held(matrix)
        linear = hessian.product(seen) + pulls
        if not cheap:
            break
        before, problem = own, models.quadratic(hessian, linear)
        own, alike = models.solver.minimize(problem, lams[knots], own, tolerance / 10), False
        moves.append(np.abs(own[middle] - before[middle]).max())
        longest = min(moves[-2], models.longest_step(before))
        if len(moves) > _MOST_SCOUTS or not _SETTLED * models.unit < moves[-1] < longest:
            break
    if cheap and not moves[-1] < _LOST * models.unit:
        return None
    linear = linear.repeat(len(lams), axis=0) if len(linear) == 1 else mixes @ linear
    problem, starts = models.quadratic(hessian, linear), mixes @ own if cheap else coefs
    return hessian, linear, models.solver.minimize(problem, lams, starts, tolerance / 10)


@lru_cache(maxsize=64)
def _knots(count: int) -> tuple[Indices, Floats]:
    """Evenly spread places among some lams, and the mixes of them that interpolate at each lam."""
    knots = np.linspace(0, count - 1, _KNOTS).round().astype(np.intp)
    mixes = [np.interp(np.arange(count), knots, unit) for unit in np.eye(_KNOTS)]
    return knots, np.column_stack(mixes)


class _Point(NamedTuple):
    coefs: Floats
    pulls: Floats
    errors: Floats
    scores: Floats  # These two have no values unless sweeps will need them.
    row_pulls: Floats

    @classmethod
    def at(cls, models: Models, lams: Floats, coefs: Floats, sweeping: bool) -> "_Point":
        if sweeping:
            pulls, rows = models.swept.evaluate(coefs)
        else:
            pulls = models.likelihood.evaluate(coefs).pulls
            rows = Rows(*np.empty((2, len(lams), 0)))
        return cls(coefs, pulls, models.violations(pulls, coefs, lams), *rows)


def with_own_hessians(models: Models, lams: Floats, coefs: Floats, tolerance: float) -> Found:
    """Each step is found by iterations, and cut back where it goes too far."""
    found, live = Found.nothing(coefs), np.arange(len(lams))
    sweeping = models.can_sweep(len(lams))
    point = _Point.at(models, lams, coefs, sweeping)
    if (wild := point.errors > _WILD * lams[0] / lams).any() and not wild[0]:
        point = _Point.at(models, lams, np.where(wild[:, None], coefs[0], coefs), sweeping)
    for _ in range(_OWN_STEPS):
        checkpoint()
        going = _note_progress(live, *point[:3], tolerance, np.inf, *found)
        if len(going) < len(live):
            if not len(going):
                break
            live, point = live[going], _Point(*(field[going] for field in point))
        if models.factors_instead or (sweeping and models.dense and not models.sweeps.chosen):
            break
        rows = Rows(*point[3:]) if sweeping else None
        proposal = models.propose(None, lams[live], *point[:3], tolerance, rows)
        if tolerance > models.final_tolerance and point.errors.max() < _ONE_STEP * tolerance:
            # A rough answer only tells the working set, by a pass that will measure it anyway.
            found.coefs[live], found.errors[live] = proposal, np.nan
            break
        point = _towards(models, lams[live], point, proposal, sweeping)
    return found


def _towards(models: Models, lams: Floats, old: _Point, coefs: Floats, sweeping: bool) -> _Point:
    """As far towards `coefs` as pays. The penalty's slope is taken as that of its chord."""
    steps, limit = coefs - old.coefs, models.longest_step(old.coefs)
    if not np.abs(steps).max() <= limit:
        steps = np.nan_to_num(steps, nan=0, posinf=0, neginf=0)
        steps *= limit / np.abs(steps).max(axis=1, keepdims=True).clip(limit)
        coefs = old.coefs + steps
    new = _Point.at(models, lams, coefs, sweeping)
    for _ in range(1 if sweeping else _MOST_CUTS):
        doubted = np.flatnonzero(~(new.errors < np.maximum(old.errors / 3, _NEAR)))
        if not len(doubted):
            break
        start, end, own_lams = old.coefs[doubted], new.coefs[doubted], lams[doubted]
        chord = models.penalty.value(own_lams, end) - models.penalty.value(own_lams, start)
        falling = np.vecdot(old.pulls[doubted], end - start) - chord
        rising = chord - np.vecdot(new.pulls[doubted], end - start)
        if not (far := (falling > 0) & ~(rising < _OVERSHOT * falling)).any():
            break
        shares = np.fmax(falling[far] / (falling[far] + rising[far]), 0.25)
        if sweeping:  # A search along the line needs only the scores at its ends.
            shares = models.swept.best_shares(start[far], end[far], chord[far])
        cut = start[far] + shares[:, None] * (end - start)[far]
        for field, own in zip(new, _Point.at(models, own_lams[far], cut, sweeping), strict=True):
            field[doubted[far]] = own
    return new


@kernel
def _note_progress(
    live: Indices,
    coefs: Floats,
    pulls: Floats,
    errors: Floats,
    tolerance: float,
    most_growth: float,
    best: Floats,
    best_pulls: Floats,
    least: Floats,
) -> Indices:
    """Keep each lam's best point; return the places of those neither solved nor diverging."""
    going, count = np.empty(len(live), dtype=np.intp), 0
    for k, lam in enumerate(live):
        going[count] = k
        count += tolerance < errors[k] < most_growth * least[lam]
        if errors[k] < least[lam]:
            least[lam] = errors[k]
            for j in range(coefs.shape[1]):
                best[lam, j], best_pulls[lam, j] = coefs[k, j], pulls[k, j]
    return going[:count]
