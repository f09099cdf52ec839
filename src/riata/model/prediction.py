"""Scoring new rows: one output row for each, with an interval and flags."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from riata.features import FunctionBasis
from riata.features.choice import BasisFunction
from riata.features.expansion import Curve, Expansion, Predictors
from riata.model.schema.formula import NamedFunction, NumberEffect, bounded
from riata.model.schema.record import Record
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Mask
from riata.support.errors import InputError
from riata.tables import Column, Table

# Keeps a residual finite where the mean has underflowed to zero.
_LEAST_VARIANCE = 1e-300

# Gives the lower and upper ends for rows, from their predictors and scores.
Band = Callable[[Table, Predictors, Floats], tuple[Floats, ...]]


class RowPredictor:
    """A record's formula as arrays. A fresh model and a reloaded one both predict through it."""

    def __init__(self, record: Record, function: BasisFunction | None) -> None:
        formula = record.formula
        self.record, self._variables = record, formula.variables
        self.coefs, self.intercept = formula.coefs(), np.array(formula.intercept)
        self._range = np.array(
            [(e.number.low, e.number.high + e.horizon) for e in formula.numbers]
        ).reshape(-1, 2)
        self.expansion = Expansion(
            fills=np.array([number.mean for number in self._variables.numbers]),
            curves=[_curve(effect, function) for effect in formula.numbers],
            gappy=np.flatnonzero([effect.if_missing is not None for effect in formula.numbers]),
            slot_counts=np.array([c.slot_count for c in self._variables.categories], dtype=np.intp),
            sparse_width=len(formula.sparse),
            pairs=[effect.pair for effect in formula.pairs],
        )

    @property
    def weight_columns(self) -> list[Column]:
        """The column that an interval depends on, if there is one."""
        return [] if self.record.weight_column is None else [self.record.weight_column]

    def check_level(self, interval: float) -> None:
        if self.record.residuals is None:
            instead = "For classes, the probabilities give"
            instead = "For times to an event, --times gives" if self.record.survival else instead
            raise InputError(f"--interval is for numbers. {instead} the uncertainty.")
        self.record.residuals.half_width(interval)

    def read(self, table: Table) -> Predictors:
        return self._variables.read(table)

    def scores(self, table: Table, predictors: Predictors) -> Floats:
        """(rows, outputs), with any offset."""
        with np.errstate(all="ignore"):
            scores: Floats = self.expansion.product(predictors, self.coefs) + self.intercept
            if (offset := self.record.target.offset) is not None:
                scores += offset.read(table)[:, None]
        return scores

    def means(self, table: Table, scores: Floats) -> Floats:
        """The predictions on the scale that was modelled, or each class's probability."""
        formula = self.record.formula
        with np.errstate(all="ignore"):
            means = bounded(self.record.target.means(scores), formula.least, formula.most)
        if not np.isfinite(means).all():
            row = int(np.isfinite(means).all(axis=1).argmin())
            raise InputError(
                f"The prediction for {table.row_name(row)} overflows. Check its cells."
            )
        return means

    def predictions(self, means: Floats) -> pl.Series:
        """The numbers in their own units, or the classes."""
        target = self.record.target
        if target.classes:
            return pl.Series(target.classes).gather(
                target.predicted_classes(means, target.threshold)
            )
        return pl.Series(target.in_own_units(means[:, 0]))

    def score(self, table: Table, level: float | None, band: Band | None = None) -> pl.DataFrame:
        """The kept columns, then the prediction, any probabilities and interval, and the flags.

        The interval is the `band`, or else the held-out one at `level`.
        """
        target, predictors = self.record.target, self.read(table)
        means = self.means(table, scores := self.scores(table, predictors))
        columns: dict[str, pl.Series | Floats] = {"prediction": self.predictions(means)}
        columns |= {name: means[:, k] for name, k in target.probability_columns.items()}
        if band is not None:
            columns["lower"], columns["upper"] = band(table, predictors, scores)
        elif level is not None:
            columns["lower"], columns["upper"] = self.interval(table, means[:, 0], level)
        return with_kept(table, pl.DataFrame(columns | {"flags": self.flags(table, predictors)}))

    def interval(self, table: Table, means: Floats, level: float) -> tuple[Floats, Floats]:
        """From the held-out residuals, in the target's own units."""
        column, target = self.record.weight_column, self.record.target
        weights = None if column is None else table.frame.get_column(column.name).to_numpy()
        lower, upper = self.ends(means, weights, level)
        return target.in_own_units(lower), target.in_own_units(upper)

    def ends(self, means: Floats, weights: Floats | None, level: float) -> tuple[Floats, Floats]:
        """The same on the scale that was modelled. A weight of NaN is the usual one."""
        target, residuals = self.record.target, self.record.residuals
        assert residuals is not None
        scale = noise_scale(target.objective, means)
        if weights is not None:
            weights = weights / residuals.usual_weight
            scale /= np.where(weights > 0, weights, 1) ** residuals.weight_power
        below, above = residuals.reach(level, means)
        lower = np.maximum(means - below * scale, target.objective.least_mean)
        upper = means + above * scale
        # A prediction outside the natural range shows that the range does not hold for its row.
        if target.low is not None:
            lower = np.where(means >= target.low, np.maximum(lower, target.low), lower)
        if target.high is not None:
            upper = np.where(means <= target.high, np.minimum(upper, target.high), upper)
        return lower, upper

    def flags(self, table: Table, predictors: Predictors) -> pl.Series:
        numbers, categories = self._variables.numbers, self._variables.categories
        values = predictors.numbers
        unseen = predictors.slots == self.expansion.slot_counts - 1
        blank = np.zeros_like(unseen)
        for place in np.flatnonzero(unseen.any(axis=0)).tolist():
            blank[:, place] = table.frame.get_column(categories[place].column).is_null().to_numpy()
        number_names, category_names = [n.name for n in numbers], [c.name for c in categories]
        outside = (values < self._range[:, 0]) | (values > self._range[:, 1])
        parts = [
            _flag("unseen", unseen & ~blank, category_names),
            _flag("filled", np.isnan(values), number_names),
            _flag("filled", unseen & blank, category_names),
            _flag("extrapolated", outside, number_names),
        ]
        raised = [part for part in parts if part is not None]
        if not raised:
            return pl.repeat("", len(predictors), eager=True)
        joined = pl.concat_str(raised, separator="; ", ignore_nulls=True)
        return pl.select(joined).to_series()


