"""The constraint form: the least loss within a ball, found by a search along the penalized path.

The norm of the penalized solution falls continuously as lam rises. The search keeps one solution
inside the ball and one outside, and answers with the point between them that is on the surface.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riata.design import Dataset
from riata.engine.fits import PathArrays
from riata.engine.fitters.certifying import Certifier, certifier_for
from riata.engine.fitters.choice import Fitter
from riata.engine.fitters.sgd import StochasticFitter
from riata.engine.fitting import as_path, own_threads
from riata.engine.options import SolveOptions
from riata.engine.results import Path
from riata.support.arrays import Floats
from riata.support.checks import as_number
from riata.support.errors import InputError

# A relative difference, or a violation, below this is rounding error.
_ROUNDING = 1e-14
# The search usually takes about ten fits. It gives up, and reports its violation, after this many.
_USUAL_FITS, _MOST_FITS = 12, 80
# A ridge term beyond this would overflow. The origin then stands in for its solution.
_LARGEST_RIDGE = 1e280
# Tenfold steps down the path before the fit at lam = 0 is tried, which on wide data is costly.
_STEPS_BEFORE_ZERO = 3


class _Point(NamedTuple):
    lam: float
    coefs: Floats  # (outputs, columns), standardized
    centred_intercepts: Floats
    norm: float
    violation: float


def fit_within(data: Dataset, options: SolveOptions, radius: float) -> Path:
    """A path of one solution: its lam is the equivalent penalty, and its objective the loss."""
    if (radius := as_number(radius, "radius")) < 0:
        raise InputError(f"radius is negative ({radius:g}). Use 0 or a positive value.")
    if 0 < options.l1_ratio < 1:
        raise InputError(
            f"radius needs l1_ratio=1 (the L1 ball) or 0 (the L2 ball), not {options.l1_ratio:g}. "
            "For the elastic net, give lam."
        )
    others = {
        "column_groups or joint=True": options.is_grouped,
        "relax": options.relax is not None,
        "adaptive": options.adaptive,
    }
    for name in filter(others.get, others):
        raise InputError(f"radius cannot be combined with {name}. Give lam.")
    if options.loss.quadratic and data.outputs > 1:
        raise InputError(
            f"y has {data.outputs} targets, and the radius would give each a lam of its own. "
            "Call solve once for each."
        )
    # Both balls of radius 0 are the origin, which only the lasso reaches at a finite lam.
    searched = options if radius else replace(options, l1_ratio=1.0)
    with own_threads(data):
        sgd = StochasticFitter(data, searched) if options.solver == "sgd" else None
        certifier = sgd.certifier if sgd else certifier_for(data, searched, _USUAL_FITS)
        fits = _Search(sgd or certifier, certifier, searched, radius).run()
    if searched.l1_ratio != options.l1_ratio and fits.lams[0] > 0:
        fits.lams = np.array([np.inf])
    return as_path(fits, data, options)


@dataclass
class _Search:
    fitter: Fitter
    certifier: Certifier
    options: SolveOptions
    radius: float

    def __post_init__(self) -> None:
        penalty = self.options.elastic_net(self.certifier.scaling.spread)
        self._weights = penalty.l1 + penalty.l2
        self._power = 1 if self.options.l1_ratio else 2

    def run(self) -> PathArrays:
        inside = self._first_inside()
        plain: PathArrays | None = None
        slack = self._certify(inside, 0.0)
        for step in range(_MOST_FITS):
            # Once the solution is also optimal at lam = 0, no smaller lam can change its loss.
            arrived = slack.violations[0] <= _ROUNDING or self._is_negligible(inside)
            if self.radius == 0 and not arrived:
                return self._answer(inside)
            if plain is None and (arrived or step == _STEPS_BEFORE_ZERO):
                plain = self._unpenalized()
                if plain is not None and self._point(plain).norm <= self.radius:
                    return plain
            if arrived:
                break
            point = self._solve(inside.lam / (10 if step < 2 * _STEPS_BEFORE_ZERO else 100))
            if point.norm > self.radius:
                return self._answer(self._narrow(inside, point))
            inside, slack = point, self._certify(point, 0.0)
        if plain is not None and plain.inference is not None and self.radius:
            return self._answer(self._narrow(inside, self._point(plain)))
        slack.unique = plain is not None and plain.inference is not None
        return slack

    def _first_inside(self) -> _Point:
        lams = self.fitter.default_lams()
        weights = self._weights[self._weights > 0]
        if self._power == 1:
            # Solved well above the top of the path, where rounding lets nothing enter.
            clear = 2 * lams[0] + self.certifier.target_spread / weights.min(initial=np.inf)
            return self._solve(clear)._replace(lam=lams[0])
        point = self._solve(max(lams[len(lams) // 4], 1 / (weights.max(initial=0) or 1)))
        while point.norm > self.radius:
            lam = float(point.lam) * 4 * (point.norm / self.radius)
            if lam * float(weights.max()) > _LARGEST_RIDGE:
                return point._replace(coefs=np.where(self._weights > 0, 0, point.coefs), norm=0.0)
            point = self._solve(lam)
        return point

    def _is_negligible(self, point: _Point) -> bool:
        """Whether the penalty's gradient is lost in the rounding error of the loss's."""
        slopes = self._weights * np.abs(point.coefs) ** (self._power - 1)
        largest = slopes[:, self.certifier.scaling.spread > 0].max(initial=0)
        return bool(point.lam * largest <= _ROUNDING * self.certifier.target_spread)

    def _unpenalized(self) -> PathArrays | None:
        try:
            return self.fitter.fit(np.zeros(1))
        except InputError:  # Separable data has no fit at lam = 0, so every ball binds.
            return None

    def _narrow(self, inside: _Point, outside: _Point) -> _Point:
        """Regula falsi, in which an end that stays put counts for less (the Illinois rule)."""
        best, ends, damping, last_side = None, [inside, outside], [1.0, 1.0], -1
        for _ in range(_MOST_FITS):
            inside, outside = ends
            point = self._on_surface(inside, outside)
            best = point if best is None or point.violation < best.violation else best
            accuracy = max(min(inside.violation, outside.violation), _ROUNDING)
            width = 1 - outside.lam / inside.lam
            if best.violation <= min(4 * accuracy, self.options.tol) or width <= accuracy / 10:
                break
            below, above = (self._excess(end) * damping[side] for side, end in enumerate(ends))
            lam = (inside.lam * above - outside.lam * below) / (above - below)
            if not outside.lam < lam < inside.lam or 0.95 < width < 1:
                lam = np.sqrt(outside.lam) * np.sqrt(inside.lam) or inside.lam / 2
            point = self._solve(lam)
            side = int(point.norm > self.radius)
            ends[side], damping[side] = point, 1.0
            damping[1 - side] /= 2 if side == last_side else 1
            last_side = side
        assert best is not None
        return best

    def _on_surface(self, inside: _Point, outside: _Point) -> _Point:
        """Where the segment between two solutions leaves the ball."""
        for end in (inside, outside):
            if abs(end.norm - self.radius) <= _ROUNDING * self.radius:
                return end
        change, share = outside.coefs - inside.coefs, 1.0
        # The norm is convex along the segment, so Newton's steps approach from outside.
        for _ in range(_MOST_FITS):
            coefs = inside.coefs + share * change
            norm = self._norm(coefs)
            if abs(norm - self.radius) <= _ROUNDING / 10 * self.radius:
                break
            normal = np.sign(coefs) if self._power == 1 else coefs / norm
            slope = np.vdot(normal * self._weights, change)
            if not slope > 0:
                break
            share = min((self.radius - np.vdot(normal * self._weights, inside.coefs)) / slope, 1)
        below, above = self._excess(inside), self._excess(outside)
        along = share if self._power == 1 else below / (below - above)
        lam = (1 - along) * inside.lam + along * outside.lam
        centred_intercepts = inside.centred_intercepts + share * (
            outside.centred_intercepts - inside.centred_intercepts
        )
        point = _Point(lam, coefs, centred_intercepts, norm, np.inf)
        return point._replace(violation=self._certify(point, lam).violations[0])

    def _excess(self, point: _Point) -> float:
        """Zero on the surface, and nearly linear in lam: as the L1 norm is, or 1 / the L2 norm."""
        if self._power == 1 or point.norm == 0:
            return point.norm / self.radius - 1
        return 1 - self.radius / point.norm

    def _norm(self, coefs: Floats) -> float:
        terms = np.abs(coefs) * self._weights ** (1 / self._power)
        unit = terms.max() or 1.0  # The squares of a tiny solution would vanish.
        return float(unit * np.linalg.norm(terms.ravel() / unit, self._power))

    def _solve(self, lam: float) -> _Point:
        return self._point(self.fitter.fit(np.array([lam])))

    def _point(self, fits: PathArrays) -> _Point:
        coefs = np.zeros((fits.coefs.shape[1], len(self._weights)))
        held = slice(None) if fits.support is None else fits.support
        coefs[:, held] = fits.coefs[0] * fits.scaling.spread
        return _Point(
            fits.lams[0], coefs, fits.centred_intercepts[0], self._norm(coefs), fits.violations[0]
        )

    def _certify(self, point: _Point, lam: float) -> PathArrays:
        return self.certifier.certify(
            np.array([lam]), point.coefs[None], point.centred_intercepts[None]
        )

    def _answer(self, point: _Point) -> PathArrays:
        fits = self._certify(point, point.lam)
        fits.objectives = self._certify(point, 0.0).objectives
        return fits
