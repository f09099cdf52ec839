"""An effect in a few words, such as "rises, then levels off above 2,000"."""

import datetime
import math
from typing import Literal

import numpy as np

from riata.model.schema.effects import EffectAxis
from riata.support.arrays import Floats
from riata.support.text import distinctly_shortened, figure

# A turn counts if the curve then comes back by this share of its range.
_TURN = 0.2
# A stretch is level if it holds under this share of the change, yet this share of the rows.
_LEVEL_CHANGE, _LEVEL_ROWS = 0.1, 0.2
# A step is made smaller rather than be said to multiply by over 100.
_LARGEST_LOG_FACTOR = math.log(100)

# Values are amounts, or logarithms of factors on the prediction, the odds or the hazard.
Scale = Literal["amount", "factor", "odds", "hazard"]


def phrase_for(
    axes: list[EffectAxis], values: Floats, if_missing: float | None, scale: Scale
) -> str:
    axis = axes[0]
    if len(axes) == 2:
        return _of_pair(axes, values.reshape(axis.size, -1))
    if axis.levels:
        top, bottom = distinctly_shortened(
            [axis.levels[k] for k in (values.argmax(), values.argmin())], 16
        )
        if len(values) == 2:
            return f"{top} {_change(np.ptp(values), scale)} against {bottom}"
        return f"highest for {top}, lowest for {bottom}"
    if not np.ptp(values):
        return (
            "no effect"
            if not if_missing
            else f"{'higher' if if_missing > 0 else 'lower'} if missing"
        )
    if len(values) > 2:
        shown = np.exp(values - values.max()) if scale == "factor" else values
        return _of_curve(axis, shown) + _of_ends(axis, shown)
    low, high = axis.points
    if set(axis.quantiles) <= {low, high}:
        return (
            f"{_place(axis, high)} {_change(values[1] - values[0], scale)} against "
            f"{_place(axis, low)}"
        )
    # A step that suits the column: the power of ten nearest a quarter of its usual range.
    step = 10.0 ** round(math.log10((axis.quantiles[-3] - axis.quantiles[2] or high - low) / 4))
    step = max(step, 1.0) if not np.remainder(axis.quantiles, 1).any() else step
    slope = (values[1] - values[0]) / (high - low)
    if scale != "amount" and abs(slope * step) > _LARGEST_LOG_FACTOR:
        step /= 10 ** math.ceil(math.log10(abs(slope * step) / _LARGEST_LOG_FACTOR))
    unit = f" {axis.unit}" if axis.unit else ""
    return f"each {figure(step)}{unit} more {_change(slope * step, scale)}"


def _change(amount: float, scale: Scale) -> str:
    verb = "adds" if amount > 0 else "takes off"
    if scale == "amount":
        return f"{verb} {figure(abs(amount), 3)}"
    what = f" the {scale}" * (scale != "factor")
    if amount > 1:
        return f"multiplies{what} by {figure(float(np.exp(min(amount, 700))), 3)}"
    share = f"{figure(100 * abs(float(np.expm1(amount))), 2)}%"
    return f"{'raises' if amount > 0 else 'cuts'}{what} {share}" if what else f"{verb} {share}"


def _of_ends(axis: EffectAxis, values: Floats) -> str:
    """A large turn among the few rows at either end, which `_of_curve` passes over."""
    x = np.array(axis.quantiles)
    y = np.interp(x, axis.points, values)
    for end, inner, toward in ((0, 1, 1), (-1, -2, -1)):
        inward = y[inner::toward][:-1] - y[inner]
        moves = inward[np.abs(inward) > _TURN * np.ptp(inward)]
        jump = y[end] - y[inner]
        if len(moves) and jump * moves[0] > 0 and abs(jump) > np.ptp(inward) / 2:
            return f"; but {'high' if jump > 0 else 'low'} at {_place(axis, x[end])}"
    return ""


