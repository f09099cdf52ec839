"""The figures and tables of the report, each of bounded size."""

from dataclasses import dataclass
from itertools import islice

from riata.model.display.wording import has_effects, ratio, ratio_name
from riata.model.schema.record import Coefficient, Record
from riata.tables import ColumnDescription

# As many as fit across a printed page.
_COEFFICIENT_CLASSES, _CONFUSION_CLASSES = 6, 12
# A term that is zero in the final fit still deserves a row if it is selected this often.
_OFTEN_SELECTED = 0.2


@dataclass(frozen=True)
class Term:
    """A row of coefficients. `bar` is its effect as a share of the largest, from −1 to 1."""

    name: str
    values: list[float | None]
    standard_error: float | None
    effect: float | None = None
    bar: float = 0.0
    selected: float | None = None
    ratio: float | None = None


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
                ratio(estimate.coefficients[name]),
            )
        )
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
