"""Checking a caller's X, y, weights and offset."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riata.design import Dataset, Sample, as_matrix
from riata.design.row_labels import check_same_order, labels_of
from riata.design.sample import as_weights, check_finite
from riata.objective.losses import Loss
from riata.support.arrays import Floats, as_floats, check_length, per_row, place
from riata.support.errors import InputError


def column_names(X: Any) -> list[object] | None:
    return list(X.columns) if hasattr(X, "columns") else None


def check_column_order(X: Any, penalty_weights: object, bounds: Any, groups: object) -> None:
    """For options that give each of a frame's columns a value, under its name."""
    if hasattr(X, "iloc") and hasattr(X, "columns"):
        given = {"penalty_weights": penalty_weights, "column_groups": groups}
        if isinstance(bounds, (tuple, list)):
            given |= {f"bounds[{k}]": bound for k, bound in enumerate(bounds)}
        for name, values in given.items():
            check_same_order({"X": X.columns, name: labels_of(values)}, "columns")


def as_offset(offset: ArrayLike, rows: int, outputs: int) -> Floats:
    """With a column for each output, or one for all."""
    shifts = per_row(offset, "offset", rows, most_dimensions=2)
    shifts = shifts if shifts.ndim == 2 else shifts[:, None]
    if shifts.shape[1] not in (1, outputs):
        raise InputError(f"offset has {shifts.shape[1]} columns. Give it one for each output.")
    return shifts


def check_not_empty(rows: int, columns: int) -> None:
    if not rows or not columns:
        raise InputError(
            f"X is empty: it has {rows} rows and {columns} columns. Give it some data."
        )


def check_weighted(data: Dataset) -> Dataset:
    if data.rows == 0:
        raise InputError("All weights are zero. Give at least one row a positive weight.")
    return data


def as_sample(
    X: Any,
    y: NDArray[Any],
    loss: Loss,
    classes: NDArray[Any] | None,
    weights: ArrayLike | None,
    offset: ArrayLike | None,
) -> Sample:
    """Checked rows, which may be one block of many, and so may be empty or lack some classes."""
    matrix = as_matrix(X)
    rows = matrix.shape[0]
    check_length(y, "y", rows)
    sample = Sample(matrix, loss.encode(y, classes), as_weights(weights, rows))
    sample.times = loss.periods(y)
    # Other rows are checked by the first pass, which skips those without weight.
    if sample.weights is not None and not sample.weights.all():
        check_finite(matrix)
    if offset is not None:
        shifts = as_offset(offset, rows, sample.targets.shape[1])
        if loss.quadratic:
            sample.targets = sample.targets - shifts
        else:
            sample.offset = np.broadcast_to(shifts, sample.targets.shape)
    return sample


def as_labels(y: ArrayLike | None, loss: Loss) -> NDArray[Any]:
    if y is None:
        raise InputError("y is missing. Give one value for each row of X.")
    if hasattr(y, "toarray"):
        raise InputError("y is sparse. Pass y.toarray().")
    if isinstance(y, np.ndarray) and not loss.sums_over_rows:
        y = _as_columns(y)
    if type(y) is np.ndarray:
        labels = y
    elif not loss.classifies:
        labels = as_floats(y, "y")
    else:
        labels = np.asarray(y)
        if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
            labels = np.where(np.ma.getmaskarray(y), np.array(None), labels)
        elif labels.dtype.kind == "U":  # NumPy would spell out a gap or a number among words.
            classes_of(np.asarray(y, dtype=object).ravel())
    if labels.ndim == 2 and labels.shape[1] == 1 and not loss.quadratic:
        labels = labels[:, 0]
    if labels.ndim == 0 or (labels.ndim > 1 and loss.classifies):
        raise InputError(f"y has shape {labels.shape}. Give one value for each row of X.")
    return labels


def _as_columns(y: NDArray[Any]) -> NDArray[Any]:
    """A record array's fields, with a field of booleans last: it is the event."""
    if y.dtype.names is None:
        return y
    names = sorted(y.dtype.names, key=lambda name: y.dtype[name].kind == "b")
    return np.column_stack([y[name] for name in names])


def holds_shares(labels: NDArray[Any], loss: Loss) -> bool:
    """Whether y gives shares of trials, rather than two labels, to a loss that takes both."""
    if not loss.classifies or loss.score_per_class or labels.dtype.kind != "f":
        return False
    inside = (labels > 0) & (labels < 1)
    return bool(inside.any() and (not loss.invalid(labels).any() or len(np.unique(labels)) > 2))


def classes_of(labels: NDArray[Any]) -> NDArray[Any]:
    """The distinct labels, sorted."""
    if labels.dtype.kind == "f":
        as_floats(labels, "y")
    elif labels.dtype.kind == "O":
        kinds = (
            (str,) if any(isinstance(label, str) for label in labels) else (int, float, np.generic)
        )
        for row, label in enumerate(labels):
            if not isinstance(label, kinds) or label != label:
                raise InputError(
                    f"y has {label!r}{place(row)}, which is not a label like "
                    "the others. Drop that row or fill in its class."
                )
    return np.unique(labels)


def check_classes(classes: NDArray[Any]) -> None:
    if len(classes) < 2:
        raise InputError(
            f"y has a single class, {classes.tolist()[0]!r}, so there is nothing to tell apart. "
            "Add rows of another class."
        )
