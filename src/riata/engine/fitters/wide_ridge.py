"""Ridge on wide data under any loss, restated in as many columns as there are rows.

A ridge solution lies in the span of the rows. On the spectrum's orthonormal combinations uⱼ the
scores are Σ γⱼuⱼ and the penalty is Σ γⱼ²/eⱼ, which is a small problem of the same kind.
"""

from dataclasses import replace

import numpy as np

from riata.design import Dataset, as_matrix
from riata.engine.fits import PathArrays
from riata.engine.fitters.likelihood import LikelihoodFitter, with_centring
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.options import SolveOptions
from riata.solvers.direct.choice import RidgeSolver
from riata.support.arrays import Floats

# A few lams take about as long to iterate on as this many rows take to restate.
_MOST_ROWS_FOR_FEW_LAMS = 600


class WideRidgeFitter:
    def __init__(
        self,
        data: Dataset,
        options: SolveOptions,
        squared: SquaredFitter,
        ridge: RidgeSolver,
        default: bool,
    ) -> None:
        self._data, self._options, self._squared, self._ridge = data, options, squared, ridge
        self._until_saturated = default
        self._whole = LikelihoodFitter(data, options, default, squared.scaling)

    @classmethod
    def if_quicker(
        cls, data: Dataset, options: SolveOptions, lams: Floats | None
    ) -> "WideRidgeFitter | None":
        count = 100 if lams is None else len(lams)
        plain_ridge = options.l1_ratio == 0 and not options.bounded and options.solver == "auto"
        if not plain_ridge or data.sample is None or 2 * data.rows > data.columns:
            return None
        if (
            count < 10 and data.rows > _MOST_ROWS_FOR_FEW_LAMS
        ) or not options.by_column.penalty_weights.all():
            return None
        options = with_centring(options)
        squared = SquaredFitter.of(data, options, count)
        ridge = squared.ridge(
            1
        )  # The restated X is dense, which large sparse data would not repay.
        return None if ridge is None else cls(data, options, squared, ridge, lams is None)

    def default_lams(self) -> Floats:
        return self._squared.default_lams() * self._whole.ridge_unit

    def fit(self, lams: Floats) -> PathArrays:
        data, options, spectrum = self._data, self._options, self._ridge.spectrum()
        whole = self._whole
        assert data.sample is not None
        if lams[-1] == 0 or spectrum.vectors is None or not len(spectrum.eigenvalues):
            return whole.fit(lams)
        weights = data.sample.row_weights()
        used = np.flatnonzero(weights)
        columns = np.zeros((len(weights), len(spectrum.eigenvalues)))
        columns[used] = (spectrum.vectors / np.sqrt(weights[used] / weights.sum())).T
        small = Dataset.of(replace(data.sample, matrix=as_matrix(columns)), classes=data.classes)
        restated = SolveOptions.checked(
            small.columns,
            l1_ratio=0.0,
            penalty_weights=1 / spectrum.eigenvalues,
            intercept=options.intercept,
            tol=options.tol,
        )
        restated.loss = options.loss
        fits = LikelihoodFitter(small, restated, self._until_saturated).fit(lams)

        weights_on_columns = np.zeros((*fits.centred_intercepts.shape, small.columns))
        weights_on_columns[..., fits.support] = fits.coefs
        coefs = spectrum.combine(weights_on_columns.reshape(fits.centred_intercepts.size, -1))
        result = whole.certify(
            fits.lams, coefs.reshape(*fits.centred_intercepts.shape, -1), fits.intercepts
        )
        # Columns of very unlike scales can cost the spectrum its accuracy.
        return result if result.violations.max() <= options.tol else whole.fit(lams)
