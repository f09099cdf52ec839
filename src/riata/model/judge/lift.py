"""How well the held-out predictions of counts and amounts sort the rows."""

import numpy as np

from riata.model.judge.tally import HeldOutRows
from riata.model.schema.diagnostics import Lift

_BANDS, _ROWS_IN_A_BAND = 10, 20


def lift_of(rows: HeldOutRows) -> Lift | None:
    """The constant model's predictions are in proportion to any exposure, so they stand for it."""
    bands = min(_BANDS, len(rows.y) // _ROWS_IN_A_BAND)
    exposure = rows.weights * rows.baseline_means[:, 0]
    if bands < 2 or not exposure.min() > 0:
        return None
    order = np.argsort(rows.means[:, 0] / rows.baseline_means[:, 0], kind="stable")
    middles = (exposure[order].cumsum() - exposure[order] / 2) / exposure.sum()
    band = np.unique((bands * middles).astype(np.intp), return_inverse=True)[1]
    predicted, actual = (
        np.bincount(band, (rows.weights * each)[order]) / np.bincount(band, exposure[order])
        for each in (rows.means[:, 0], rows.y)
    )
    return Lift(predicted.tolist(), actual.tolist()) if np.isfinite(predicted).all() else None
