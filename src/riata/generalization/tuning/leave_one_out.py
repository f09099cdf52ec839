"""Leave-one-out for ridge and least squares, in closed form.

Zeroing row i's weight turns its residual rᵢ into rᵢ / (1 − hᵢ), where hᵢ is its leverage. Both are
taken as their value at lam = 0 plus what shrinkage adds, so that neither is lost to cancellation.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riata.design import Dataset, Sample
from riata.engine.fitters.squared import SquaredFitter
from riata.engine.fitting import fit_path
from riata.solvers.direct.ridge import Spectrum
from riata.support.arrays import EPSILON, Floats
from riata.support.errors import InputError
from riata.support.threads import checkpoint, parallel_map, split_evenly, thread_count

_CHUNK_VALUES = 2**17


class LeftOut(NamedTuple):
    mean: Floats  # Σw·e for each lam, where e is a row's squared error
    square: Floats  # Σw·(e/σ_y²)², scaled so that it cannot overflow
    predictions: list[Floats]  # (rows, lams, targets), if they are kept

    def merge(self, other: "LeftOut") -> "LeftOut":
        return LeftOut(
            self.mean + other.mean, self.square + other.square, self.predictions + other.predictions
        )


def leave_one_out(
    fitter: SquaredFitter, spectrum: Spectrum, lams: Floats, keep_predictions: bool
) -> tuple[Floats, Floats, Floats | None]:
    """The error at each lam, its standard error, and the predictions if they are wanted."""
    data = fitter.equations.data
    assert data.blocks is not None
    if data.rows < 2:
        raise InputError("Leave-one-out needs at least two rows with weight. Add rows.")
    weight = data.blocks.reduce(lambda sample: float(sample.row_weights().sum()), float.__add__)
    unit = float(np.mean(fitter.equations.target_scaling.spread**2)) or 1.0
    if data.sample is None:
        fitter, spectrum = _portable(fitter, spectrum)
    rows = _Rows(fitter, spectrum, lams, weight, unit, keep_predictions)
    result = data.blocks.reduce(rows.leave_out, LeftOut.merge)
    variance = np.maximum(result.square - (result.mean / unit) ** 2, 0)
    predictions = np.concatenate(result.predictions) if keep_predictions else None
    return result.mean, unit * np.sqrt(variance / (data.rows - 1)), predictions


def _portable(fitter: SquaredFitter, spectrum: Spectrum) -> tuple[SquaredFitter, Spectrum]:
    """With no reference to the blocks, which would otherwise be sent along to each of them."""
    equations = replace(fitter.equations, data=replace(fitter.equations.data, blocks=None))
    basis = spectrum.combine(np.eye(len(spectrum.eigenvalues)))
    combined = Spectrum(spectrum.eigenvalues, spectrum.projections, lambda rows: rows @ basis)
    return replace(fitter, equations=equations), combined


@dataclass
class _Rows:
    fitter: SquaredFitter
    spectrum: Spectrum
    lams: Floats
    total_weight: float
    unit: float
    keep_predictions: bool

    def leave_out(self, sample: Sample) -> LeftOut:
        rows, spectrum = len(sample.targets), self.spectrum
        rank, weights = len(spectrum.eigenvalues), sample.row_weights() / self.total_weight
        step = max(_CHUNK_VALUES // max(rank, len(self.lams) * sample.targets.shape[1]), 64)
        step = max(step, rank // 3)  # Enough rows to repay reading the basis.
        at_hand = spectrum.vectors if weights.all() else None
        design = self.fitter.equations.scaling.apply(sample.matrix)
        basis = spectrum.combine(np.eye(rank)) if at_hand is None else np.empty(0)

        def run(part: slice) -> LeftOut:
            total = LeftOut(np.zeros(len(self.lams)), np.zeros(len(self.lams)), [])
            for start in range(part.start, part.stop, step):
                checkpoint()
                chunk = slice(start, min(start + step, part.stop))
                if at_hand is None:
                    values = design.take_rows(chunk).times(basis)
                else:
                    values = at_hand[:, chunk] / np.sqrt(weights[chunk])
                total = total.merge(self._chunk(sample, chunk, values, weights[chunk]))
            return total

        first, *rest = parallel_map(
            run, split_evenly(rows, thread_count(rows * rank * (rank + 100)))
        )
        for part in rest:
            first = first.merge(part)
        return first

    def _chunk(self, sample: Sample, chunk: slice, values: Floats, weights: Floats) -> LeftOut:
        """`values` are the spectrum's combinations at these rows, one row for each combination."""
        equations, spectrum = self.fitter.equations, self.spectrum
        eigenvalues, projections = spectrum.eigenvalues, spectrum.projections
        squares = values * values * weights
        slack = 1 - weights * equations.intercept - squares.sum(axis=0)
        residuals = (
            equations.target_scaling.apply_centring(sample.targets[chunk]).T - projections @ values
        )

        # A row that the unpenalized fit must pass through has 0/0 there, so lam cancels.
        pinned = slack < self._slack_noise()
        slack[pinned], residuals[:, pinned] = 0, 0
        inverse = 1 / (eigenvalues + self.lams[:, None])
        lams = np.where(pinned, 1, self.lams[:, None]) if pinned.any() else self.lams[:, None]
        shrunk = (inverse[:, None] * projections).reshape(
            len(inverse) * len(projections), -1
        ) @ values
        shrunk = shrunk.reshape(len(inverse), len(projections), -1)
        room = inverse @ squares
        # With leverage 1 from unpenalized columns alone, even that is 0/0.
        stuck = np.flatnonzero(pinned & (squares[np.isfinite(eigenvalues)].sum(axis=0) < 1e-12))
        room[:, stuck] = 1
        room *= lams
        room += slack
        shrunk *= lams[:, None]
        shrunk += residuals
        shrunk /= room[:, None]
        for row in stuck:
            shrunk[..., row] = self._refit(sample, chunk.start + row, weights[row])

        errors = shrunk[:, 0] ** 2 if len(projections) == 1 else np.mean(shrunk**2, axis=1)
        mean = errors @ weights
        errors /= self.unit
        kept = (
            [(sample.targets[chunk].T - shrunk).transpose(2, 0, 1)] if self.keep_predictions else []
        )
        return LeftOut(mean, np.square(errors, out=errors) @ weights, kept)

    def _slack_noise(self) -> float:
        """How far from 0 the slack of a row with leverage 1 can come out."""
        eigenvalues = self.spectrum.eigenvalues
        if len(eigenvalues) >= self.fitter.equations.row_rank:
            return np.inf
        finite = eigenvalues[np.isfinite(eigenvalues)]
        condition = finite.max() / finite.min() if len(finite) else 1.0
        return float(np.clip(100 * EPSILON * condition, 1e-11, 1e-7))

    def _refit(self, sample: Sample, row: int, weight: float) -> Floats:
        """One row's residuals from an actual fit without it, under the same penalty."""
        fitter = self.fitter
        if fitter.equations.data.sample is None:
            raise InputError(
                "One row alone determines an unpenalized coefficient. Use a number of folds."
            )
        weights = sample.row_weights().copy()
        weights[row] = 0
        strengths = fitter.penalty.l2 * fitter.equations.scaling.spread**2
        by_column = fitter.options.by_column._replace(penalty_weights=strengths)
        options = replace(fitter.options, by_column=by_column, standardize=False)
        lams = self.lams / max(1 - weight, EPSILON)
        fits = fit_path(Dataset.of(replace(sample, weights=weights)), options, lams).fits
        ((part, scores),) = fits.scores(sample, np.array([row]))
        residuals: Floats = (part.targets.T - scores)[..., 0]
        return residuals
