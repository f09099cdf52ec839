"""A residual loss on any number of rows, solved on those near the fit (Portnoy and Koenker).

The rows far above a guess are replaced by their weighted mean, and so are those far below. That
can only lower the loss, and leaves it the same where none of them changes side. So an answer that
keeps them all on their sides is the answer for all rows. Only the near ones are ever held.
"""

import operator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.design import Standardized, as_matrix
from riata.design.affine import Affine, Held
from riata.objective.likelihood import Likelihood
from riata.objective.likelihood_block import LikelihoodBlock
from riata.objective.losses.robust import ResidualLoss
from riata.objective.penalties.elastic_net import ElasticNet
from riata.solvers.interior.basis import Basis
from riata.solvers.interior.interior_point import InteriorPoint, Rows, is_on_fit
from riata.solvers.interior.pivots import follow_by_pivots
from riata.support.arrays import Floats, Indices, Mask

# With fewer rows than this, or than this many for each coefficient, more would cost no more.
_FEWEST_ROWS, _ROWS_PER_COEFFICIENT = 400, 6
# Past this share of the rows, all are taken.
_MOST_SHARE = 0.4
# The number of near rows follows what the path has needed: a second try costs as much as the first.
_SHRINKING, _GROWTH = 0.93, 1.6
# A sparse piece with no more values than this, zeros included, is quicker as an array.
_MOST_DENSIFIED = 2**18
# Each pivot reads every row and every direction. Up to these sizes that beats an interior point.
_MOST_PIVOTED_ROWS, _MOST_PIVOTED = 4000, 1000
# Pivots that leave a larger violation than this have gathered rounding error.
_EXACT = 1e-7
# Tied rows can leave a coefficient this share of a typical residual from 0, by rounding alone.
_NEGLIGIBLE = 1e-13


@dataclass
class Nearness:
    """What the fits of one path share."""

    rows: int
    unit: float  # a typical residual of the null fit
    count: float = 0.0  # of near rows that have been enough lately


class _Found(NamedTuple):
    coef: Floats
    pull: Floats  # on all the problem's coefficients
    loss: Floats


class _Divided(NamedTuple):
    rows: LikelihoodBlock
    near: Mask
    sides: Floats  # the pull of each far row at the guess, and 0 for the near ones


class _Piece(NamedTuple):
    """A block's near rows, and the sums over those above and below: [Z 1], then the targets."""

    design: Standardized
    whole: Standardized
    places: Indices  # in `whole`
    targets: Floats
    weights: Floats
    sums: Floats


