"""A model restated in a few plain parts, which both SQL and Python can follow.

Every curve but a sum of bumps becomes polynomial pieces. Values are listed by output: one, or one
for each class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from riata.features import Gaussian, OrthogonalPolynomial, Polynomial, Spline
from riata.features.expansion import Curve
from riata.features.knots import Axis, Knots
from riata.features.local import BoundedSpline
from riata.model.prediction import RowPredictor
from riata.model.schema.formula import NamedFunction, NumberEffect
from riata.model.schema.labels import Label
from riata.model.schema.target import Target
from riata.model.schema.variables import MONTH_ROUNDING
from riata.model.use.export.cells import Cell, Slots, cell_of, slots_of
from riata.support.arrays import Floats
from riata.support.errors import InputError

_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda scores: scores,
    "log": np.exp,
    "logit": lambda scores: 1 / (1 + np.exp(-scores)),
    "softmax": lambda scores: np.exp(scores) / np.exp(scores).sum(axis=0),
}
# e to a larger power overflows.
_LARGEST_POWER = 709.0


@dataclass(frozen=True)
class Piece:
    """c₀ + (x − node₀)·step₀·(c₁ + (x − node₁)·step₁·(c₂ + …)), for x below `end` if it has one."""

    end: float | None
    nodes: list[float]
    steps: list[float]
    coefs: list[list[float]]


@dataclass(frozen=True)
class Bump:
    """height·exp(−½((x − centre)/width)²)."""

    centre: float
    width: float
    heights: list[float]


@dataclass(frozen=True)
class NumberPart:
    """Adds the first of `pieces` that holds x, or all the `bumps`. A gap counts as `mean`."""

    cell: Cell
    unit: str | None
    mean: float
    if_missing: list[float] | None
    pieces: list[Piece]
    bumps: list[Bump]


@dataclass(frozen=True)
class CategoryPart:
    cell: Cell
    slots: Slots
    effects: list[list[float]]  # by slot, and then by output


@dataclass(frozen=True)
class PairPart:
    first: Axis
    second: Axis
    values: list[list[list[float]]]  # by cell of the first, of the second, and then by output


@dataclass(frozen=True)
class Recipe:
    """The mean is the inverse of `link` at the score, kept from `least` to `most`.

    The prediction is that mean, or e to its power if the model is of a `logarithm`.
    `probability_columns` gives the class behind each such column of the output.
    """

    intercept: list[float]
    numbers: list[NumberPart]
    categories: list[CategoryPart]
    pairs: list[PairPart]
    offset: Cell | None
    exposure: bool
    link: str
    largest_score: float
    least: float | None
    most: float | None
    logarithm: bool
    classes: list[Label]
    probability_columns: dict[str, int]
    threshold: float
    month_rounding: float = MONTH_ROUNDING


def recipe_of(predictor: RowPredictor) -> Recipe:
    record = predictor.record
    formula, target = record.formula, record.target
    if formula.sparse:
        raise InputError(
            "This model cannot be exported: its features are those of an svmlight file, not "
            "columns of a table. Its coefficients are in the model file."
        )
    columns = {column.name: column for column in record.columns}
    numbers = [
        NumberPart(
            cell_of(columns[effect.number.column]),
            effect.number.unit,
            effect.number.mean,
            effect.if_missing,
            *_shape(effect, curve),
        )
        for effect, curve in zip(formula.numbers, predictor.expansion.curves, strict=True)
    ]
    categories = [
        CategoryPart(cell_of(column), slots_of(effect.category, column), effect.effects)
        for effect in formula.categories
        for column in [columns[effect.category.column]]
    ]
    pairs = [
        PairPart(a, b, np.reshape(effect.values, (a.size, b.size, -1)).tolist())
        for effect in formula.pairs
        for a, b in [(effect.pair.first, effect.pair.second)]
    ]
    return Recipe(
        formula.intercept,
        numbers,
        categories,
        pairs,
        offset=cell_of(columns[target.offset.column]) if target.offset else None,
        exposure=bool(target.offset and target.offset.exposure),
        link=_link(target),
        largest_score=getattr(target.objective, "LARGEST_SCORE", _LARGEST_POWER),
        least=formula.least,
        most=formula.most,
        logarithm=target.log,
        classes=target.classes,
        probability_columns=target.probability_columns,
        threshold=target.threshold,
    )


def _link(target: Target) -> str:
    """The one whose inverse gives the loss's own means."""
    scores = np.array([[-1.3], [0.4], [2.1]])
    means = target.objective.mean(scores.copy())
    for name, inverse in _LINKS.items():
        if np.allclose(inverse(scores), means, 1e-12, 0):
            return name
    raise InputError(f"This model cannot be exported: {target.loss} loss has no plain link.")


def _shape(effect: NumberEffect, curve: Curve | None) -> tuple[list[Piece], list[Bump]]:
    coefs, origin, scale = np.array(effect.coefs), effect.origin, effect.scale
    match effect.basis:
        case None | Polynomial():
            powers = np.vstack([np.zeros_like(coefs[0]), coefs]).T.tolist()
            return [Piece(None, [origin] * len(coefs), [1 / scale] * len(coefs), powers)], []
        case OrthogonalPolynomial(newton, mixing):
            nodes = [origin + scale * node for node in newton.nodes]
            steps = [step / scale for step in newton.steps]
            return [Piece(None, nodes, steps, (coefs.T @ np.array(mixing)).tolist())], []
        case Gaussian([centres], [widths]):
            bumps = zip(centres, widths, effect.coefs, strict=True)
            return [], [Bump(origin + scale * c, scale * w, heights) for c, w, heights in bumps]
        case Knots(knots):
            breaks, degree, beyond = np.array(knots), 1, 0
        case Spline([knots], [degree]):
            breaks, beyond = origin + scale * np.array(knots), 1
        case BoundedSpline(spline, stops, places):
            breaks = origin + scale * np.union1d(stops, np.interp(spline.knots[0], places, stops))
            degree, beyond = spline.degrees[0], 0
        case basis:
            name = basis.name if isinstance(basis, NamedFunction) else type(basis).__name__
            raise InputError(
                f"This model cannot be exported: its basis is the Python function {name}. Fit it "
                "with a polynomial, spline or gaussian basis."
            )
    assert curve is not None
    return _pieces(lambda x: curve.times(x, coefs), breaks.tolist(), degree, beyond), []


def _pieces(
    function: Callable[[Floats], Floats], breaks: list[float], degree: int, beyond: int
) -> list[Piece]:
    """Of a function that is a polynomial between the breaks, and of degree `beyond` outside."""

    def through(start: float, width: float, degree: int, end: float | None) -> Piece:
        # The values at degree + 1 points fix a polynomial.
        x = start + width * np.linspace(0, 1, degree + 1)
        powers = np.vander((x - start) / width, increasing=True)
        coefs = np.linalg.lstsq(powers, function(x), rcond=1e-8)[0]
        return Piece(end, [start] * degree, [1 / width] * degree, coefs.T.tolist())

    low, high = breaks[0], breaks[-1]
    return [
        through(low, low - high, beyond, low),
        *(through(start, end - start, degree, end) for start, end in pairwise(breaks)),
        through(high, high - low, beyond, None),
    ]
