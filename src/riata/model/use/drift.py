"""Which columns of new rows are spread differently from the training rows."""

from dataclasses import dataclass

import numpy as np

from riata.model.schema.record import Record
from riata.model.schema.training import Distribution
from riata.model.schema.variables import Category, Number
from riata.model.use.outcomes import Rows
from riata.support.arrays import Floats
from riata.support.text import cell_figure, shortened

# A column has drifted if this share of the rows would have to change bins to undo it...
_LEAST_SHIFT = 0.1
# ...and the chance that sampling alone makes any column look so different is under this.
_CHANCE = 0.01
# Bins are pooled until each is expected to hold this many rows, as the χ² test needs.
_FEWEST_EXPECTED = 5


@dataclass(frozen=True)
class Drift:
    """`shift` is the share of rows that would have to change; `phrase` gives the main change."""

    column: str
    shift: float
    phrase: str


def drifted(record: Record, sample: Rows, clusters: int | None) -> list[Drift]:
    """Largest first. Dates are left out, since new rows are always from another time.

    With `clusters`, the new rows count as only so many, and the training rows as fewer to match.
    """
    if (training := record.training) is None:
        return []
    variables, found = record.formula.variables, []
    inputs: list[Number | Category] = [*variables.numbers, *variables.categories]
    dates = {column.name for column in record.columns if column.kind == "date"}
    dates |= {column.name for role, column in training.roles.items() if role == "time"}
    rows = float(sample.counts.sum())
    worth = 1.0 if clusters is None else clusters / rows
    for distribution, bins in zip(training.distributions, sample.bins.T, strict=True):
        own, before = inputs[distribution.input], np.array(distribution.shares)
        now = np.bincount(bins, sample.counts, len(before)) / rows
        if own.column in dates:
            continue
        shift, chance = _tested(before, now, worth * training.rows, worth * rows)
        if shift >= _LEAST_SHIFT and chance * len(training.distributions) < _CHANCE:
            found.append(Drift(own.column, shift, _phrase(own, distribution, now)))
    return sorted(found, key=lambda each: -each.shift)


def _tested(before: Floats, now: Floats, old_rows: float, new_rows: float) -> tuple[float, float]:
    """Half the summed difference of the shares; and its chance by Pearson's two-sample χ²."""
    from scipy.special import chdtrc

    both = (before * old_rows + now * new_rows) / (old_rows + new_rows)
    pools, pool, held = np.zeros(len(both), np.intp), 0, 0.0
    for place, expected in enumerate((both * min(old_rows, new_rows)).tolist()):
        pools[place], held = pool, held + expected
        if held >= _FEWEST_EXPECTED:
            pool, held = pool + 1, 0.0
    if pool < 2:
        return 0.0, 1.0
    change, pooled = (
        np.bincount(np.minimum(pools, pool - 1), each) for each in (now - before, both)
    )
    statistic = (change**2 / pooled).sum() / (1 / old_rows + 1 / new_rows)
    return float(np.abs(change).sum() / 2), float(chdtrc(pool - 1, statistic))


def _phrase(own: Number | Category, distribution: Distribution, now: Floats) -> str:
    """Such as "over 120: 45% of rows, was 10%"."""
    before = np.array(distribution.shares)
    if isinstance(own, Category):
        names = [shortened(name[len(own.name) + 1 :], 30) for name in own.slot_names()]
    else:
        cuts = [*map(cell_figure, distribution.cuts)]
        names = [*(f"up to {cut}" for cut in cuts), *(f"over {cut}" for cut in cuts), "missing"]
        before, now = (
            np.r_[shares[:-2].cumsum(), shares[:-1].sum() - shares[:-2].cumsum(), shares[-1]]
            for shares in (before, now)
        )
    grown = int((now - before).argmax())
    return f"{names[grown]} in {now[grown]:.0%} of rows, was {before[grown]:.0%}"
