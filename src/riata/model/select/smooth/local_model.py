"""The loss of some rows to second order, and its minimum under a ridge penalty for each term."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riata.support.arrays import Floats
from riata.support.compiled import kernel
from riata.support.native import (
    LEFT,
    LOWER,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    dpotrf,
    dtrmm,
    dtrsv,
    dtrtri,
    line_of,
)

# The diagonal is lifted by a share that rounding cannot undo, and by more if that fails.
_LIFT = 1e-11
_FIRST_WIDTH = 16


class LocalModel(NamedTuple):
    """The summed loss of some rows, to second order around a fit: ½θᵀHθ − cᵀθ."""

    hessian: Floats
    linear: Floats

    def solve(self, penalties: Floats, levels: slice, freedom: bool) -> tuple[Floats, Floats]:
        """θ = A⁻¹c for A = H + diag(penalties); and if asked, each 1 − penalty·A⁻¹ⱼⱼ.

        The block of H among the `levels` is a diagonal D, so they are eliminated: with B their
        rows of H, the others solve (A − BᵀD⁻¹B)θ = c − BᵀD⁻¹c.
        """
        hessian, linear = self
        if levels.start == levels.stop:
            coefs, root = _solve(hessian, linear, penalties, freedom)
            return coefs, 1 - penalties * np.vecdot(root, root) if freedom else coefs[:0]
        rest = np.r_[: levels.start, levels.stop : len(linear)]
        lifted = penalties + _LIFT * (hessian.diagonal() + hessian[0, 0]) * (
            np.arange(len(linear)) > 0
        )
        rows, diagonal = hessian[rest], (hessian.diagonal() + lifted)[levels]
        ratios = rows[:, levels] / diagonal
        reduced = rows[:, rest] - ratios @ rows[:, levels].T, linear[rest] - ratios @ linear[levels]
        coefs, inverse = np.empty((2, len(linear)))
        coefs[rest], root = _solve(*reduced, lifted[rest], freedom)
        coefs[levels] = linear[levels] / diagonal - coefs[rest] @ ratios
        if not freedom:
            return coefs, coefs[:0]
        spread = ratios.T @ root
        inverse[rest], inverse[levels] = (
            np.vecdot(root, root),
            1 / diagonal + np.vecdot(spread, spread),
        )
        return coefs, 1 - penalties * inverse


def summed(parts: Sequence[LocalModel]) -> LocalModel:
    return LocalModel(*(sum(fields[1:], fields[0]) for fields in zip(*parts, strict=True)))


def _solve(
    hessian: Floats, linear: Floats, penalties: Floats, invert: bool
) -> tuple[Floats, Floats]:
    """θ; and if asked, R with RRᵀ = A⁻¹."""
    factor, coefs, failed = np.zeros(hessian.shape), linear.copy(), np.ones(1, dtype=np.int32)
    _by_cholesky(np.ascontiguousarray(hessian), penalties, invert, factor, coefs, failed)
    return coefs, factor


@kernel
def _by_cholesky(
    hessian: Floats,
    penalties: Floats,
    invert: bool,
    factor: Floats,
    coefs: Floats,
    failed: NDArray[np.int32],
) -> None:
    """SciPy's own wrappers would hold the interpreter, and so keep the folds from sharing cores."""
    size, lift = len(coefs), _LIFT
    while failed[0] and lift < 1:
        for j in range(size):
            for k in range(j, size):
                factor[j, k] = hessian[j, k]
            factor[j, j] += penalties[j] + lift * (hessian[j, j] + hessian[0, 0]) * (j > 0) + 1e-300
        dpotrf((LOWER, size, factor, size, failed))
        lift *= 1000
    dtrsv((LOWER, PLAIN, PLAIN, size, factor, size, coefs, 1))
    dtrsv((LOWER, TRANSPOSED, PLAIN, size, factor, size, coefs, 1))
    # [[A, 0], [B, C]]⁻¹ has −C⁻¹BA⁻¹ in the place of B. Blocks that double in width are inverted
    # two or three times as fast as by `dtrtri` alone.
    width = _FIRST_WIDTH if invert else size
    for start in range(0, size * invert, width):
        own = width if start + width < size else size - start
        dtrtri((LOWER, PLAIN, own, line_of(factor, start, start), size, failed))
    while width < size:
        for start in range(0, size - width, 2 * width):
            middle = start + width
            rest, B = (
                width if middle + width < size else size - middle,
                line_of(factor, start, middle),
            )
            A, C = line_of(factor, start, start), line_of(factor, middle, middle)
            dtrmm((RIGHT, LOWER, PLAIN, PLAIN, rest, width, -1.0, A, size, B, size))
            dtrmm((LEFT, LOWER, PLAIN, PLAIN, rest, width, 1.0, C, size, B, size))
        width *= 2
