"""The part of a robust loss that wild targets add to every model alike.

Models are compared by shares of their error, which that part would make look small.
"""

import numpy as np

from riata.model.prepare.data import PreparedData, TableRows
from riata.support.arrays import Floats

# A target is wild beyond this many times the range of the middle 80%, from the ends of that range.
_FENCE = 3.0


def wild_errors(data: PreparedData, rows: TableRows) -> Floats:
    """For each row: its deviance from the nearest target that is not wild."""
    if data.target.objective.is_likelihood:
        return np.zeros(len(rows.y))
    low, high = np.quantile(data.held.y, [0.1, 0.9])
    reach = _FENCE * (high - low) or np.inf
    return data.target.deviance(rows.y, rows.y.clip(low - reach, high + reach)[None])


def wild_fold_errors(data: PreparedData, folds: list[int]) -> Floats:
    """Their mean in each of these folds, from the held rows."""
    rows, count = data.held, len(data.fold_rows)
    if data.target.objective.is_likelihood:
        return np.zeros(len(folds))
    sums = np.bincount(rows.folds, wild_errors(data, rows) * rows.weights, count)
    return np.asarray(sums / np.bincount(rows.folds, rows.weights, count).clip(1e-300))[folds]