@dataclass
class NearRows:
    """The path engine's `Restriction` for a loss with corners."""

    likelihood: Likelihood
    loss: ResidualLoss
    penalty: ElasticNet
    target_spread: float
    nearness: Nearness
    _found: _Found | None = None  # by the last `minimize`

    def is_iterative(self, active: int, lams: int) -> bool:
        return False

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats:
        """By pivots if they suit. Wherever they fail, they go on from an interior-point answer."""
        pivoting = len(lams) > 1 and starts.shape[1] <= _MOST_PIVOTED
        pivoting &= suits_pivots(self.likelihood)
        found, start = list[_Found](), starts[0]
        while len(found) < len(lams):
            if pivoting:
                task = partial(self._pivot, lams[len(found) :], start)
                found += (more := self.likelihood.blocks.reduce(task, operator.add))
                pivoting, start = bool(more), more[-1].coef if more else start
            if len(found) < len(lams):
                found.append(self._solve(lams[len(found)], start))
                start = found[-1].coef
        self._found = _Found(*map(np.array, zip(*found, strict=True)))
        return self._found.coef.copy()

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        """At an answer of its own, the rows on the fit pull as they did in that answer."""
        if self._found is not None and np.array_equal(coefs, self._found.coef):
            return self._found.pull.copy(), self._found.loss
        pulls, losses, _ = self.likelihood.evaluate(coefs, losses=True, whole=True)
        return pulls, losses

    def _pivot(self, lams: Floats, start: Floats, rows: LikelihoodBlock) -> list[_Found]:
        """The answers, for as long as they are exact."""
        targets, unit, penalty = _targets(rows), self.nearness.unit, self.penalty
        columns, (low, high) = np.ones((len(start), len(targets))), self.loss.slopes
        columns[:-1] = _as_array(rows.designs[0].design).T
        start = start.clip(penalty.lower, penalty.upper)
        basis = Basis.at(start, columns, targets, rows.weights, low, unit)
        coefs, chosen = follow_by_pivots(basis, lams, penalty)
        if not len(coefs):
            return []
        coefs[(np.abs(coefs) < _NEGLIGIBLE * unit) & (penalty.l1 > 0)] = 0
        coefs = coefs.clip(penalty.lower, penalty.upper)
        residuals = targets - coefs @ columns
        pulls = self.loss.pull_at(residuals)
        losses = np.vecdot(pulls * rows.weights, residuals)
        chosen = (chosen / np.where(rows.weights > 0, rows.weights, 1)).clip(low, high)
        np.copyto(pulls, chosen, where=is_on_fit(residuals, targets, coefs, unit))
        own = (pulls * rows.weights) @ columns.T
        exact = penalty.violations(own, coefs, lams[: len(coefs)], self.target_spread) <= _EXACT
        count = len(coefs) if exact.all() else exact.argmin()
        return list(map(_Found, coefs[:count], rows.whole.pull(pulls), losses))

    def _solve(self, lam: float, start: Floats) -> _Found:
        nearness, blocks = self.nearness, self.likelihood.blocks
        count = max(nearness.count, _FEWEST_ROWS, _ROWS_PER_COEFFICIENT * len(start))
        # A fit to this many evenly spread rows is near enough for about as many to be in doubt.
        enough = len(start) ** 0.5 * nearness.rows ** (2 / 3)
        guesses, lasting = start[None], None
        while True:
            share = count / nearness.rows
            divided = blocks.map(partial(_divide, self.loss, guesses, share))
            pieces = divided.reduce(_gather, operator.add)
            coef, pulls, _ = self._on(pieces, lam).solve(guesses[0])
            *pull, loss, strays = divided.reduce(partial(_check, self.loss, coef), operator.add)
            if not strays or share > _MOST_SHARE:
                break
            count *= _GROWTH
            guesses = np.vstack([guesses, coef])
            if strays > count and lasting is None and enough < _MOST_SHARE * nearness.rows:
                spread = blocks.map(partial(_thin, int(nearness.rows / enough)))
                guess = self._on(spread.reduce(_gather, operator.add), lam).solve(start).coef
                guesses, lasting, count = guess[None], count, max(count, enough)
        nearness.count = lasting or _SHRINKING * count
        total, done = np.array(pull), 0
        for piece in pieces:
            by_row = np.zeros((1, piece.whole.matrix.shape[0]))
            by_row[0, piece.places] = pulls[done : done + len(piece.places)] * piece.weights
            total += Affine(piece.whole, by_row[0]).correlate(by_row)[0]
            done += len(piece.places)
        return _Found(coef, total, loss)

    def _on(self, pieces: list[_Piece], lam: float) -> InteriorPoint:
        sums = np.sum([piece.sums for piece in pieces], axis=0)
        sums = sums[sums[:, -2] > 0]
        means, designs = sums / sums[:, -2:-1], [piece.design for piece in pieces]
        affines = _joined(designs, means[:, :-2])
        targets = np.concatenate([*(piece.targets for piece in pieces), means[:, -1]])
        weights = np.concatenate([*(piece.weights for piece in pieces), sums[:, -2]])
        rows, unit = Rows(affines, targets, weights), self.nearness.unit
        return InteriorPoint(rows, self.loss, self.penalty, lam, self.target_spread, unit)


def suits_pivots(likelihood: Likelihood) -> bool:
    return not likelihood.loss.is_smooth and likelihood.has_fewer_rows(than=_MOST_PIVOTED_ROWS + 1)


def _as_array(design: Standardized) -> Floats:
    return np.asarray((design.matrix.dense_rows(slice(None)) - design.mean) * design.inverse)


