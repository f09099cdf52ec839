"""How the leading columns and pairs act, as the summary and the report show them."""

from msgspec import Struct

from riata.model.schema.variables import Unit


class EffectAxis(Struct, frozen=True, omit_defaults=True):
    """Where an effect was measured: at some `points` of a number, or at a category's `levels`.

    Attributes:
        unit: For a date, whether the points are years or days since 1970.
        quantiles: Of the number in the training rows, evenly spaced from its least to its greatest.
        shares: Of the training rows, at each level.
        hidden_levels: How many rarer levels are not listed.
    """

    name: str
    points: list[float] = []
    unit: Unit | None = None
    quantiles: list[float] = []
    levels: list[str] = []
    shares: list[float] = []
    hidden_levels: int = 0

    def __post_init__(self) -> None:
        if bool(self.points) == bool(self.levels) or len(self.levels) != len(self.shares):
            raise ValueError("an effect's axis needs points, or else levels with their shares")

    @property
    def size(self) -> int:
        return len(self.points) or len(self.levels)


class Effect(Struct, frozen=True, omit_defaults=True):
    """What one column or pair adds to the score, less its average over the training rows.

    Attributes:
        size: The standard deviation of that over the rows. Effects are ranked by it.
        phrase: How it acts, in a few words.
        values: At each place on the axis or, with two, row by row of the first.
        if_missing: The value where a number is missing, if any was.
        label: With several classes, the one whose score it moves most, which `values` are for.
    """

    name: str
    size: float
    phrase: str
    axes: list[EffectAxis]
    values: list[float]
    if_missing: float | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        sizes = [axis.size for axis in self.axes]
        if len(sizes) not in (1, 2) or len(self.values) != sizes[0] * sizes[-1] ** (len(sizes) - 1):
            raise ValueError("an effect's values do not match its axes")
