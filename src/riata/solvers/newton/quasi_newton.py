"""Ridge, one lam at a time, by limited-memory BFGS: a step for each pass.

Newton's method would take several passes for each step, or build a whole Hessian for it. Here the
last steps, and the changes that they made in the pull, stand in for the Hessian. If they gain
slowly, `OwnBlocks` are found from a sample of the rows, which is as large as repays its work.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.newton.models import Models
from riata.solvers.newton.own_blocks import OwnBlocks, are_blocks_cheap, balanced, is_plain_ridge
from riata.solvers.newton.together import Found
from riata.support.arrays import Floats
from riata.support.threads import checkpoint

# On fewer coefficients a Hessian is cheap, and on fewer rows times coefficients a step's calls are
# dearer than its pass.
_FEWEST_COEFFICIENTS, _LEAST_WORK = 40, 5e5
# Lams that are closer than this ratio gain more by sharing their passes and Hessians.
_COARSE, _COARSE_FOR_CLASSES = 2.5, 1.4
# Steps that are remembered; more would save few passes. Past the other limits Newton's steps go on.
_REMEMBERED, _MOST_PASSES, _MOST_CUTS = 20, 300, 5
# The first step aims to take away this share of the loss. A cut leaves at least this share of one.
_FIRST_GAIN, _LEAST_CUT = 0.5, 0.3
# A block takes so many passes for each value in a row, and its factor so many for each cube of the
# columns over the values of X.
_DENSE_PASSES, _SPARSE_PASSES = (0.04, 0.04), (0.6, 0.01)
# Choosing the rows takes this many more. This many outputs share a pass for the price of one.
_CHOOSING, _FREE_OUTPUTS = 2, 4
# Under blocks from m of the rows, a step leaves about this times √(columns/m) of the violation;
# and under exact ones, these shares for one output and for several.
_SAMPLING_RATE, _EXACT_RATE, _COUPLED_RATE = 1.5, 0.15, 0.5
# The rate is judged on this many steps at least, and on this share of the passes of new blocks.
_WATCHED, _PATIENCE = 4, 0.4
# If the whole Hessian gains less than this before it is stale, Newton's own steps are quicker.
_LEAST_GAIN = 3
_SHARES = 0.5 ** np.arange(12)


def suits_quasi_newton(models: Models, lams: Floats) -> bool:
    likelihood, loss, size = models.likelihood, models.likelihood.loss, models.penalty.size
    if size <= _FEWEST_COEFFICIENTS or size * models.rows < _LEAST_WORK:
        return False
    ratio = _COARSE if len(likelihood.parts) == 1 else _COARSE_FOR_CLASSES
    if not lams[-1] > 0 or lams[0] < ratio ** (len(lams) - 1) * lams[-1]:
        return False
    usual = models.solver.is_automatic and loss.is_smooth
    ridge = is_plain_ridge(likelihood, models.penalty)
    return usual and likelihood.is_in_memory and ridge and are_blocks_cheap(likelihood)


@dataclass
class QuasiNewton:
    models: Models
    loss_noise: float
    _last: "_Memory | None" = None  # with blocks, which may serve the next lam too

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Found:
        """For one lam: the last point, which may fall short of the tolerance."""
        models, penalty = self.models, self.models.penalty
        assert isinstance(penalty, ElasticNet)
        outputs, bend = len(models.likelihood.parts), (models.target_spread / models.unit) ** 2
        memory = _Memory(OwnBlocks.diagonal(outputs, penalty, lams, bend))
        if self._last:  # They were not too rough, so as many rows will do again.
            memory = _Memory(self._last.blocks, self._last.share / 2)
        coefs = trial = balanced(starts, outputs, penalty)
        found, objective, slopes, cuts = Found.nothing(coefs), np.inf, 0 * coefs, 0
        for _ in range(_MOST_PASSES):
            checkpoint()
            pulls, losses, _ = models.likelihood.evaluate(trial, losses=True)
            value, step = (losses + penalty.value(lams, trial))[0], trial - coefs
            if not value < objective + self.loss_noise + 1e-14 * abs(objective):
                if (cuts := cuts + 1) > _MOST_CUTS or not step.any():
                    break
                falling = np.vdot(slopes, step)
                least = falling / (value - objective + falling) / 2  # of a parabola
                trial = coefs + step * np.fmax(least, _LEAST_CUT)
                continue
            last_slopes, slopes = slopes, pulls - lams * penalty.l2 * trial
            coefs, objective, cuts = trial, value, 0
            found = Found(coefs, pulls, models.violations(pulls, coefs, lams))
            if found.errors[0] <= tolerance:
                break
            memory.add(step, last_slopes - slopes, found.errors[0])
            if share := _share_that_pays(models, memory, tolerance):
                gained = memory.least_errors[0] / memory.least_errors[-1]
                if outputs == 1 and memory.share == 1 and gained < _LEAST_GAIN:
                    break
                blocks = OwnBlocks.at(models.likelihood, penalty, lams[0], coefs[0], share)
                memory = self._last = _Memory(blocks, share, found.errors[0])
            if not (step := memory.step(slopes)).any():
                break
            if not (memory.pairs or memory.share):  # Nothing is known yet of the curvature.
                step *= min(_FIRST_GAIN * abs(losses[0]) / np.vdot(step, slopes), 1)
            trial = coefs + step * min(models.longest_step(coefs) / np.abs(step).max(), 1)
        return found


class _Memory:
    """Since the blocks were found, from that `share` of the rows."""

    def __init__(self, blocks: OwnBlocks, share: float = 0.0, *errors: float) -> None:
        self.blocks, self.share, self.least_errors = blocks, share, list(errors)
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_REMEMBERED)

    def add(self, step: Floats, change: Floats, error: float) -> None:
        self.least_errors.append(min([error, *self.least_errors[-1:]]))
        if (bend := float(np.vdot(step, change))) > 0:
            self.pairs.append((step, change, bend))

    def step(self, slopes: Floats) -> Floats:
        """H⁻¹·slopes, by Nocedal's two loops, for an H that takes each step to its change."""
        if not self.pairs:
            return self.blocks.outward(self.blocks.inward(slopes))
        amounts = []
        for step, change, bend in reversed(self.pairs):
            amounts.append(np.vdot(step, slopes) / bend)
            slopes = slopes - amounts[-1] * change
        _, change, bend = self.pairs[-1]
        own, seen = self.blocks.inward(np.concatenate([slopes, change]))
        move: Floats = self.blocks.outward(own[None]) * (bend / (seen @ seen))
        for step, change, bend in self.pairs:
            move += (amounts.pop() - np.vdot(change, move) / bend) * step
        return move


