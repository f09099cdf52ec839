"""`Accumulator`: exact squared-loss fits to batches of rows that are never held together."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata.design import Dataset, Moments, moments_of
from riata.design.moments.moments import check_width
from riata.design.row_labels import check_row_order
from riata.engine.inputs import as_labels, as_sample, check_weighted
from riata.engine.options import loss_named
from riata.engine.results import Path, Solution
from riata.generalization.folds.assignment import check_fold_count, shuffled_folds
from riata.generalization.selection_intervals import SelectionIntervals, selection_intervals
from riata.generalization.tuning.cross_validation import CrossValidation, cross_validate
from riata.objective.losses import LOSSES
from riata.regression.calls import path, solve
from riata.support.arrays import Indices, per_row, place
from riata.support.checks import whole_number
from riata.support.errors import InputError

# These describe rows, so they belong to `add`.
_ROW_OPTIONS = ("weights", "offset")
# Of the pickled state. Pickles name this module, so the class must stay in it.
_STATE_VERSION = 2


class Accumulator:
    """Keeps each fold's means and covariances, whose size does not grow with the rows.

    Args:
        folds: For `cross_validate`. Use 1 to do without it, and save memory.
        seed: Rows get the folds that `riata.cross_validate` would give them, however batched.
        first_row: Where this accumulator's rows begin, if they are one share of a larger whole.
            It only keeps those same folds across a `merge`; the fits do not depend on it.
    """

    def __init__(self, folds: int = 10, seed: int = 0, first_row: int = 0) -> None:
        self.folds, self.seed = whole_number(folds, "folds", 1), whole_number(seed, "seed", 0)
        self._next_row = whole_number(first_row, "first_row", 0)
        self._moments: Moments | None = None
        self._target_shape: tuple[int, ...] = ()
        self._names: list[Any] | None = None
        self._has_offset = False

    @property
    def rows(self) -> int:
        """How many rows of positive weight have been added."""
        return 0 if self._moments is None else int(self._moments.rows.sum())

    def add(
        self,
        X: Any,
        y: ArrayLike,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        folds: ArrayLike | None = None,
    ) -> "Accumulator":
        """Take in a batch, dense or sparse. One that is refused leaves the accumulator as it was.

        Weights are on one scale for all batches. `folds` places each row in a fold of your own
        choice, numbered from 0, such as to keep groups together.
        """
        check_row_order(X=X, y=y, weights=weights, offset=offset, folds=folds)
        loss = LOSSES["squared"]
        labels = as_labels(y, loss)
        sample = as_sample(X, labels, loss, None, weights, offset)
        rows, columns = sample.matrix.shape
        if not columns:
            raise InputError("X has no columns. Give it at least one.")
        check_width(columns, self.folds)
        names = list(X.columns) if hasattr(X, "columns") else None
        self._check_alike(columns, labels.shape[1:], names)
        if folds is None:
            sample.folds = shuffled_folds(rows, self.folds, self.seed, self._next_row)
        else:
            sample.folds = self._own_folds(folds, rows)
        self._absorb(moments_of(sample, self.folds), labels.shape[1:], names)
        self._next_row += rows
        self._has_offset |= offset is not None
        return self

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Take in another accumulator's rows, each in the fold it has. The other is unchanged."""
        if other.folds != self.folds:
            raise InputError(
                f"One accumulator has {self.folds} folds and the other {other.folds}. "
                "Create both with the same number."
            )
        if other._moments is not None:
            self._check_alike(other._moments.covariance.shape[2], other._target_shape, other._names)
            self._absorb(other._moments, other._target_shape, other._names)
            self._next_row = max(self._next_row, other._next_row)
            self._has_offset |= other._has_offset
        return self

    def solve(self, lam: float | None = None, **options: Any) -> Solution:
        """`riata.solve` on the rows so far."""
        return solve(self._dataset(options), None, lam, **options)

    def path(self, lams: ArrayLike | None = None, **options: Any) -> Path:
        """`riata.path` on the rows so far."""
        return path(self._dataset(options), None, lams, **options)

    def cross_validate(self, lams: ArrayLike | None = None, **options: Any) -> CrossValidation:
        """`riata.cross_validate` on the rows so far."""
        count = check_fold_count(self.folds, self.seed)
        return cross_validate(self._dataset(options), None, count, lams, self.seed, **options)

    def selection_intervals(
        self, columns: ArrayLike | None = None, level: float = 0.95, **options: Any
    ) -> SelectionIntervals:
        """`riata.selection_intervals` on the rows so far."""
        data, options = self._dataset(options), {"seed": self.seed} | options
        return selection_intervals(data, None, columns, level, folds=self.folds, **options)

    def __getstate__(self) -> dict[str, Any]:
        """Only built-in types and arrays, so that a pickle outlives any change of the classes."""
        return {
            "version": _STATE_VERSION,
            "folds": self.folds,
            "seed": self.seed,
            "next_row": self._next_row,
            "moments": None if self._moments is None else self._moments._asdict(),
            "target_shape": self._target_shape,
            "names": self._names,
            "has_offset": self._has_offset,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" not in state:  # Version 1 held the attributes as they were.
            state = {name.lstrip("_"): value for name, value in state.items()}
            state["moments"] = state["moments"] and state["moments"]._asdict()
        elif state["version"] > _STATE_VERSION:
            raise InputError(
                f"This accumulator has format version {state['version']}, but this Riata reads up "
                f"to version {_STATE_VERSION}. Upgrade Riata."
            )
        self.folds, self.seed, self._next_row = state["folds"], state["seed"], state["next_row"]
        self._moments = state["moments"] and Moments(**state["moments"])
        self._target_shape, self._names = state["target_shape"], state["names"]
        self._has_offset = state.get("has_offset", False)

    def __repr__(self) -> str:
        return f"<Accumulator: {self.rows:,} rows in {self.folds} folds>"

    def _dataset(self, options: dict[str, Any]) -> Dataset:
        for name in _ROW_OPTIONS:
            if options.get(name) is not None:
                raise InputError(
                    f"The rows are no longer here. Give {name} to add, batch by batch."
                )
        if not loss_named(options.get("loss", "squared")).quadratic:
            raise InputError(
                f"An accumulator fits squared loss only; {options['loss']} loss reads the rows "
                "again at each step. Give them as a Dask array instead."
            )
        if self._moments is None:
            raise InputError("The accumulator is empty. Call add(X, y) first.")
        data = Dataset.of_moments(self._moments, not self._target_shape)
        data.names, data.has_offset = self._names, self._has_offset
        return check_weighted(data)

    def _own_folds(self, folds: ArrayLike, rows: int) -> Indices:
        ids = per_row(folds, "folds", rows)
        for row in np.flatnonzero(~np.isin(ids, np.arange(self.folds)))[:1]:
            raise InputError(
                f"folds has {ids[row]:g}{place(row)}. Use whole numbers from 0 to {self.folds - 1}."
            )
        return ids.astype(np.intp)

    def _check_alike(self, columns: int, shape: tuple[int, ...], names: list[Any] | None) -> None:
        if self._moments is None:
            return
        if columns != (own := self._moments.covariance.shape[2]):
            raise InputError(
                f"X has {columns} columns, but earlier rows had {own}. Give the same columns."
            )
        if shape != self._target_shape:
            raise InputError(
                f"y has shape {('rows', *shape)}, but earlier it had "
                f"{('rows', *self._target_shape)}. Give the same targets.".replace("'", "")
            )
        for j, (new, old) in enumerate(zip(names or (), self._names or (), strict=False)):
            if new != old:
                raise InputError(
                    f"Column {j} (counting from 0) is {new!r}, but earlier it was {old!r}. "
                    "Give the same columns, in the same order."
                )

    def _absorb(self, moments: Moments, shape: tuple[int, ...], names: list[Any] | None) -> None:
        self._moments = moments if self._moments is None else self._moments.merge(moments)
        self._target_shape, self._names = shape, self._names or names