def _of_curve(axis: EffectAxis, values: Floats) -> str:
    """Judged where the rows are: at their quantiles, without the very ends."""
    x = np.array(axis.quantiles[1:-1])
    if not np.ptp(np.interp(x, axis.points, values)):
        x = np.array(axis.quantiles)
    y = np.interp(x, axis.points, values)
    turns = _turns(y)
    if len(turns) > 2:
        return "rises and falls several times"
    rising = y[turns[0] if turns else -1] > y[0]
    first, other = ("rises", "falls") if rising else ("falls", "rises")
    if len(turns) == 2:
        return (
            f"{first} until {_place(axis, x[turns[0]])}, {other} until "
            f"{_place(axis, x[turns[1]])}, then {first}"
        )
    if turns:
        return (
            f"{first} to a {'peak' if rising else 'low'} near {_place(axis, x[turns[0]])}, "
            f"then {other}"
        )
    near_start, near_end = (np.abs(y - y[k]) <= _LEVEL_CHANGE * np.ptp(y) for k in (0, -1))
    start, end = int(near_start.argmin()) - 1, len(y) - int(near_end[::-1].argmin())
    span = x[-1] - x[0]
    flat_start = start >= _LEVEL_ROWS * len(y) and x[start] - x[0] > _LEVEL_ROWS * span
    flat_end = len(y) - end >= _LEVEL_ROWS * len(y) / 2 and x[-1] - x[end] > _LEVEL_ROWS * span
    if flat_start and flat_end:
        return (
            f"{first} between {_place(axis, x[start])} and {_place(axis, x[end])}, level elsewhere"
        )
    if flat_end:
        return f"{first}, then levels off above {_place(axis, x[end])}"
    if flat_start:
        return f"is level up to {_place(axis, x[start])}, then {first}"
    halfway = (np.interp(x[0] + span / 2, axis.points, values) - y[0]) / (y[-1] - y[0] or 1)
    return first + (
        ", ever more slowly"
        if halfway > 0.62
        else ", ever faster"
        if halfway < 0.38
        else " steadily"
    )


def _turns(y: Floats) -> list[int]:
    """The places of the peaks and troughs that stand out."""
    least, turns, direction, low, high = _TURN * np.ptp(y), list[int](), 0, 0, 0
    for k, value in enumerate(y):
        low, high = k if value < y[low] else low, k if value > y[high] else high
        if direction >= 0 and y[high] - value > least:
            turns, direction, low = turns + [high] * (direction > 0), -1, k
        elif direction <= 0 and value - y[low] > least:
            turns, direction, high = turns + [low] * (direction < 0), 1, k
    return turns


def _of_pair(axes: list[EffectAxis], table: Floats) -> str:
    first, second = axes
    if first.points and second.points:
        ends = [
            np.searchsorted(a.points, [a.quantiles[8], a.quantiles[-9]]).clip(max=a.size - 1)
            for a in axes
        ]
        corners = table[np.ix_(*ends)]
        twist = corners[0, 0] + corners[1, 1] - corners[0, 1] - corners[1, 0]
        if (
            abs(twist)
            > 0.6 * np.ptp(table[ends[0][0] : ends[0][1] + 1, ends[1][0] : ends[1][1] + 1])
            > 0
        ):
            return f"{'higher' if twist > 0 else 'lower'} when both are high, or both low"
        return "each one's effect depends on the other"
    return "the effect of {} differs by {}".format(
        *distinctly_shortened([first.name, second.name], 18)
    )


def _place(axis: EffectAxis, x: float) -> str:
    if axis.unit == "days" and abs(x) < 7e5:
        return str(datetime.date(1970, 1, 1) + datetime.timedelta(days=int(x)))
    if axis.unit or (axis.points[0] >= 1800 and axis.points[-1] <= 2200):
        return f"{x:.0f}"
    # Enough digits to tell it from its neighbours, and no more.
    span = axis.quantiles[-2] - axis.quantiles[1] or axis.points[-1] - axis.points[0]
    return figure(round(float(x), 1 - int(np.floor(np.log10(span)))), 12)
