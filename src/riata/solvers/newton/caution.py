"""How far to bend the rows that pull but do not bend.

A level whose rows all lie where a loss is straight would step without limit, and halving that step
would hold back every other column. As in Levenberg's method, the caution of
`Loss.cautious_curvature` rises when a step is halved, and falls while steps gain.
"""

from dataclasses import dataclass

from riata.solvers.newton.models import Models

# All the rows of a rare indicator may lie where a loss is straight. So caution starts at this times
# the coefficients for each row, up to the second figure. More slows the steps in other columns.
_PER_SHARE, _MOST_AT_FIRST = 10.0, 0.5
# It is multiplied by these. Tied to the violation, it would be far too low for rare columns.
_MORE, _LESS = 3.0, 0.3


@dataclass
class Caution:
    level: float
    _halved: bool = False  # the step that is being tried

    @classmethod
    def at_first(cls, models: Models) -> "Caution":
        """A likelihood needs none until a step has failed."""
        if models.likelihood.loss.is_likelihood:
            return cls(0.0)
        return cls(min(_PER_SHARE * models.penalty.size / models.rows, _MOST_AT_FIRST))

    def after_halving(self, error: float) -> None:
        self.level, self._halved = min(max(_MORE * self.level, error), 1), True

    def after_step(self, gained: bool) -> None:
        self.level *= _LESS if gained and not self._halved else 1
        self._halved = False
