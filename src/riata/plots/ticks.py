"""Axes that are read without a key: plain numbers with no offset, factors, and dates."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axis import Axis, XAxis

from riata.support.arrays import Floats

_YEAR = 365.2425
# Over this many years, whole years make enough ticks.
_MANY_YEARS = 5


def labels(values: Sequence[float] | Floats) -> list[str]:
    """Each number in full, unless it is vast or tiny. Years get no comma."""
    numbers = np.asarray(values, dtype=float)
    # Sums of steps leave dust, such as 0.30000000000000004, or 1e-17 in place of 0.
    steps = np.abs(np.diff(numbers))
    if len(steps) > 1 and np.allclose(steps, steps[0], rtol=0.1, atol=0) and steps[0]:
        places = 2 - math.floor(math.log10(steps[0]))
        rounded = [round(value, places) + 0.0 for value in numbers.tolist()]
    else:
        rounded = [float(f"{value:.14g}") + 0.0 for value in numbers.tolist()]
    years = all(1500 <= value <= 2200 for value in rounded)
    return [_written(value, "" if years else ",").replace("-", "−") for value in rounded]


def _written(value: float, comma: str) -> str:
    if 1e-7 <= abs(value) < 1e-4:
        return np.format_float_positional(value, 15, fractional=False, trim="-")
    return f"{value:{comma}.15g}" if abs(value) < 1e15 else f"{value:.12g}"


class _PlainNumbers(ticker.Formatter):
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return [self._prefix + label for label in labels(values)]


class _RoomyTicks(ticker.Locator):
    """Round values on a linear or logarithmic axis, as many as their labels leave room for."""

    def __init__(self, whole: bool) -> None:
        self._options: dict[str, Any] = {"steps": [1, 2, 5, 10], "integer": whole}

    def set_params(self, **options: Any) -> None:
        """Those of `MaxNLocator`, so that `ax.locator_params` works."""
        self._options |= options

    def __call__(self) -> Any:
        assert isinstance(self.axis, Axis)
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        assert isinstance(self.axis, Axis)
        if self.axis.get_scale() == "log" and min(v0, v1) > 0:
            return (v0 / 2, v1 * 2) if v0 == v1 else (min(v0, v1), max(v0, v1))
        return super().nonsingular(v0, v1)

    def tick_values(self, vmin: float, vmax: float) -> Any:
        assert isinstance(self.axis, Axis)
        # Matplotlib's count of labels that fit takes each as about five characters and a gap.
        room = self.axis.get_tick_space()
        for most in (7, 5, 4, 3, 2):
            ticks = self._at_most(most, vmin, vmax)
            width = max(map(len, labels(ticks)), default=0) + 3
            if len(ticks) * (width / 5.5 if isinstance(self.axis, XAxis) else 1) <= room:
                break
        return ticks

    def _at_most(self, most: int, low: float, high: float) -> Floats:
        assert isinstance(self.axis, Axis)
        if self.axis.get_scale() == "log" and 0 < 2 * low < high:
            decades = np.arange(math.floor(math.log10(low)), min(math.log10(high) + 1, 308))
            for leads in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
                ticks = np.outer(10.0**decades, leads).ravel()
                if len(ticks := ticks[(ticks >= low) & (ticks <= high)]) <= most:
                    break
            else:
                ticks = ticks[np.log10(ticks).round() % math.ceil(len(ticks) / most) == 0]
            if len(ticks) > 1 or high > 10 * low:
                return np.asarray(ticks)
        locator = ticker.MaxNLocator(**({"nbins": most} | self._options))
        ticks = np.asarray(locator.tick_values(low, high))
        slack = 1e-9 * (high - low)
        ticks[np.abs(ticks) < slack] = 0
        return np.asarray(ticks[(ticks >= low - slack) & (ticks <= high + slack)])


def plain_numbers(axis: Axis, prefix: str = "", whole: bool = False) -> None:
    """Call it after setting the scale, which resets the ticks."""
    axis.set_major_locator(_RoomyTicks(whole))
    axis.set_major_formatter(_PlainNumbers(prefix))
    axis.set_minor_locator(ticker.NullLocator())


def calendar(axis: Axis, unit: str, low: float, high: float) -> tuple[float, float]:
    """Mark `axis` with dates from low to high, which are "years" or else days since 1970.

    A value is then drawn at offset + scale·value. Returns the offset and the scale.
    """
    offset, scale = (0.0, 1.0) if unit == "years" else (1970.0, 1 / _YEAR)
    first, last = offset + scale * low, offset + scale * high
    if last - first > _MANY_YEARS or first < 10 or last > 9990:
        plain_numbers(axis, whole=True)
        return offset, scale
    days = (last - first) * _YEAR
    form = "%b\n%Y" if days > 150 else "%d %b\n%Y" if days > 4 else "%H:%M\n%d %b %Y"
    form = form if days > 0.005 else "%H:%M:%S\n%d %b %Y"
    calendars: Any = dates  # Its functions have no annotations.
    most = 7 if days > 4 else 5
    axis.set_major_locator(calendars.AutoDateLocator(datetime.UTC, minticks=2, maxticks=most))
    axis.set_major_formatter(calendars.DateFormatter(form, datetime.UTC, usetex=False))
    epoch = float(calendars.date2num(np.datetime64("1970-01-01")))
    return epoch + (offset - 1970) * _YEAR, scale * _YEAR
