"""Each row's score as a baseline plus one contribution for each column or pair.

A contribution is what that column adds to the score, less what it adds on average over the
training rows. So the baseline is the average training row's score, and the sum is exact.

With several classes, only the differences between their scores matter. Each is therefore measured
from the mean over the classes, so that a column which rules out one class counts for the others.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from riata.features.expansion import Predictors
from riata.model.prediction import RowPredictor, with_kept
from riata.model.use.batches import NewRows, apart_from
from riata.support.arrays import Floats, Indices
from riata.support.checks import whole_number
from riata.support.errors import InputError
from riata.support.text import cell_figure, chance, counted, figure, listed
from riata.tables import Table

MAX_EFFECTS = 10_000  # Each is a column of the output.
_PIECE_CELLS = 2_000_000  # Sparse rows are made dense this many cells at a time.
_OWN_COLUMNS = ("baseline", "score", "prediction", "flags")


class RowStory(NamedTuple):
    """One row's explanation, as `plots.waterfall` takes it."""

    names: list[str]
    contributions: Floats
    baseline: float
    scale: str
    axis_label: str
    title: str


class Explainer:
    """Of several classes, it explains the score of `label`, or else of each row's prediction."""

    def __init__(self, predictor: RowPredictor, label: object = None) -> None:
        self._predictor, record = predictor, predictor.record
        formula, self._target = record.formula, record.target
        self._output = self._output_of(label)
        sources = [e.number.column for e in formula.numbers]
        sources += [e.category.column for e in formula.categories]
        paired = [(e.pair.first.input, e.pair.second.input) for e in formula.pairs]
        columns = [(name,) for name in sources] + [(sources[a], sources[b]) for a, b in paired]
        first_pair = len(sources) + len(formula.sparse)
        groups = [*range(len(sources)), *range(first_pair, first_pair + len(paired))]
        # A date's trend and cycles are one effect. Single columns come in the table's order.
        self._groups = _in_table_order(columns, [c.name for c in record.columns])
        for own, group in zip(columns, groups, strict=True):
            self._groups[tuple(dict.fromkeys(own))].append(group)
        self._coefs = _less_mean_class(predictor.coefs)
        self._centres = self._find_centres(groups)
        self._baseline = _less_mean_class(predictor.intercept) + sum(self._centres.values())
        offset = [] if self._target.offset is None else [self._target.offset.column]
        self._dense_names = [" × ".join(own) for own in self._groups] + offset
        self._features = list(formula.sparse)

    def _output_of(self, label: object) -> int | None:
        labels = self._target.labels
        if label is None:
            return 0 if self._target.outputs == 1 else None
        if self._target.outputs == 1:
            raise InputError("--class is for a model of three or more classes. Leave it out.")
        if str(label) not in labels:
            raise InputError(f"--class is {label!r}, but the classes are {listed(labels, 12)}.")
        return labels.index(str(label))

    def _find_centres(self, groups: list[int]) -> dict[int, Floats]:
        """Where none was saved: at a number's mean, and at the average of a category's levels."""
        predictor, training = self._predictor, self._predictor.record.training
        expansion, saved = predictor.expansion, training.centres if training else {}
        middle = Predictors(expansion.fills[None], expansion.slot_counts[None] - 1)
        return {
            group: _less_mean_class(np.array(saved[group]))
            if group in saved
            else expansion.contribution(middle, self._coefs, group)[0]
            for group in groups
        }

    def tables(self, rows: NewRows, row: int | None = None) -> Iterator[pl.DataFrame]:
        """The kept columns, `baseline`, the effects, `score`, `prediction` and `flags`.

        They are for every row, or for the one at this position.
        """
        effects = self._dense_names + self._features
        if len(effects) > MAX_EFFECTS:
            raise InputError(
                f"The model has {len(effects):,} effects; explain writes a column for each, up to "
                f"{MAX_EFFECTS:,}. Draw one row with --row and --plot, or fit a lasso."
            )
        size = max(_PIECE_CELLS // (len(effects) * self._target.outputs + 1), 1)
        batches = rows.batches(self._predictor.record.columns, "Explaining")
        for table in batches if row is None else [_one_row(batches, row)]:
            names = apart_from(effects, [*_OWN_COLUMNS, *table.kept.columns], " (effect)")
            whole = not self._features and self._target.outputs == 1
            for piece in [table] if whole else _pieces(table, size):
                yield with_kept(piece, self._explained(piece, names))

    def _explained(self, table: Table, names: list[str]) -> pl.DataFrame:
        predictor = self._predictor
        predictors = predictor.read(table)
        parts, scores = self._parts(table, predictors)
        means = predictor.means(table, scores)
        outputs = self._outputs(means)
        columns = [self._baseline[outputs], *(_chosen(part, outputs) for part in parts)]
        if self._features:
            columns += [*self._sparse_parts(predictors, outputs).T]
        columns += [_chosen(scores, outputs)]
        return _frame(columns, ["baseline", *names, "score"]).hstack(
            [
                predictor.predictions(means).alias("prediction"),
                predictor.flags(table, predictors).alias("flags"),
            ]
        )

    def _parts(self, table: Table, predictors: Predictors) -> tuple[list[Floats], Floats]:
        """Each (rows, outputs): the contributions but those of sparse features, and the scores."""
        expansion, coefs, parts = self._predictor.expansion, self._coefs, []
        scores = np.tile(self._baseline, (table.n_rows, 1))
        with np.errstate(all="ignore"):
            for first, *others in self._groups.values():
                part = expansion.contribution(predictors, coefs, first)
                part -= self._centres[first]
                for group in others:
                    part += expansion.contribution(predictors, coefs, group) - self._centres[group]
                parts.append(part)
            if self._target.offset is not None:
                parts.append(self._target.offset.read(table)[:, None])
            for part in parts:
                scores += part
            if predictors.sparse is not None:
                scores += predictors.sparse @ self._sparse_coefs
        return parts, scores

    @property
    def _sparse_coefs(self) -> Floats:
        return self._coefs[self._predictor.expansion.slot_starts[-1] :]

    def _sparse_parts(self, predictors: Predictors, outputs: Indices) -> Floats:
        """A sparse feature is measured from 0, which is its absence."""
        assert predictors.sparse is not None
        return np.asarray(predictors.sparse.toarray() * self._sparse_coefs.T[outputs] + 0.0)

    def _outputs(self, means: Floats) -> Indices:
        if self._output is None:
            return self._target.predicted_classes(means, self._target.threshold)
        return np.full(len(means), self._output)

    def story(self, rows: NewRows, row: int) -> RowStory:
        """Of the row at this position, from 0."""
        predictor, target = self._predictor, self._target
        table = _one_row(rows.batches(predictor.record.columns, "Explaining"), row)
        predictors = predictor.read(table)
        parts, scores = self._parts(table, predictors)
        means = predictor.means(table, scores)
        output = int(self._outputs(means)[0])
        offset = [] if target.offset is None else [(target.offset.column,)]
        labels = [_described(table, own) for own in [*self._groups, *offset]]
        values = [part[0, output] for part in parts]
        if predictors.sparse is not None:
            cells = predictors.sparse.toarray()[0]
            present = np.flatnonzero(cells)
            labels += [f"{self._features[j]} = {figure(cells[j])}" for j in present]
            values += self._sparse_parts(predictors, np.array([output]))[0, present].tolist()
        if not np.isfinite(values).all():
            raise InputError(f"The exposure is 0 on {table.row_name(0)}, so its prediction is 0.")
        multiplies = target.log or target.objective.multiplies
        scale, axis = "factor" if multiplies else "amount", target.name
        if target.classes:
            shown = output if target.outputs > 1 else 1
            name = f"{target.name} = {target.labels[shown]}"
            title = f"Probability of {name}: {chance(means[0, shown])}"
            scale, axis = ("amount", "score") if target.outputs > 1 else ("odds", "log odds")
            axis += f" of {name}"
        else:
            if multiplies == "odds":  # A share.
                scale, axis = "odds", f"log odds of {target.name}"
            axis = "hazard" if target.follow_up else axis
            what = "relative hazard" if target.follow_up else target.name
            title = f"Predicted {what}: {figure(predictor.predictions(means)[0])}"
        if flags := predictor.flags(table, predictors)[0]:
            title += f"\n{flags}"
        return RowStory(labels, np.array(values), float(self._baseline[output]), scale, axis, title)


def _one_row(batches: Iterator[Table], row: int) -> Table:
    """The row at this position, from 0. Later batches are not read."""
    row, passed = whole_number(row, "row", 0), 0
    for table in batches:
        if row < passed + table.n_rows:
            return table.rows_at(np.array([row - passed]))
        passed += table.n_rows
    raise InputError(f"That row is past the end: the table has {counted(passed, 'row')}.")


def _in_table_order(
    effects: Sequence[tuple[str, ...]], names: list[str]
) -> dict[tuple[str, ...], list[int]]:
    places = {name: place for place, name in enumerate(names)}
    distinct = dict.fromkeys(tuple(dict.fromkeys(own)) for own in effects)
    return {own: [] for own in sorted(distinct, key=lambda own: (len(own), places[own[0]]))}


def _pieces(table: Table, size: int) -> Iterator[Table]:
    for start in range(0, table.n_rows, size):
        yield table.rows_at(np.arange(start, min(start + size, table.n_rows)))


def _less_mean_class(values: Floats) -> Floats:
    """The last axis is the outputs."""
    return values if values.shape[-1] == 1 else values - values.mean(axis=-1, keepdims=True)


def _chosen(values: Floats, outputs: Indices) -> Floats:
    return values[:, 0] if values.shape[1] == 1 else values[np.arange(len(values)), outputs]


def _frame(columns: list[Floats], names: list[str]) -> pl.DataFrame:
    """A wide one is split by Polars itself, which saves a Python call for each column."""
    if len(columns) < len(columns[0]):
        return pl.DataFrame(dict(zip(names, columns, strict=True)))
    return pl.Series(np.stack(columns, axis=1)).arr.to_struct(names).struct.unnest()


def _described(table: Table, columns: tuple[str, ...]) -> str:
    """Such as "town = Oak" or "size × town"."""
    if len(columns) > 1:
        return " × ".join(columns)
    cell = table.frame[0, columns[0]]
    if cell is None:
        return f"{columns[0]} missing"
    text = cell_figure(cell) if isinstance(cell, float) else str(cell).removesuffix(" 00:00:00")
    return f"{columns[0]} = {text}"
