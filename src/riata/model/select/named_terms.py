"""A fit's terms as users know them: by name, and in their columns' own units."""

from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import partial
from typing import Self

import numpy as np

from riata.design import Sample
from riata.engine.results import Solution
from riata.features import OrthogonalPolynomial, Polynomial
from riata.features.encoding import Encoding
from riata.features.expansion import Curve
from riata.features.polynomial import power_name
from riata.model.schema.variables import Variables
from riata.model.select.learner import CandidateFit
from riata.objective.losses import Loss
from riata.support.arrays import Floats, Indices

_LARGEST = 1e308


def term_names(variables: Variables, encoding: Encoding) -> list[str]:
    """A distinct name for each term of an encoding."""
    expansion, names = encoding.expansion, list[str]()
    for number, curve in zip(variables.numbers, expansion.curves, strict=True):
        names += [number.name] if curve is None else _curve_names(number.name, curve)
    names += [f"{variables.numbers[j].name} (missing)" for j in expansion.gappy]
    for category in variables.categories:
        names += category.slot_names()
    names += variables.sparse
    distinct: dict[str, None] = {}
    for source in encoding.sources.tolist():
        name = names[source]
        while name in distinct:  # A column may be called x^2 already.
            name += "'"
        distinct[name] = None
    return list(distinct)


def _curve_names(name: str, curve: Curve) -> list[str]:
    if not isinstance(curve.basis, Polynomial | OrthogonalPolynomial):
        return curve.basis.names([name])
    sign = "-" if curve.origin > 0 else "+"
    base = f"({name} {sign} {abs(curve.origin):.15g})" if curve.origin else name
    return [name, *(power_name(base, power) for power in range(2, curve.size + 1))]


@dataclass(frozen=True)
class Shown:
    """The linear map from fitted to displayed coefficients, with the intercept last.

    It is the identity but for `blocks`: a number's terms, and a matrix from their coefficients
    to those of the powers, whose last row adds to the intercept.
    """

    blocks: list[tuple[Indices, Floats]]

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        expansion, blocks = encoding.expansion, []
        bounds = np.searchsorted(encoding.sources, expansion.number_starts).tolist()
        for j, curve in enumerate(expansion.curves):
            if curve is not None and isinstance(curve.basis, Polynomial | OrthogonalPolynomial):
                terms = np.arange(bounds[j], bounds[j + 1])
                own = encoding.sources[terms] - expansion.number_starts[j]
                blocks.append((terms, _in_powers(curve)[np.append(own, -1)][:, own]))
        return cls(blocks)

    def apply(self, fitted: Floats) -> Floats:
        """Rows are the terms and then the intercept."""
        shown = fitted.copy()
        with np.errstate(over="ignore", invalid="ignore"):
            for terms, matrix in self.blocks:
                shown[terms] = matrix[:-1] @ fitted[terms]
                shown[-1] += matrix[-1] @ fitted[terms]
        return np.nan_to_num(shown)

    def standard_errors(self, fit: CandidateFit, loss: Loss) -> Floats | None:
        """Of the displayed terms and then the intercept, for a unique, unpenalized fit."""
        inference = fit.solution and fit.solution.inference
        if not inference or inference.intercept_standard_error is None:
            return None
        errors = np.append(inference.standard_errors, inference.intercept_standard_error)
        if not self.blocks or not np.isfinite(errors).all():
            return None if self.blocks else errors
        # The covariance is proportional to (XᵀWX)⁻¹ = R⁻¹R⁻ᵀ, and the engine's errors scale it.
        assert fit.dataset.blocks is not None and fit.solution is not None  # noqa: PT018
        factor = partial(_curvature_factor, loss, fit.solution)
        triangle = fit.dataset.blocks.reduce(factor, _stacked)
        # The column of ones comes first, so the rest is the factor of the centred terms.
        centre = triangle[0, 1:] / triangle[0, 0]
        root = np.zeros_like(triangle)
        root[:-1, :-1], root[-1, -1] = np.linalg.inv(triangle[1:, 1:]), 1 / triangle[0, 0]
        root[-1] -= centre @ root[:-1]
        root *= errors[-1] / np.linalg.norm(root[-1])
        with np.errstate(over="ignore"):
            shown: Floats = np.hypot.reduce(self.apply(root), axis=1)
        return shown


def _curvature_factor(loss: Loss, solution: Solution, sample: Sample) -> Floats:
    """The triangle of √W [1 X]."""
    X = sample.matrix.dense_rows(slice(0, len(sample.targets)))
    scores = (X @ solution.coef + solution.intercept)[None]
    weights = sample.row_weights() * loss.curvature(loss.mean(scores.copy()), scores).diagonal()[0]
    return _stacked(np.column_stack([np.ones(len(X)), X]) * np.sqrt(weights)[:, None])


def _stacked(*parts: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def _in_powers(curve: Curve) -> Floats:
    """Column k has term k's coefficients of the displayed powers, and last its constant."""
    matrix = np.zeros((curve.size + 1, curve.size))
    if isinstance(curve.basis, OrthogonalPolynomial):
        return _orthogonal_in_powers(curve.basis)
    with np.errstate(over="ignore", under="ignore"):
        np.fill_diagonal(
            matrix, np.minimum(curve.scale ** -np.arange(1.0, curve.size + 1), _LARGEST)
        )
    matrix[-1, 0] = -curve.origin / curve.scale
    return matrix


def _orthogonal_in_powers(basis: OrthogonalPolynomial) -> Floats:
    with localcontext(Context(prec=60, Emax=10**9, Emin=-(10**9))):
        mixing = np.array([[Decimal(value) for value in row] for row in basis.mixing], dtype=object)
        powers = basis.newton.in_powers(Decimal) @ mixing.T
    matrix: Floats = np.roll(powers.astype(np.float64), -1, axis=0)
    return matrix.clip(-_LARGEST, _LARGEST)
