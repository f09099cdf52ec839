"""Dates and times as people write them, as microseconds since 1970 on their own clock."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from riata.tables.patterns import DATE, MONTHS

NO_DATE = np.iinfo(np.int64).min
_DAY = 86_400_000_000
_PERIOD = r"^(1[6-9][0-9]{2}|2[01][0-9]{2})[- /:]?([mqwh])([0-9]{1,2})$"
_PERIOD_FIRST = r"^([qh])([1-4])[- /]((?:1[6-9]|2[01])[0-9]{2})$"
_MONTH_YEAR = f"^(?:{'|'.join(MONTHS)})-[0-9]{{2}}$"


@dataclass(frozen=True)
class Dates:
    """For each text, its time under each order of day, month and year, or `NO_DATE`.

    A text that shows its own order, such as 2024-01-02 or 2 Jan 2024, has the same time under
    each. `dotted` marks texts like 01.02.2024, which by custom have the day first. Those marked
    `short` have a two-digit year, taken for now as 20yy. `offsets` are the minutes by which each
    clock is ahead of UTC, or NaN where the text does not say.
    """

    by_order: dict[str, np.ndarray]
    dotted: np.ndarray
    short: np.ndarray
    offsets: np.ndarray


def read_dates(texts: pl.Series) -> Dates:
    """Read tidy texts."""
    by_order = {order: np.full(len(texts), NO_DATE) for order in ("dmy", "mdy", "ymd")}
    dotted, short = np.zeros((2, len(texts)), dtype=bool)
    dates = Dates(by_order, dotted, short, np.full(len(texts), np.nan))
    # A cheap look first spares most texts the costly pattern.
    pending = texts.str.contains(r"[0-9][-/. ,]|[-/. ][0-9]|[0-9][MQWHmqwh][0-9]").to_numpy(
        writable=True
    )
    pending &= texts.cast(pl.Float64, strict=False).is_null().to_numpy()
    rows = np.flatnonzero(pending)
    if rows.size:
        lower = _period_starts(texts.gather(rows).str.to_lowercase())
        parts = lower.str.extract_groups(DATE).struct.unnest()
        matched = parts["a"].is_not_null()
        if matched.any():
            _fill(dates, rows[matched.to_numpy()], parts.filter(matched))
    return dates


def _period_starts(texts: pl.Series) -> pl.Series:
    """Rewrite 2018m01, 2018-q1, q1 2018, 2018-w05, 2018h1 and jan-18 as their first days."""
    if not (is_period := texts.str.contains(f"{_PERIOD}|{_PERIOD_FIRST}|{_MONTH_YEAR}")).any():
        return texts
    periods = texts.filter(is_period).str.replace(_PERIOD_FIRST, "${3}${1}${2}")
    starts = [_period_start(period) for period in periods.to_list()]
    return texts.clone().scatter(is_period.arg_true(), starts)


def _period_start(period: str) -> str:
    if (match := re.match(_PERIOD, period)) is None:
        return f"1-{period}"
    year, letter, number = int(match[1]), match[2], int(match[3])
    try:
        if letter == "w":
            return date.fromisocalendar(year, number, 1).isoformat()
        return date(year, (number - 1) * {"m": 1, "q": 3, "h": 6}[letter] + 1, 1).isoformat()
    except ValueError:
        return period


def _fill(dates: Dates, rows: np.ndarray, parts: pl.DataFrame) -> None:
    (a, a_digits), (b, b_digits), (c, c_digits) = (_part(parts[name]) for name in "abc")
    dotted = parts["gap"].str.starts_with(".").to_numpy()
    spaced = (parts["gap"] == " ").to_numpy()
    three, named = c_digits > 0, (a_digits == 0) | (b_digits == 0)
    # Look-alikes: versions (1.2.10), phone numbers (12 10 24), ranges (10-12), seasons (2010-11).
    versions = dotted & (c_digits == 2) & (np.minimum(a_digits, b_digits) == 1)
    year_month = (a_digits == 4) & (b_digits != 1) & ~dotted
    month_year = (b_digits == 4) & (a_digits != 1) & ~dotted
    plausible = np.where(three, ~versions, year_month | month_year) & (named | ~spaced)
    clock = _clock(parts)
    one = np.ones_like(a)
    readings = {
        "dmy": _time(c, c_digits, b, a),
        "mdy": _time(c, c_digits, a, b),
        "ymd": _time(a, a_digits, b, np.where(three, c, one)),
    }
    shown = [~three & month_year, (a_digits == 4), a_digits == 0, b_digits == 0]
    own = [_time(b, b_digits, a, one), readings["ymd"], readings["mdy"], readings["dmy"]]
    for order, reading in readings.items():
        day = np.select(shown, own, reading)
        valid = (
            plausible & (day != NO_DATE) & (clock != NO_DATE) & (three | year_month | month_year)
        )
        dates.by_order[order][rows] = np.where(valid, day + clock, NO_DATE)
    dates.dotted[rows] = dotted
    dates.short[rows] = three & (a_digits != 4) & (c_digits != 4)
    hours, minutes = (parts[name].cast(pl.Float64).to_numpy() for name in ("zone", "zone_minute"))
    offsets = 60 * hours + np.copysign(np.nan_to_num(minutes), hours)
    dates.offsets[rows] = np.where(parts["utc"].is_null().to_numpy(), offsets, 0)


def _part(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """A part's value and number of digits, which is 0 for a month's name."""
    number = texts.cast(pl.Int64, strict=False)
    month = texts.str.slice(0, 3).cast(pl.Enum(MONTHS), strict=False).to_physical() + 1
    digits = texts.str.len_bytes().fill_null(0).to_numpy() * number.is_not_null().to_numpy()
    return number.fill_null(month).fill_null(0).to_numpy(), digits


def _time(year: np.ndarray, digits: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    year = np.where(digits == 2, year + 2000, year)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (days.astype("datetime64[M]") == months) & (month >= 1) & (month <= 12)
    valid &= ((digits == 2) | (digits == 4)) & (year >= 1000)
    return np.where(valid, days.astype(np.int64) * _DAY, NO_DATE)


def _clock(parts: pl.DataFrame) -> np.ndarray:
    """The time of day."""
    hour, minute, second = (
        parts[name].cast(pl.Float64).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second")
    )
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    afternoon = parts["half"].eq_missing("pm").to_numpy()
    hour = np.where(parts["half"].is_null().to_numpy(), hour, hour % 12 + 12 * afternoon)
    seconds = (hour * 60 + minute) * 60 + second
    return np.where(valid, np.rint(seconds * 1e6).astype(np.int64), NO_DATE)


def dates_from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Where dates are expected: 20240131, or a spreadsheet's count of days (1927 to 2173)."""
    serial = (numbers >= 10_000) & (numbers < 100_000)
    seconds = np.rint((np.where(serial, numbers, 0) - 25_569) * 86_400).astype(np.int64)
    packed = (numbers >= 1e7) & (numbers < 1e8) & (numbers == np.floor(numbers))
    whole = np.where(packed, numbers, 0).astype(np.int64)
    unpacked = _time(whole // 10_000, np.full_like(whole, 4), whole // 100 % 100, whole % 100)
    return np.where(serial, seconds * 1_000_000, unpacked)
