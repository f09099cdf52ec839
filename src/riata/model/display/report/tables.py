"""The figures and tables of the report, each of bounded size."""

import math
from dataclasses import dataclass
from itertools import islice

from riata.model.display.wording import has_effects, ratio, ratio_name, span
from riata.model.schema.diagnostics import FittedCurve
from riata.model.schema.effects import Effect
from riata.model.schema.record import Coefficient, Record
from riata.plots.column_effects import in_own_units, level_order, multiplies, share_of_rows
from riata.support.text import distinctly_shortened, figure
from riata.tables import ColumnDescription

# As many as fit across a printed page.
_COEFFICIENT_CLASSES, _CONFUSION_CLASSES = 6, 12
# A term that is zero in the final fit still deserves a row if it is selected this often.
_OFTEN_SELECTED = 0.2
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Term:
    """A row of coefficients. `bar` is its effect as a share of the largest, from −1 to 1."""

    name: str
    values: list[float | None]
    standard_error: float | None
    effect: float | None = None
    bar: float = 0.0
    selected: float | None = None
    ratio: str = ""
    interval: str = ""


@dataclass(frozen=True)
class Terms:
    """The intercept, then the leading terms: by size if `ranked`, or else in the model's order."""

    classes: list[str]
    ranked: bool
    rows: list[Term]
    nonzero: int
    ratio_name: str | None


@dataclass(frozen=True)
class Confusion:
    """Counts for the commonest classes. A row has one more, for the rest, if any are `left_out`."""

    labels: list[str]
    counts: list[list[int]]
    left_out: int


@dataclass(frozen=True)
class Level:
    """A category's level. `bar` is its effect as a share of the largest, from −1 to 1."""

    name: str
    rows: str
    value: str
    bar: float


@dataclass(frozen=True)
class RankedEffect:
    """`size` is in the target's units or a factor, and `bar` its share of the largest."""

    effect: Effect
    size: str
    bar: float
    levels: list[Level]


def effects(record: Record) -> list[RankedEffect]:
    factors = multiplies(record.target)
    largest = max((effect.size for effect in record.effects), default=0.0) or 1.0
    return [
        RankedEffect(e, _amount(e.size, factors, "±"), e.size / largest, _levels(e, factors))
        for e in record.effects
    ]


def _levels(effect: Effect, factors: bool) -> list[Level]:
    axis, values = effect.axes[0], effect.values
    if len(effect.axes) > 1 or not axis.levels:
        return []
    largest = max(map(abs, values)) or 1.0
    return [
        Level(
            axis.levels[k],
            share_of_rows(axis.shares[k]),
            _amount(values[k], factors, "−" if values[k] < 0 else "+"),
            values[k] / largest,
        )
        for k in level_order(axis, values).tolist()
    ]


def _amount(value: float, factor: bool, sign: str) -> str:
    if factor:
        return "×" + _factor(in_own_units([value], True).item(), 3)
    return sign + figure(abs(value), 3)


def _factor(value: float | None, digits: int) -> str:
    """Near 1, with enough digits to show how it differs from 1."""
    if value is None:
        return ""
    needed = 2 - math.floor(math.log10(abs(value - 1) or 1)) - (value < 1)
    return figure(value, min(max(digits, needed), 10))


def dated_column(record: Record, curve: FittedCurve) -> tuple[str, str | None]:
    """The column that a curve runs along and, if it is a date, its unit."""
    dates = [column.name for column in record.columns if column.kind == "date"]
    dates += [column["name"] for column in record.reading.columns if column["kind"] == "date"]
    known = {f"{name} ({unit})": (name, unit) for name in dates for unit in ("days", "years")}
    return known.get(curve.name, (curve.name, None))


def short_names(record: Record, shown: Terms) -> dict[str, str]:
    """For the names that are too long for the page: shorter ones, no two of them alike."""
    names = [term.name for term in shown.rows] + [c["name"] for c in record.reading.columns]
    names += [record.target.name, *record.target.labels, *record.reading.roles]
    names += record.diagnostics.paths.effects if record.diagnostics.paths else []
    for axis in (axis for effect in record.effects for axis in effect.axes):
        names += [axis.name, *axis.levels]
    long = [name for name in dict.fromkeys(names) if len(name) > _LONGEST_NAME]
    return dict(zip(long, distinctly_shortened(long, _LONGEST_NAME), strict=True))


def terms(record: Record, most: int) -> Terms:
    estimate, shares = record.estimate, record.estimate.stability
    classes = list(estimate.intercept) if isinstance(estimate.intercept, dict) else []
    classes, errors = classes[:_COEFFICIENT_CLASSES], estimate.standard_errors or {}

    def values(coefficient: Coefficient) -> list[float | None]:
        return [*map(coefficient.get, classes)] if isinstance(coefficient, dict) else [coefficient]

    ranked = has_effects(estimate)
    names = dict.fromkeys(islice(estimate.effects if ranked else estimate.coefficients, most))
    often = sorted((shares or {}).items(), key=lambda pair: -pair[1])
    names |= {name: None for name, share in often if share >= _OFTEN_SELECTED}
    if len(estimate.coefficients) <= most:
        names |= dict.fromkeys(estimate.coefficients)
    largest = max(map(abs, estimate.effects.values()), default=0.0) or 1.0
    rows = [Term("(intercept)", values(estimate.intercept), estimate.intercept_standard_error)]
    for name in islice(names, most):
        effect = estimate.effects.get(name, 0.0)
        effect = abs(effect) if classes else effect  # A sign means nothing without its class.
        selected = None if shares is None else shares.get(name, 0.0)
        cells = values(estimate.coefficients[name])
        rows.append(
            Term(
                name,
                cells,
                errors.get(name),
                effect,
                effect / largest,
                selected,
                _factor(ratio(estimate.coefficients[name]), 4),
                span((estimate.selection_intervals or {}).get(name)),
            )
        )
    rows = rows[not record.target.objective.has_intercept :]
    return Terms(classes, ranked, rows, len(estimate.effects), ratio_name(record.target, estimate))


def confusion(record: Record) -> Confusion | None:
    if record.diagnostics.classes is None:
        return None
    labels, table = record.target.labels, record.diagnostics.classes.confusion
    kept = sorted(sorted(range(len(labels)), key=lambda k: -sum(table[k]))[:_CONFUSION_CLASSES])
    counts = [[table[actual][k] for k in kept] for actual in kept]
    if len(kept) < len(labels):
        counts = [[*row, sum(table[k]) - sum(row)] for k, row in zip(kept, counts, strict=True)]
    return Confusion([labels[k] for k in kept], counts, len(labels) - len(kept))


def columns(record: Record) -> list[ColumnDescription]:
    """The target first, then whatever needs a look: other roles, and missing values."""
    roles = record.reading.roles

    def rank(column: ColumnDescription) -> tuple[bool, bool, bool]:
        name = column["name"]
        return name != record.target.name, name not in roles, not column["missing"]

    return sorted(record.reading.columns, key=rank)
