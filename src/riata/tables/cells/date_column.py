"""A column of text as dates, with one order of day and month, and one century."""

import re
from collections import Counter
from datetime import date

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.support.errors import InputError
from riata.tables.cells.clock import on_local_clock
from riata.tables.cells.context import AmbiguousError, Context
from riata.tables.cells.dates import NO_DATE, dates_from_numbers, read_dates
from riata.tables.cells.text_column import TextColumn
from riata.tables.table import Column

_FIRST = {"dmy": "day", "mdy": "month", "ymd": "year"}
_BIRTH_NAME = r"(?i)birth|born|(^|[\W_])dob|geburt|naissance|nacimiento"
_DATE_NAME = re.compile(
    r"(?:^|[\W_])(?:dates?|datum|fecha|dob|datetime|timestamp|born|birthda..?)(?:$|[\W_])"
    r"|^day$|(?-i:[a-z]Date)",
    re.IGNORECASE,
)
# A spreadsheet's counts of days for 1970 and 2064. R and SAS count smaller numbers for those.
_SERIALS = 25_569, 60_000


def read_date_column(text: TextColumn) -> tuple[Column, pl.Series]:
    """The column with how it was written, and its times."""
    dates, column, context = text.spellings.dates, text.column, text.context
    by_order = {order: times[text.used] for order, times in dates.by_order.items()}
    if context.known and not text.is_date[text.present].all():
        counted = dates_from_numbers(text.either)
        by_order = {order: np.where(text.is_date, t, counted) for order, t in by_order.items()}
    order = _choose_order(text, by_order)
    times = np.where(text.present, by_order[order or "ymd"], NO_DATE)
    if order and (contrary := text.is_date & (times == NO_DATE)).any():
        raise InputError(
            f"{text.cell(contrary)}, but the other dates have the {_FIRST[order]} first. "
            "Correct it, or give --date-order if they do not."
        )
    text.refuse(text.present & (times == NO_DATE), "a date")
    column = replace(column, date_order=order or column.date_order)
    if (short := dates.short[text.used] & text.present).any():
        times[short] = _in_century(times[short], column, context)
    offsets = dates.offsets[text.used]
    values = pl.Series(text.spread(times).view("datetime64[us]"))
    if np.isnan(offsets).all():
        return on_local_clock(column, values, None, context)
    return on_local_clock(column, values, text.spread(offsets), context)


def _choose_order(text: TextColumn, by_order: dict[str, np.ndarray]) -> str | None:
    """The option, else what the column shows, else the source. None if it makes no difference."""
    context, saved = text.context, text.column.date_order
    dmy, mdy, ymd = (by_order[order][text.present] for order in ("dmy", "mdy", "ymd"))
    if (dmy == mdy).all() and (dmy == ymd).all():
        return None
    if given := context.request.options.date_order or (context.request.settled and saved):
        return given
    if saved == "ymd" and (ymd != NO_DATE).all():
        return "ymd"
    shown, twofold = _orders_shown(dmy, mdy), text.present & (by_order["dmy"] != by_order["mdy"])
    if not shown and not twofold.any():
        year_first = (dmy == NO_DATE).any() and (ymd != NO_DATE).all()
        return "ymd" if year_first else saved or _order_around(text, shown) or "dmy"
    order = _plain_order(shown, saved)
    if order is None and context.all_shown:
        order = _order_around(text, shown) or _assumed_order(text, dmy, mdy, twofold)
    if order is None:
        raise AmbiguousError(
            f"{text.cell(twofold)}, which could have the day or the month first. "
            "Give --date-order dmy or --date-order mdy."
        )
    if shown[order]:
        context.date_orders.add(order)
    if saved not in (None, order):
        context.notes.append(
            f"Read {text.column.name!r} with the {_FIRST[order]} first, as this file plainly has "
            f"it. The training table had the {_FIRST[saved or '']} first."
        )
    return order