def with_kept(table: Table, results: pl.DataFrame) -> pl.DataFrame:
    """After the columns that were asked for with `keep`."""
    if clash := [name for name in table.kept.columns if name in results.columns]:
        raise InputError(
            f"--keep cannot carry {clash[0]!r}, as the output has a column of that name."
        )
    return table.kept.hstack(results) if table.kept.width else results


def noise_scale(loss: Loss, means: Floats) -> Floats:
    """What a residual is measured against: counts scatter as the root of their mean."""
    return np.sqrt(np.maximum(loss.variance(means), _LEAST_VARIANCE))


def _flag(word: str, raised: Mask, names: Sequence[str]) -> pl.Series | None:
    """For each row, null or text such as "filled: age, bmi and 3 more"."""
    rows = np.flatnonzero(raised.any(axis=1))
    if not len(rows):
        return None
    marks, width = raised[rows], len(names)
    count, first = marks.sum(axis=1), marks.argmax(axis=1)
    marks[np.arange(len(rows)), first] = False
    codes, which = np.unique(
        (count * width + first) * width + marks.argmax(axis=1), return_inverse=True
    )
    texts: list[str | None] = [None]
    for code in codes.tolist():
        total, shown = code // width**2, [names[code // width % width], names[code % width]]
        more = f" and {total - 2} more" if total > 2 else ""
        texts.append(f"{word}: {', '.join(shown[:total])}{more}")
    places = np.zeros(len(raised), dtype=np.uint32)
    places[rows] = which + 1
    return pl.Series(texts, dtype=pl.String).gather(places)


def _curve(effect: NumberEffect, function: BasisFunction | None) -> Curve | None:
    saved, size = effect.basis, len(effect.coefs)
    if saved is None:
        return None
    if not isinstance(saved, NamedFunction):
        return Curve(saved, size, effect.origin, effect.scale)
    if function is None:
        raise MissingFunctionError(
            f"This model was fitted with the Python basis function {saved.name}, and a model file "
            "holds no code. Load it in Python with riata.load(path, basis=function)."
        )
    basis = FunctionBasis.learn([effect.number.mean], function)
    values, expected = NamedFunction.probe(basis, effect.number), np.array(saved.fingerprint)
    if basis.size != size or not np.allclose(values, expected, 1e-9, 1e-12 * abs(expected).max()):
        raise MissingFunctionError(
            f"That basis function gives other values than {saved.name} did when the model was "
            "fitted. Pass the same function; it must treat each value on its own."
        )
    return Curve(basis, size)


class MissingFunctionError(InputError):
    """The model needs a basis function that was not given."""
