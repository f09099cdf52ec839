"""The part of a model that predicts: what each column in use adds to the linear score.

Every coefficient is a list with one entry for each score: one, or one for each class.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from riata.features import (
    FunctionBasis,
    Gaussian,
    OrthogonalPolynomial,
    Polynomial,
    SavedBasis,
    Spline,
)
from riata.features.expansion import Curve, Expansion
from riata.features.knots import Knots, Pair, are_knots
from riata.features.local import BoundedSpline
from riata.model.schema.offset import Offset
from riata.model.schema.variables import Category, Number, Variables
from riata.support.arrays import Floats
from riata.tables import Column


class NamedFunction(msgspec.Struct, frozen=True, tag_field="kind", tag="function"):
    """Stands for a Python basis function, with its values at three points to recognize it by."""

    name: str
    fingerprint: list[list[float]]

    @staticmethod
    def probe(basis: FunctionBasis, number: Number) -> Floats:
        """The function's values at the number's ends and mean."""
        return basis.expand(np.array([number.low, number.mean, number.high]))


class NumberEffect(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Adds coefs · basis((x − origin)/scale). A gap counts as the mean, and adds `if_missing`.

    For the time of a series, forecasts were tested up to `horizon` past the training rows.
    """

    number: Number
    coefs: list[list[float]]
    if_missing: list[float] | None = None
    basis: SavedBasis | NamedFunction | None = None
    origin: float = 0.0
    scale: float = 1.0
    horizon: float = 0.0


class CategoryEffect(msgspec.Struct, frozen=True):
    """Adds the entry of `effects` for the row's slot."""

    category: Category
    effects: list[list[float]]


class PairEffect(msgspec.Struct, frozen=True):
    """Adds the table's `values`, interpolated. Its inputs are the formula's, in their order."""

    pair: Pair
    values: list[list[float]]


class Formula(msgspec.Struct, frozen=True, omit_defaults=True):
    """The intercept plus the effects. `sparse` has the coefficients of svmlight features.

    A prediction is kept from `least` to `most`, where those are given.
    """

    intercept: list[float]
    numbers: list[NumberEffect]
    categories: list[CategoryEffect]
    sparse: dict[str, list[float]]
    pairs: list[PairEffect] = []
    least: float | None = None
    most: float | None = None

    def __post_init__(self) -> None:
        if any(len(row) != len(self.intercept) for row in self._rows()):
            raise ValueError("a coefficient has the wrong number of entries")
        if any(len(each.effects) != each.category.slot_count for each in self.categories):
            raise ValueError("a category's effects do not match its levels")
        if not all(e.scale > 0 and _has_size(e.basis, len(e.coefs)) for e in self.numbers):
            raise ValueError("a number's coefficients do not match its basis")
        slots = dict(
            enumerate([0] * len(self.numbers) + [e.category.slot_count for e in self.categories])
        )
        for each in self.pairs:
            sides = each.pair.first, each.pair.second
            if len(each.values) != each.pair.size or any(
                slots.get(a.input) != len(a.cells) for a in sides
            ):
                raise ValueError("a pair's table does not match its columns")

    @classmethod
    def of(
        cls, variables: Variables, expansion: Expansion, coefs: Floats, intercept: Floats
    ) -> Self:
        """From the (width, outputs) coefs of an expanded design, without the unused columns."""
        rows = coefs.tolist()
        live = [*map(any, rows)]
        paired, kept = {a.input for p in expansion.pairs for a in (p.first, p.second)}, []
        gap_column = dict(zip(expansion.gappy.tolist(), expansion.gap_columns, strict=True))
        starts, numbers = expansion.number_starts.tolist(), []
        for j, (number, curve) in enumerate(zip(variables.numbers, expansion.curves, strict=True)):
            own = slice(starts[j], starts[j + 1])
            if_missing = rows[gap_column[j]] if j in gap_column and live[gap_column[j]] else None
            if if_missing or any(live[own]) or j in paired:
                kept.append(j)
                numbers.append(_number_effect(number, curve, rows[own], if_missing))
        starts = expansion.slot_starts.tolist()
        categories = []
        for k, category in enumerate(variables.categories):
            own, place = slice(starts[k], starts[k + 1]), len(variables.numbers) + k
            if any(live[own]) or place in paired:
                kept.append(place)
                categories.append(CategoryEffect(category, rows[own]))
        features = zip(variables.sparse, rows[starts[-1] :], strict=False)
        sparse = {name: row for name, row in features if any(row)}
        pairs = [
            PairEffect(
                Pair(*(replace(a, input=kept.index(a.input)) for a in (p.first, p.second))),
                rows[a:b],
            )
            for p, (a, b) in zip(
                expansion.pairs, pairwise(expansion.pair_starts.tolist()), strict=True
            )
        ]
        return cls(intercept.tolist(), numbers, categories, sparse, pairs)

    def with_horizon(self, column: str, share: float) -> Self:
        """For forecasts up to this share of the column's range ahead."""
        numbers = [
            replace(each, horizon=share * (each.number.high - each.number.low))
            if each.number.column == column
            else each
            for each in self.numbers
        ]
        return replace(self, numbers=numbers)

    @property
    def variables(self) -> Variables:
        numbers = [effect.number for effect in self.numbers]
        return Variables(numbers, [each.category for each in self.categories], list(self.sparse))

    def coefs(self) -> Floats:
        """The (width, outputs) coefficients of the expanded design of `variables`."""
        return np.array(self._rows()).reshape(-1, len(self.intercept))

    def _rows(self) -> list[list[float]]:
        rows = [row for effect in self.numbers for row in effect.coefs]
        rows += [effect.if_missing for effect in self.numbers if effect.if_missing is not None]
        rows += [row for effect in self.categories for row in effect.effects]
        return [*rows, *self.sparse.values(), *(row for each in self.pairs for row in each.values)]

    def check_columns(self, columns: Sequence[Column], offset: Offset | None) -> None:
        """Raise a ValueError unless `columns` are just what the effects and the offset need."""
        kinds = {column.name: column.kind for column in columns}
        variables, kinds_for = self.variables, {None: "category", "month": "date number"}
        needs = [(n.column, "date" if n.unit else "number boolean") for n in variables.numbers]
        needs += [(c.column, kinds_for.get(c.cycle, "date")) for c in variables.categories]
        needs += [(name, "sparse") for name in variables.sparse]
        needs += [(offset.column, "number")] if offset else []
        suited = all(kinds.get(name) in allowed.split() for name, allowed in needs)
        if not suited or len(columns) != len({name for name, _ in needs}):
            raise ValueError("the columns do not match the formula")