def _share_that_pays(models: Models, memory: _Memory, tolerance: float) -> float:
    """Of the rows, for new blocks, at least twice the last; or 0 if going on takes fewer passes."""
    likelihood = models.likelihood
    errors, outputs = memory.least_errors, len(likelihood.parts)
    if len(errors) <= _WATCHED:
        return 0.0
    watched, needed = max(_WATCHED, len(errors) // 2), np.log(errors[-1] / tolerance)
    gain = np.log(errors[-1 - watched] / errors[-1]) / watched
    shares, width = _SHARES[min(2 * memory.share, 1) <= _SHARES], likelihood.columns + 1
    rates = _SAMPLING_RATE * np.sqrt(width / models.rows * (1 / shares - 1))
    rates = rates.clip(_COUPLED_RATE if outputs > 1 else _EXACT_RATE, 0.99)
    per_value, per_cube = _SPARSE_PASSES if likelihood.is_sparse else _DENSE_PASSES
    values = likelihood.stored + 1
    each = per_value * shares * values / models.rows + per_cube * width**3 / values
    building = min(outputs, _FREE_OUTPUTS) * each + _CHOOSING
    passes = building - needed / np.log(rates)
    best = np.argmin(passes)
    pays = passes[best] * gain < needed and len(errors) > _PATIENCE * building[best]
    return float(shares[best]) if pays else 0.0
