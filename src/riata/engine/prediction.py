"""Predictions of one fit, or of a whole path, for the rows of an array."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.design import as_matrix
from riata.design.blocks.dask import Partitions, is_dask
from riata.design.row_labels import check_row_order
from riata.design.sample import check_finite
from riata.engine.inputs import as_offset, column_names
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices
from riata.support.checks import as_number
from riata.support.errors import InputError


def check_like_the_fit(
    X: Any, offset: ArrayLike | None, names: list[object] | None, has_offset: bool
) -> None:
    """Refuse what would be silently wrong: no offset, or columns or rows in another order."""
    if offset is None and has_offset:
        raise InputError(
            "The fit had an offset, so a prediction needs one too. Pass offset= with a value for "
            "each row, or offset=0 to predict without it, such as for one unit of exposure."
        )
    check_row_order(X=X, offset=offset)
    for place, (given, own) in enumerate(zip(column_names(X) or (), names or (), strict=False)):
        if given != own:
            raise InputError(
                f"Column {place} of X is {given!r}, but in the fit it was {own!r}. "
                "Give the same columns, in the same order."
            )


def predicted_means(
    X: Any,
    offset: ArrayLike | None,
    columns: int,
    support: Indices | None,
    coefs: Floats,
    intercepts: Floats,
    loss: Loss,
) -> Floats:
    """Means with the axes (rows, lams, outputs); lazily, for a Dask X."""
    if offset is not None and np.ndim(offset) == 0:
        intercepts, offset = intercepts + as_number(offset, "offset"), None
    if is_dask(X):
        fit = columns, support, coefs, intercepts, loss
        lazy: Floats = Partitions.of(X, keep_order=True, offset=offset).stack(
            lambda part: predicted_means(part.arrays["X"], part.arrays.get("offset"), *fit),
            intercepts.shape,
        )
        return lazy
    whole = as_matrix(X)
    rows = whole.shape[0]
    if whole.shape[1] != columns:
        raise InputError(
            f"X has {whole.shape[1]} columns, but the fit has {columns}. "
            "Give the same columns, in the same order."
        )
    lams, outputs, used = coefs.shape
    matrix = whole if support is None else whole.take_columns(support)
    with np.errstate(invalid="ignore"):
        scores = matrix.times(coefs.reshape(lams * outputs, used)).reshape(lams, outputs, rows)
    if not np.isfinite(scores[-1]).all():
        check_finite(whole)
    scores += intercepts[..., None]
    if offset is not None:
        scores += as_offset(offset, rows, outputs).T
    return loss.mean(scores).transpose(2, 0, 1)
