"""The covariance of an unpenalized fit, in the form that bands and leverages need."""

from typing import TYPE_CHECKING

import numpy as np

from riata.model.prepare.data import PreparedData
from riata.model.schema.formula import Formula
from riata.model.schema.training import Uncertainty
from riata.model.select.learner import CandidateFit

if TYPE_CHECKING:
    from riata.model.judge.standard_errors import StandardErrors

_MOST_STANDARDS = 200


def uncertainty_of(
    data: PreparedData, fit: CandidateFit, formula: Formula, errors: "StandardErrors | None"
) -> Uncertainty | None:
    if errors is None or (found := errors.whitened) is None:
        return None
    if not np.isfinite(errors.values[-1]):
        return None
    expansion, size = fit.encoding.expansion, len(found.root)
    expanded = np.zeros((expansion.width, size))
    values, used = fit.encoding.to_expanded(found.root[1:], found.terms)
    expanded[used] = values
    # A formula with a score for each column of the root has the root's rows in the right order.
    own = Formula.of(data.usable.variables, expansion, expanded, found.root[0])
    if own.variables != formula.variables or len(own.coefs()) != len(formula.coefs()):
        return None  # A coefficient was exactly 0, and its column is not read.

    # The fit saw weights of mean 1. Here they are as the table has them.
    unit = data.mean_weight**0.5
    root = np.vstack([own.coefs(), found.root[0]]) / unit
    shown = np.roll(found.shown[np.isfinite(errors.values)], 1, axis=0)
    classical = errors.method == "classical"
    middle = found.noise**2 * np.eye(size) if classical else found.robust
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = None if middle is None else shown @ middle @ shown.T
    if covariance is not None and not np.isfinite(covariance).all():
        return None
    return Uncertainty(
        root=root.tolist(),
        noise=float(found.noise * unit),
        covariance=None if covariance is None else ((covariance + covariance.T) / 2).tolist(),
        robust=None if found.robust is None else (found.robust * unit**2).tolist(),
        usual_weight=data.mean_weight / data.mean_count,
        weights_at=_weights_at(data) if classical else [],
    )


def _weights_at(data: PreparedData) -> list[tuple[float, float]]:
    """The mean weight at each value of a lone predictor, or in runs of neighbouring values."""
    rows = data.training_rows()
    if not data.roles.weights or rows.predictors.numbers.shape[1] != 1:
        return []
    x = rows.predictors.numbers[:, 0]
    weights = rows.weights[~np.isnan(x)] * data.mean_weight / data.mean_count
    distinct, places = np.unique(x[~np.isnan(x)], return_inverse=True)
    runs = places * min(len(distinct), _MOST_STANDARDS) // len(distinct)
    means = (np.bincount(runs, each) / np.bincount(runs) for each in (distinct[places], weights))
    return list(zip(*(mean.tolist() for mean in means), strict=True))