def balancing_pulls(
    loss: ResidualLoss, unit: float, coefs: Floats, unmet: Floats, free: Mask, rows: LikelihoodBlock
) -> Floats:
    """What the rows on each fit can add to its pull, towards `unmet` in the `free` coefficients."""
    design, targets, weights = rows.whole, _targets(rows), rows.weights
    residuals = targets - design.times(coefs)
    overlaps = design.design.row_gram(free[:-1].astype(np.float64)) + free[-1]
    changes = np.zeros(residuals.shape)
    aims = design.times(unmet * free)
    for change, aim, own, coef in zip(changes, aims, residuals, coefs, strict=True):
        on = np.flatnonzero(is_on_fit(own, targets, coef, unit) & (weights > 0))
        wanted = np.linalg.lstsq(overlaps[np.ix_(on, on)], aim[on])[0] / weights[on]
        counted = loss.pull_at(own[on])
        change[on] = (counted + wanted).clip(*loss.slopes) - counted
    return design.pull(changes)


def _joined(designs: list[Standardized], means: Floats) -> list[Affine]:
    """The rows of all the designs, then the means: as one array, unless they are sparse."""
    shapes = np.array([design.matrix.shape for design in designs])
    values, affines, arrays = shapes.prod(axis=1).sum(), list[Affine](), [means]
    if values > _MOST_DENSIFIED and sum(design.matrix.stored for design in designs) < values / 8:
        affines = [Affine(design, np.ones(design.matrix.shape[0])) for design in designs]
    else:
        arrays[:0] = map(_as_array, designs)
    if len(array := np.concatenate(arrays)):
        plain = Standardized(as_matrix(array), np.zeros(array.shape[1]), np.ones(array.shape[1]))
        affines.append(Held(plain, np.ones(len(array))))
    return affines


def _targets(rows: LikelihoodBlock) -> Floats:
    targets: Floats = rows.targets[0] if rows.offset is None else rows.targets[0] - rows.offset[0]
    return targets


def _divide(loss: ResidualLoss, guesses: Floats, share: float, rows: LikelihoodBlock) -> _Divided:
    """Near are the rows nearest the first guess, and the nearest of those that the others cross."""
    weighted = rows.weights > 0
    if share > _MOST_SHARE:
        return _Divided(rows, weighted, np.zeros(len(weighted)))
    residuals = _targets(rows) - rows.designs[0].times(guesses)
    distances = np.abs(residuals[0])
    pulls, near = loss.pull_at(residuals), distances <= loss.softness * loss.slopes[1]
    count = int(share * np.count_nonzero(weighted))
    for among in (weighted, weighted & (pulls[1:] != pulls[0]).any(axis=0)):
        own = distances[among & ~near]
        limit = np.partition(own, count)[count] if count < len(own) else np.inf
        near |= among & (distances <= limit)
    return _Divided(rows, near & weighted, pulls[0] * (weighted & ~near))


def _thin(step: int, rows: LikelihoodBlock) -> _Divided:
    near = np.zeros(len(rows.weights), dtype=np.bool_)
    near[np.flatnonzero(rows.weights)[::step]] = True
    scale = rows.weights.sum() / (rows.weights[near].sum() or 1)
    return _Divided(rows._replace(weights=rows.weights * scale), near, np.zeros(len(near)))


def _gather(block: _Divided) -> list[_Piece]:
    rows, near, targets = block.rows, np.flatnonzero(block.near), _targets(block.rows)
    if not rows.weights.any():
        return []
    design, whole = rows.designs[0].design, rows.whole.design
    places, sums = near, np.zeros((2, len(design.mean) + 2))
    if block.sides.any():
        far = np.array([block.sides > 0, block.sides < 0], dtype=np.float64)
        sums[:, -1], sums[:, :-1] = far @ (rows.weights * targets), rows.designs[0].pull(far)
        whole, places = whole.take_rows(near), np.arange(len(near))
    own = design
    if len(near) < len(targets):
        own = whole if rows.designs[0] is rows.whole and sums.any() else design.take_rows(near)
    return [_Piece(own, whole, places, targets[near], rows.weights[near], sums)]


def _check(loss: ResidualLoss, coef: Floats, block: _Divided) -> Floats:
    """The far rows' pull on every coefficient; the loss; and how many far rows changed side."""
    rows, far = block.rows, block.sides != 0
    scores, targets = rows.designs[0].times(coef[None]), _targets(rows)[None]
    value = loss.deviance(targets, scores) @ rows.weights / 2
    pulls = loss.pull(targets, scores) * far
    strays = np.count_nonzero(pulls[0] != block.sides)
    pull = rows.whole.pull(pulls)[0] if far.any() else np.zeros(len(rows.whole.design.mean) + 1)
    return np.append(pull, [value, strays])
