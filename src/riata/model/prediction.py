"""Scoring new rows: one output row for each, with an interval and flags."""

from collections.abc import Sequence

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


class RowPredictor:
    """A record's formula as arrays. A fresh model and a reloaded one both predict through it."""

    def __init__(self, record: Record, function: BasisFunction | None) -> None:
        formula = record.formula
        self._record, self._variables = record, formula.variables
        self._coefs, self._intercept = formula.coefs(), np.array(formula.intercept)
        self._range = np.array(
            [(e.number.low, e.number.high + e.horizon) for e in formula.numbers]
        ).reshape(-1, 2)
        self._expansion = Expansion(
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
        return [] if self._record.weight_column is None else [self._record.weight_column]

    def check_level(self, interval: float) -> None:
        if self._record.residuals is None:
            raise InputError(
                "--interval is for numbers. For classes, the probabilities give the uncertainty."
            )
        self._record.residuals.half_width(interval)

    def score(self, table: Table, level: float | None) -> pl.DataFrame:
        """The kept columns, then the prediction, its interval or probabilities, and the flags."""
        target, predictors = self._record.target, self._variables.read(table)
        formula = self._record.formula
        with np.errstate(all="ignore"):
            scores = self._expansion.product(predictors, self._coefs) + self._intercept
            if target.offset is not None:
                scores += target.offset.read(table)[:, None]
            means = bounded(target.means(scores), formula.least, formula.most)
        if not np.isfinite(means).all():
            row = int(np.isfinite(means).all(axis=1).argmin())
            raise InputError(
                f"The prediction for {table.row_name(row)} overflows. Check its cells."
            )
        columns: dict[str, pl.Series | Floats]
        if target.classes:
            guesses = target.predicted_classes(means, target.threshold)
            columns = {"prediction": pl.Series(target.classes).gather(guesses)}
            order = sorted(range(len(target.classes)), key=target.classes.__getitem__)
            columns |= {f"probability_{target.labels[k]}": means[:, k] for k in order}
        else:
            columns = {"prediction": target.in_own_units(means[:, 0])}
            if level is not None:
                columns["lower"], columns["upper"] = self._interval(table, means[:, 0], level)
        scored = pl.DataFrame(columns | {"flags": self._flags(table, predictors)})
        if clash := [name for name in table.kept.columns if name in scored.columns]:
            raise InputError(
                f"--keep cannot carry {clash[0]!r}, as the output has a column of that name."
            )
        return table.kept.hstack(scored) if table.kept.width else scored

    def _interval(self, table: Table, means: Floats, level: float) -> tuple[Floats, Floats]:
        target, residuals, column = (
            self._record.target,
            self._record.residuals,
            self._record.weight_column,
        )
        assert residuals is not None
        scale = noise_scale(target.objective, means)
        if column is not None:
            weights = table.frame.get_column(column.name).to_numpy() / residuals.usual_weight
            scale /= np.where(weights > 0, weights, 1) ** residuals.weight_power
        below, above = residuals.reach(level, means)
        lower = np.maximum(means - below * scale, target.objective.least_mean)
        upper = means + above * scale
        # A prediction outside the natural range shows that the range does not hold for its row.
        if target.low is not None:
            lower = np.where(means >= target.low, np.maximum(lower, target.low), lower)
        if target.high is not None:
            upper = np.where(means <= target.high, np.minimum(upper, target.high), upper)
        return target.in_own_units(lower), target.in_own_units(upper)

    def _flags(self, table: Table, predictors: Predictors) -> pl.Series:
        numbers, categories = self._variables.numbers, self._variables.categories
        values = predictors.numbers
        unseen = predictors.slots == self._expansion.slot_counts - 1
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
