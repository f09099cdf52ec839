"""How much less dependent rows say than independent ones: rows in groups, and rows in a series."""

import numpy as np

from riata.support.arrays import Floats, Indices

# A series is cut into this many stretches, which are long enough to be nearly independent.
_STRETCHES = 12
# Noise in a series is taken as an autoregression with one of these correlations between
# neighbours, plus one of these shares of independent noise.
_CORRELATIONS = np.tanh(np.linspace(-1, 2.8, 39))
_INDEPENDENT_SHARES = np.array([0, 0.1, 0.3, 0.5, 0.7])
# Frequencies are pooled into this many bands, narrowest where the spectrum is steepest.
_BANDS = 120
# Doubt about a spectrum lies mostly toward long memory, which its average already allows for.
_FEWEST_DEGREES = 20


def stretches(times: Indices) -> Indices:
    """Clusters of consecutive times."""
    order = np.unique(times, return_inverse=True)[1]
    return np.asarray(order * _STRETCHES // (order.max() + 1))


def design_effect(influence: Floats, clusters: Indices | None, confidence: float) -> float:
    """How many times the variance of Σ influence exceeds that for independent rows; at least 1.

    It includes the price of estimating that from few clusters: (t / z)² at this confidence.
    """
    from scipy.special import ndtri, stdtrit

    if clusters is None:
        return 1.0
    numbers = np.unique(clusters, return_inverse=True)[1]
    sums, sizes = np.bincount(numbers, influence), np.bincount(numbers)
    if len(sums) < 2 or not influence.any():  # Nothing shows that a cluster's rows ever differ.
        return float(sizes @ sizes / sizes.sum())
    ratio = sums @ sums / (influence @ influence) * len(sums) / (len(sums) - 1)
    return max(1.0, float(ratio * (stdtrit(len(sums) - 1, confidence) / ndtri(confidence)) ** 2))


def serial_variances(
    columns: Floats, residuals: Floats, directions: Floats
) -> tuple[Floats, float]:
    """Var(dᵀZᵀe) for each direction d, orthonormal columns Z, and noise e that is a series.

    A cosine transform makes such noise nearly independent, with variances given by its spectrum.
    Each spectrum is weighed by its restricted likelihood, which allows for what the fit absorbed:
    the residuals' own correlation is far too low. Also the degrees of freedom that this leaves.
    """
    from scipy.fft import dct

    rows, size = columns.shape
    if not (unit := np.abs(residuals).max()):
        return np.zeros(len(directions)), rows - size
    both = dct(np.column_stack([columns, residuals / unit]), norm="ortho", axis=0)
    edges = np.unique(np.geomspace(1, rows + 1, _BANDS).astype(np.intp).clip(1, rows)) - 1
    counts = np.diff(edges, append=rows)
    grams = np.array([band.T @ band for band in np.split(both, edges[1:])])
    cosines = np.cos(np.pi * (edges + (counts - 1) / 2) / rows)
    rho, share = _CORRELATIONS[:, None, None], _INDEPENDENT_SHARES[:, None]
    spectra = share + (1 - share) * (1 - rho**2) / (1 + rho**2 - 2 * rho * cosines)
    spectra = spectra.reshape(-1, len(edges))

    weighted = np.tensordot(1 / spectra, grams, axes=1)
    weighted[:, -1, -1] *= 1 + 1e-12  # An exact fit leaves the last pivot at rounding error.
    pivots = np.linalg.cholesky(weighted).diagonal(axis1=1, axis2=2) ** 2
    scale = pivots[:, -1] / (rows - size)
    deviance = np.log(spectra) @ counts + np.log(pivots[:, :-1]).sum(axis=1)
    deviance += (rows - size) * np.log(scale)
    belief = np.exp((deviance.min() - deviance) / 2)
    belief /= belief.sum()
    # Variances are averaged as logarithms, or the unlikeliest spectra would dominate.
    by_band = np.einsum("dj,bjk,dk->bd", directions, grams[:, :-1, :-1], directions, optimize=True)
    logs = np.log(np.maximum((scale[:, None] * spectra) @ by_band, 1e-300))
    typical = belief @ logs
    # Satterthwaite: a variance whose logarithm is this uncertain has so many degrees of freedom.
    doubt = (belief @ (logs - typical) ** 2).max() + 2 / (rows - size)
    return np.exp(typical) * unit**2, float(max(2 / doubt, _FEWEST_DEGREES))
