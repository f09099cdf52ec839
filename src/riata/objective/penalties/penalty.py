"""What the path engine and the Newton steps ask of a penalty, in standardized units."""

from typing import Protocol, Self

from riata.support.arrays import Floats, Indices, Mask


class Penalty(Protocol):
    """lam · P(β). Arrays of coefficients and pulls have a row for each lam."""

    @property
    def size(self) -> int:
        """The number of coefficients."""

    def value(self, lams: Floats, coefs: Floats) -> Floats:
        """At each lam, summed over any further axes of `coefs` before that of the columns."""

    def proximal(self, aims: Floats, curvatures: Floats, lams: Floats) -> Floats:
        """The β that minimize Σⱼ curvaturesⱼ·(βⱼ − aimsⱼ)²/2 + lam·P(β)."""

    def breaches(self, pulls: Floats, coefs: Floats, lams: Floats) -> Floats:
        """Minus the least subgradient of the objective: zero at an optimum."""

    def free_to_move(self, coefs: Floats) -> Mask:
        """Where the penalty is smooth around these coefficients."""

    def violations(self, pulls: Floats, coefs: Floats, lams: Floats, spread: float) -> Floats:
        """The certificate at each lam, from a row of `coefs` each or one for all."""

    def entry_ratios(self, pulls: Floats, lams: Floats) -> Floats:
        """For each coefficient at zero, the most over the lams of its pull / its threshold.

        Above 1 it would move. It is 0 for a coefficient with no threshold.
        """

    def take(self, variables: Indices) -> Self:
        """Restricted to some coefficients, with the others held at zero."""

    def with_intercepts(self, outputs: int, intercept: bool) -> Self:
        """For each output, these coefficients and then a free intercept, or one held at zero."""

    def closure(self, variables: Indices) -> Indices:
        """These coefficients, with any that can only enter together with them."""

    def thresholded(self) -> Mask:
        """The coefficients that the penalty can hold at exactly zero."""

    def unpenalized(self) -> Mask: ...

    def copies_tie(self) -> bool:
        """Whether, among identical columns, one can do the work of all at no extra cost."""

    def confine(self, guesses: Floats, last: Floats) -> Floats:
        """Guesses that continue a path from `last`, stopped where the path must bend."""
