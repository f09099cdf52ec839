"""From a caller's X, y, weights and offset, in memory or on Dask, to a checked `Dataset`."""

from typing import Any

from numpy.typing import ArrayLike

from riata.design import Dataset
from riata.design.blocks.dask import is_dask
from riata.design.row_labels import check_row_order
from riata.engine.dask_inputs import Partitioned
from riata.engine.inputs import (
    as_labels,
    as_sample,
    check_classes,
    check_not_empty,
    check_weighted,
    classes_of,
    column_names,
    holds_shares,
)
from riata.objective.losses import Loss


def as_dataset(
    X: Any, y: ArrayLike | None, loss: Loss, weights: ArrayLike | None, offset: ArrayLike | None
) -> Dataset:
    """A `Dataset` given as X is used as it is."""
    if isinstance(X, Dataset):
        return X
    if is_dask(X):
        return described(Partitioned.of(X, y, loss, weights, offset).dataset(), X, offset)
    check_row_order(X=X, y=y, weights=weights, offset=offset, strata=getattr(loss, "strata", None))
    labels = as_labels(y, loss)
    classes = classes_of(labels) if loss.classifies and not holds_shares(labels, loss) else None
    if classes is not None and len(labels):
        check_classes(classes)
    sample = as_sample(X, labels, loss, classes, weights, offset)
    check_not_empty(*sample.matrix.shape)
    single_output = sample.targets.shape[1] == 1 and (labels.ndim == 1 or not loss.quadratic)
    return described(check_weighted(Dataset.of(sample, single_output, classes)), X, offset)


def described(data: Dataset, X: Any, offset: object) -> Dataset:
    """With what predictions must be checked against."""
    data.names, data.has_offset = column_names(X), offset is not None
    return data
