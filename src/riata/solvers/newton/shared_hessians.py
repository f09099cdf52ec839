"""Hessians along a path, each of which is shared by a stretch of neighbouring lams."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from riata.design.gram import Gram
from riata.solvers.newton.models import Models
from riata.solvers.quadratic.active_set import Factor
from riata.support.arrays import Floats, Indices

# The standardized coefficients travel about this far in a stretch. With half as far, the further
# Hessians cost more than the steps that they save; with one for the whole path, lams go astray.
_LENGTH, _MOST = 1.2, 8
# A column with less than this share of its curvature apart from the others' may be dependent.
_INDEPENDENT = 1e-7


@dataclass
class SharedHessians:
    hessians: list[Gram]
    ends: list[int]  # of all the stretches but the last
    _factors: dict[float, Factor] = field(default_factory=dict)  # for each lam

    @classmethod
    def along(cls, models: Models, coefs: Floats) -> "SharedHessians | None":
        """At a row of coefficients for each lam. None if a lam may have several best fits."""
        steps = np.diff(coefs, axis=0)
        travelled = np.sqrt(np.vecdot(steps, steps)).cumsum() / models.unit
        whole = travelled[-1]
        count = min(int(whole / _LENGTH) + 1, _MOST)
        ends = sorted(
            {*np.searchsorted(travelled, whole / count * np.arange(1, count)).tolist()} - {0}
        )
        hessians = []
        for first, after in pairwise([0, *ends, len(coefs)]):
            matrix = models.likelihood.evaluate(
                coefs[(first + after) // 2, None], hessian_at=0, rough=True
            ).hessian
            if not first and not _is_definite(models, matrix):
                return None
            hessians.append(models.held(matrix))
        return cls(hessians, ends)

    def product(self, live: Indices, coefs: Floats) -> Floats:
        """For the `live` lams, each with the Hessian of its stretch."""
        return _joined([each.product(coefs[own]) for each, own in self._parts(live)])

    def minimize(
        self,
        models: Models,
        live: Indices,
        lams: Floats,
        linear: Floats,
        coefs: Floats,
        tolerance: float,
    ) -> Floats:
        few = len(self.hessians) == 1  # A whole path's factors would take too much room.
        found = [
            models.solver.minimize(
                models.quadratic(each, linear[own]),
                lams[own],
                coefs[own],
                tolerance,
                kept=self._factors if few else None,
            )
            for each, own in self._parts(live)
        ]
        return _joined(found)

    def _parts(self, live: Indices) -> Iterator[tuple[Gram, slice]]:
        cuts = [0, *(live.searchsorted(self.ends).tolist() if self.ends else ()), len(live)]
        for hessian, first, after in zip(self.hessians, cuts, cuts[1:], strict=False):
            if first < after:
                yield hessian, slice(first, after)


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _is_definite(models: Models, hessian: Floats) -> bool:
    """Whether the columns that vary are independent, as one output's block shows."""
    part = models.likelihood.parts[0]
    block = hessian[part, part]
    if not (varying := block.diagonal() > 0).all():
        block = block[np.ix_(varying, varying)]
    if varying[-1] and not models.likelihood.loss.has_intercept:
        block = block[:-1, :-1]
    try:
        pivots = np.linalg.cholesky(block).diagonal()
    except np.linalg.LinAlgError:
        return False
    return bool((pivots**2 > _INDEPENDENT * block.diagonal()).all())
