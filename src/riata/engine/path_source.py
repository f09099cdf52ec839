"""What a path keeps of its problem, to solve other lams and to judge its own."""

from dataclasses import dataclass, field, replace
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from riata.design import Dataset, Sample
from riata.engine.fits import PathArrays
from riata.engine.freedom import degrees_of_freedom, total_weight
from riata.engine.options import SolveOptions
from riata.engine.stages import staged_fitter
from riata.engine.subsets import fit_unpenalized, on_columns
from riata.objective.losses import Loss
from riata.objective.normal_equations import NormalEquations
from riata.solvers.path.squared import squared_loss
from riata.support.arrays import Floats
from riata.support.errors import InputError
from riata.support.threads import serial_blas

_FINGERPRINT_TARGETS = 64


class Criteria(NamedTuple):
    aic: Floats
    bic: Floats


@dataclass(slots=True)
class PathSource:
    """The rows are the caller's own, not a copy, so a fingerprint shows if they were changed."""

    data: Dataset
    options: SolveOptions
    _fingerprint: bytes = field(init=False)

    def __post_init__(self) -> None:
        self._fingerprint = _fingerprint(self.data.sample)

    def solve(self, lam: float) -> PathArrays:
        lams = np.array([lam])
        with serial_blas():
            return staged_fitter(self._unchanged(), self.options, lams).fit(lams)

    def df(self, fits: PathArrays) -> Floats:
        with serial_blas():
            return degrees_of_freedom(self._unchanged(), self.options, fits)

    def deviance_explained(self, fits: PathArrays) -> Floats:
        null = fit_unpenalized(self._unchanged(), self.options, np.empty(0, dtype=np.intp))
        support = np.zeros(null.coefs.shape[2], dtype=np.intp)
        whole = self._deviances(replace(null, support=support)).sum()
        left = self._deviances(fits).sum(axis=1)
        return np.asarray(1 - left / whole if whole > 0 else np.zeros(len(left)))

    def criteria(self, fits: PathArrays, df: Floats) -> Criteria:
        """−2·log likelihood, but for a constant of the data, plus 2 or log n for each parameter."""
        data, loss, deviances = self._unchanged(), self.options.loss, self._deviances(fits)
        intercepts = (data.outputs - loss.score_per_class) * loss.has_intercept
        parameters = df + self.options.intercept * intercepts
        if loss.has_dispersion or not loss.is_likelihood:
            # The scale is estimated too, so weights only compare the rows. A kinked loss has a
            # Laplace likelihood, whose scale is the mean loss and not its root.
            rows = float(data.rows)
            with np.errstate(divide="ignore"):
                misfit = rows * np.log(deviances).sum(axis=1) * (1 if loss.is_smooth else 2)
        else:
            assert data.blocks is not None
            rows = data.blocks.reduce(total_weight, add)
            misfit = rows * deviances[:, 0]
        return Criteria(misfit + 2 * parameters, misfit + np.log(rows) * parameters)

    def _deviances(self, fits: PathArrays) -> Floats:
        """The mean at each lam: for each target under squared loss, otherwise in one column."""
        data, loss = self.data, self.options.loss
        if data.blocks is not None:
            if loss.sums_over_rows:
                return fits.mean_deviance(data.blocks, loss)
            return data.blocks.reduce(partial(_deviance_of_all_rows, fits, loss), add)
        data = data if fits.support is None else on_columns(data, fits.support)
        equations = NormalEquations.from_moments(data, self.options.intercept)
        coefs, spreads = fits.coefs * fits.scaling.spread, equations.target_scaling.spread
        pulls = equations.pulls(coefs) if coefs.size else coefs
        losses = squared_loss(equations.linear, pulls, coefs, spreads)
        return np.where(losses > 0, 2 * losses, 0.0)

    def _unchanged(self) -> Dataset:
        if _fingerprint(self.data.sample) != self._fingerprint:
            raise InputError(
                "X or y has been overwritten since this path was fitted, and this needs the "
                "rows as they were. Ask before changing them, or fit the path to a copy."
            )
        return self.data


def _deviance_of_all_rows(fits: PathArrays, loss: Loss, sample: Sample) -> Floats:
    deviances = loss.on(sample).deviance(sample.targets.T, fits.all_scores(sample))
    return np.asarray(np.average(deviances, axis=1, weights=sample.row_weights(), keepdims=True))


def _fingerprint(sample: Sample | None) -> bytes:
    """A few targets, and the middle row of a dense X."""
    if sample is None:
        return b""
    rows, columns = sample.matrix.shape
    seen = sample.targets[:: rows // _FINGERPRINT_TARGETS + 1].tobytes()
    if sample.matrix.stored == rows * columns:
        seen += sample.matrix.dense_rows(slice(rows // 2, rows // 2 + 1)).tobytes()
    return seen
