"""Which basis functions each number gets."""

import math
from dataclasses import dataclass, field

import numpy as np

from riata.features import FunctionBasis, OrthogonalPolynomial, Polynomial, learn_basis
from riata.features.basis import check_size
from riata.features.choice import BasisFunction
from riata.features.expansion import Curve, Expansion
from riata.features.local import BoundedSpline
from riata.model.prepare.data import PreparedData, is_curved_likelihood
from riata.model.schema.variables import Number
from riata.support.arrays import Floats

# Knots and orthogonal polynomials are placed by this many rows at most.
_PLACING_ROWS = 50_000
# Sparse products pay from this many indicators, and so many for each value that a row has.
_MANY_SLOTS, _SLOTS_PER_VALUE = 120, 8


@dataclass
class Expansions:
    """Each expanded design that a fit asks for, made once."""

    data: PreparedData
    _made: dict[tuple[object, int], Expansion] = field(default_factory=dict)

    def get(self, kind: str | BasisFunction, size: int) -> Expansion:
        """`kind` is "powers", "orthogonal", "gaussian", "spline" or a function.

        A number with two values is used as it is, since any function of it is a line.
        """
        if kind in ("powers", "orthogonal") and size == 1:
            kind = "straight"
        if (kind, size) not in self._made:
            usable = self.data.usable
            numbers = usable.variables.numbers
            curved = (usable.distinct > 2) & (kind != "straight")
            check_size(min(self.data.rows, _PLACING_ROWS), len(numbers) + int(curved.sum()) * size)
            slot_counts = [category.slot_count for category in usable.variables.categories]
            self._made[kind, size] = Expansion(
                fills=np.array([number.mean for number in numbers]),
                curves=[self._curve(j, kind, size) if b else None for j, b in enumerate(curved)],
                gappy=np.flatnonzero(usable.gaps),
                slot_counts=np.array(slot_counts, dtype=np.intp),
                sparse_width=len(usable.variables.sparse),
                held_sparse=self._is_mostly_zeros(
                    slot_counts, len(numbers) + int(curved.sum()) * size
                ),
            )
        return self._made[kind, size]

    def _is_mostly_zeros(self, slot_counts: list[int], terms: int) -> bool:
        """Squared loss forms its moments once, whereas a likelihood goes over the rows anew."""
        loss, filled = self.data.target.objective, terms + len(slot_counts)
        many = sum(slot_counts) > max(_MANY_SLOTS, _SLOTS_PER_VALUE * filled)
        return many and is_curved_likelihood(loss)

    def _curve(self, place: int, kind: str | BasisFunction, size: int) -> Curve:
        number = self.data.usable.variables.numbers[place]
        if kind == "powers":
            return _powers(number, size)
        x = self._values(place, number)
        if kind == "orthogonal":
            basis = OrthogonalPolynomial.learn(x, size)
            return Curve(basis, basis.degree)
        local = BoundedSpline.learn(x, size) if kind == "spline" else learn_basis(kind, x, size)
        count = local.size if isinstance(local, FunctionBasis) else len(local.names(["x"]))
        return Curve(local, count)

    def _values(self, place: int, number: Number) -> Floats:
        x = self.data.training_rows().predictors.numbers[:, place]
        x = x[~np.isnan(x)]
        if len(x) <= _PLACING_ROWS and not self.data.is_streamed:
            return x
        inside = x[(x > number.low) & (x < number.high)][:1]
        return np.concatenate(
            [x[:: len(x) // _PLACING_ROWS or 1], inside, [number.low, number.high]]
        )


def _powers(number: Number, degree: int) -> Curve:
    """Powers of x, or of its distance from a round middle value where x is far from zero.

    The powers of a year are all but collinear, so a penalty would never let them bend.
    """
    low, high, origin = number.low, number.high, 0.0
    span = high - low
    if not low - span / 4 <= 0 <= high + span / 4:
        origin = float(round((low + high) / 2, 1 - math.floor(math.log10(span) + 0.5)))
    # Standardizing undoes the scale. It only keeps high powers from overflowing.
    scale = math.ldexp(1.0, math.frexp(max(high - origin, origin - low))[1])
    return Curve(Polynomial(1, degree), degree, origin, scale)