def _has_size(basis: SavedBasis | NamedFunction | None, size: int) -> bool:
    """Whether this is a sound basis of `size` functions of one number."""
    match basis:
        case Polynomial(columns, degree):
            return columns == 1 and degree == basis.size == size
        case OrthogonalPolynomial(newton, mixing):
            lengths = {len(newton.nodes), len(newton.steps), newton.rank - 1, len(mixing)}
            return lengths | {len(row) - 1 for row in mixing} == {size}
        case Gaussian([centres], [widths]):
            return len(centres) == len(widths) == size and all(width > 0 for width in widths)
        case Spline([knots], [degree]):
            rising = len(knots) > 1 and all(a < b for a, b in pairwise(knots))
            return rising and 1 <= degree <= 3 and len(knots) + degree - 2 == size
        case BoundedSpline(spline, stops, places):
            ordered = stops == sorted(stops) and len(stops) == len(places) > len(stops) % 2 == 0
            return ordered and _has_size(spline, size)
        case Knots(knots):
            return are_knots(knots) and len(knots) == size
        case NamedFunction(_, fingerprint):
            return [len(row) for row in fingerprint] == [size] * 3
    return basis is None and size == 1


def _number_effect(
    number: Number, curve: Curve | None, coefs: list[list[float]], if_missing: list[float] | None
) -> NumberEffect:
    if curve is None:
        return NumberEffect(number, coefs, if_missing)
    basis = curve.basis
    if isinstance(basis, FunctionBasis):
        name = getattr(basis.function, "__qualname__", "a function")
        named = NamedFunction(str(name), NamedFunction.probe(basis, number).tolist())
        return NumberEffect(number, coefs, if_missing, named)
    assert isinstance(basis, SavedBasis)
    return NumberEffect(number, coefs, if_missing, basis, curve.origin, curve.scale)


def bounded(means: Floats, least: float | None, most: float | None) -> Floats:
    means = means if least is None else np.maximum(means, least)
    return means if most is None else np.minimum(means, most)