def _orders_shown(dmy: np.ndarray, mdy: np.ndarray) -> Counter[str]:
    """For each order, the number of different days that are dates under it alone."""
    alone = {"dmy": dmy[mdy == NO_DATE], "mdy": mdy[dmy == NO_DATE]}
    days = {order: times[times != NO_DATE] // 86_400_000_000 for order, times in alone.items()}
    return +Counter({order: len(np.unique(each)) for order, each in days.items()})


def _plain_order(shown: Counter[str], saved: str | None) -> str | None:
    """To overturn a model's order takes two dates, and none against; one may be a slip."""
    if not shown:
        return None
    order, count = shown.most_common(1)[0]
    if saved not in ("dmy", "mdy"):
        return order
    return saved if shown[saved] else order if count > 1 else None


def _order_around(text: TextColumn, shown: Counter[str]) -> str | None:
    """What the other columns show, or else the later batches."""
    if len(text.context.date_orders) == 1 and set(shown) <= text.context.date_orders:
        return next(iter(text.context.date_orders))
    seen = Counter(shown)
    for dates in map(read_dates, text.context.ahead(text.column.name)):
        seen += _orders_shown(dates.by_order["dmy"], dates.by_order["mdy"])
        if order := _plain_order(seen, text.column.date_order):
            return order
    return None


def _assumed_order(
    text: TextColumn, dmy: np.ndarray, mdy: np.ndarray, twofold: np.ndarray
) -> str | None:
    """The saved order; that of 01.02.2024; or the one that gives the first of each month."""
    if text.column.date_order in ("dmy", "mdy"):
        return text.column.date_order
    if text.spellings.dates.dotted[text.used][twofold].all():
        return "dmy"
    for order, times in (("dmy", dmy.view("datetime64[us]")), ("mdy", mdy.view("datetime64[us]"))):
        months = times.astype("datetime64[M]")
        years = len(np.unique(times.astype("datetime64[Y]")))
        # The other reading is the first days of January, year after year.
        if (months == times).all() and 1 < years < len(months) - 1:
            text.context.notes.append(
                f"Read {text.column.name!r} as the first of each month, with the {_FIRST[order]} "
                "first; --date-order chooses otherwise."
            )
            return order
    return None


def _in_century(times: np.ndarray, column: Column, context: Context) -> np.ndarray:
    """Times whose two-digit years were taken as 20yy, in their likeliest century."""
    stamps = times.view("datetime64[us]")
    months = stamps.astype("datetime64[M]")
    taken = months.astype(np.int64) // 12 + 1970
    first = column.first_year if context.known else _first_year(np.unique(taken), column.name)
    years = first + (taken - first) % 100
    if not context.request.settled:
        span = " to ".join(map(str, sorted({years.min(), years.max()})))
        context.notes.append(f"Read the two-digit years of {column.name!r} as {span}.")
    moved: np.ndarray = months + 12 * (years - taken).astype("timedelta64[M]") + (stamps - months)
    return moved.view(np.int64)


def _first_year(years: np.ndarray, name: str) -> int:
    """The past hundred years, unless the dates then fall apart, as those of loans would."""
    now = date.today().year
    if re.search(_BIRTH_NAME, name):
        return now - 99
    past, near = (first + (years - first) % 100 for first in (now - 98, now - 59))
    together = np.ptp(near) + 20 < np.ptp(past)
    soon = np.ptp(near) == np.ptp(past) and near.min() <= now + 5
    return now - 59 if together or soon else now - 98


def with_century(column: Column, times: pl.Series) -> Column:
    """In later files, a two-digit year is to mean the year nearest to these times."""
    if not times.count():
        return column
    ends = np.array([times.to_physical().min(), times.to_physical().max()], dtype=np.int64)
    low, high = (ends.view("datetime64[us]").astype("datetime64[Y]").astype(int) + 1970).tolist()
    return replace(column, first_year=max((low + high + 1) // 2 - 50, high - 99))


def read_serials(column: Column, values: pl.Series, context: Context) -> tuple[Column, pl.Series]:
    """Under a date's name, 45323 and 20240201 are dates. Other columns come back unchanged."""
    if column.units or column.duration or not _DATE_NAME.search(column.name):
        return column, values
    numbers = values.to_numpy()
    times, present = dates_from_numbers(numbers), numbers[~np.isnan(numbers)]
    if not len(present) or (times != NO_DATE).sum() < len(present):
        return column, values
    least = 0 if re.search(_BIRTH_NAME, column.name) else _SERIALS[0]
    counted = least <= np.median(present) and present.max() <= _SERIALS[1]
    if not (counted or 15_000_000 < present.min() <= present.max() < 22_000_000):
        return column, values
    dates = pl.Series(times.view("datetime64[us]"))
    context.notes.append(
        f"Read {column.name!r} as dates: {present[0]:.10g} is {dates.drop_nulls()[0]:%Y-%m-%d}."
    )
    return replace(column, kind="date", decimal=None, grouped=False), dates
