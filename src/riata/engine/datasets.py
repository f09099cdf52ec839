"""From a caller's X, y, weights and offset, in memory or on Dask, to a checked `Dataset`."""

from typing import Any

from numpy.typing import ArrayLike

from riata.design import Dataset
from riata.design.blocks.dask import is_dask
from riata.engine.dask_inputs import Partitioned
from riata.engine.inputs import (
    as_labels,
    as_sample,
    check_classes,
    check_not_empty,
    check_weighted,
    classes_of,
    column_names,
)
from riata.objective.losses import Loss


def as_dataset(
    X: Any, y: ArrayLike | None, loss: Loss, weights: ArrayLike | None, offset: ArrayLike | None
) -> Dataset:
    """A `Dataset` given as X is used as it is."""
    if isinstance(X, Dataset):
        return X
    if is_dask(X):
        return _named(Partitioned.of(X, y, loss, weights, offset).dataset(), X)
    labels = as_labels(y, loss)
    classes = classes_of(labels) if loss.classifies else None
    if classes is not None and len(labels):
        check_classes(classes)
    sample = as_sample(X, labels, loss, classes, weights, offset)
    check_not_empty(*sample.matrix.shape)
    single_output = sample.targets.shape[1] == 1 and labels.ndim == 1
    return _named(check_weighted(Dataset.of(sample, single_output, classes)), X)


def _named(data: Dataset, X: Any) -> Dataset:
    data.names = column_names(X)
    return data
