"""What the path engine asks of a problem on a working set."""

from typing import Protocol

from riata.support.arrays import Floats


class Restriction(Protocol):
    """A problem on a working set, with every other coefficient held at zero."""

    def is_iterative(self, active: int, lams: int) -> bool:
        """Whether a looser tolerance would make `minimize` cheaper."""

    def minimize(self, lams: Floats, starts: Floats, tolerance: float) -> Floats: ...

    def measure(self, coefs: Floats) -> tuple[Floats, Floats]:
        """The pull on all the problem's coefficients, and the loss, for each row of `coefs`."""
