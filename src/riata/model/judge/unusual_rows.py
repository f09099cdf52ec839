"""The few rows, if there are any, that make most of the error or most of the fit."""

from typing import NamedTuple

import numpy as np

from riata.model.judge.heldout import HeldOutResults
from riata.model.judge.tally import EXTREME_ROWS, ExtremeRow
from riata.model.prepare.data import PreparedData
from riata.support.text import counted, shortened
from riata.tables.block import rows_named

# With fewer rows, one making half of the error is ordinary.
_FEWEST_ROWS = 10
# A row stands out at this many times the other rows' mean: five deviations of Gaussian noise, and
# more where few rows leave that deviation uncertain.
_STANDS_OUT, _SMALL_TABLE = 25.0, 15
# Rows steer the fit if, without them, less than this share of the gain over the baseline is left.
_STEERING = 0.1
_CELLS_SHOWN = 3
# With under this share of the baseline's error, what is left is the rounding of the data.
_EXACT = 1e-5


class UnusualRows(NamedTuple):
    """`sentence` names them. If they `steer`, the model has little to show without them."""

    sentence: str
    steer: bool


def unusual_rows(held: HeldOutResults) -> UnusualRows | None:
    data, extremes, rows = held.data, held.tally.extremes, int(held.data.fold_rows.sum())
    total, baseline = held.tally.losses[1:].sum(axis=1)
    if data.target.follow_up:
        return None
    if rows < _FEWEST_ROWS or data.roles.counts or not extremes or not total > _EXACT * baseline:
        return None
    if not data.target.classes and (
        worst := _few(extremes, [e.loss for e in extremes], total, rows)
    ):
        share = min(sum(each.loss for each in worst) / total, 0.999)
        verb = "makes" if len(worst) == 1 else "make"
        return UnusualRows(_sentence(data, worst, f"{verb} {share:.1%} of the error"), False)
    gains = [each.baseline_loss - each.loss for each in extremes]
    best = _few(
        extremes,
        [e.baseline_loss * (g > 0) for e, g in zip(extremes, gains, strict=True)],
        baseline,
        rows,
    )
    if best and total < baseline / 2 and _little_is_left(held, len(best)):
        what = (
            f"{'steers' if len(best) == 1 else 'steer'} the fit, which explains little of "
            "the others"
        )
        return UnusualRows(_sentence(data, best, what), True)
    return None


def _little_is_left(held: HeldOutResults, count: int) -> bool:
    """Whether the model hardly beats the others' own mean, once the furthest targets are out."""
    y, means, weights = held.tally.rows.y, held.tally.rows.means[:, -1], held.tally.rows.weights
    if held.data.target.classes or len(y) <= count + 1:
        return False
    rest = np.argsort(np.abs(y - np.median(y)))[:-count]
    error = np.average((y - means)[rest] ** 2, weights=weights[rest])
    return bool(error > (1 - _STEERING) * np.cov(y[rest], aweights=weights[rest], ddof=0))


def _few(rows: list[ExtremeRow], sizes: list[float], total: float, count: int) -> list[ExtremeRow]:
    """The most rows that each stand out from the rest, if together they make over half."""
    order = np.argsort(sizes)[::-1][: min(EXTREME_ROWS, count // _FEWEST_ROWS)]
    ranked = np.array(sizes)[order]
    others = (total - ranked.cumsum()) / (count - 1 - np.arange(len(order)))
    bar = _STANDS_OUT * (1 + _SMALL_TABLE / count)
    standing = np.flatnonzero(
        (ranked > bar * others) & (2 * ranked.cumsum() > total) & (20 * ranked > ranked[0])
    )
    return [rows[k] for k in order[: standing.max(initial=-1) + 1]]


def _sentence(data: PreparedData, rows: list[ExtremeRow], what: str) -> str:
    places = (rows_named(np.array([each.position]), data.row_name) for each in rows)
    named = "; ".join(f"{at} ({_cells(data, each)})" for at, each in zip(places, rows, strict=True))
    who, them = ("One row", "it") if len(rows) == 1 else (counted(len(rows), "row"), "them")
    return f"{who} {what}: {named}. Check {them} for mistakes; otherwise the model is weak there."


def _cells(data: PreparedData, extreme: ExtremeRow) -> str:
    """The target, and the numbers that lie furthest from their column's middle."""
    row, target, numbers = extreme.row, data.target, data.usable.variables.numbers
    y = target.in_own_units(row.y if row.subtracted is None else row.y + row.subtracted)[0]
    cells = [(target.name, target.labels[int(y)] if target.classes else f"{y:.7g}")]
    values, everyone = row.predictors.numbers[0], data.held.predictors.numbers[:5000]
    plain = np.flatnonzero(np.array([n.unit is None for n in numbers], bool) & ~np.isnan(values))
    ranks = (everyone[:, plain] < values[plain]).mean(axis=0) + (
        everyone[:, plain] <= values[plain]
    ).mean(axis=0)
    spans = [numbers[j].high - numbers[j].low or 1.0 for j in plain.tolist()]
    far = (
        np.abs(ranks - 1)
        * np.abs(values[plain] - [numbers[j].mean for j in plain.tolist()])
        / spans
    )
    cells += [
        (numbers[j].name, f"{values[j]:.7g}")
        for j in plain[np.argsort(-far)[:_CELLS_SHOWN]].tolist()
    ]
    return ", ".join(f"{shortened(name, 40)} = {shortened(value, 40)}" for name, value in cells)
