"""Times of day and lengths of time, as seconds."""

from dataclasses import dataclass

import numpy as np
import polars as pl

# For lower-case text: 7:12, 36:00:00, 1:30 pm, 59:07.5, and "2 days 01:00:00" as pandas writes it.
_CLOCK = (
    r"^(?:(?P<days>-?[0-9]+) days?,? \+?|(?P<minus>-))?(?P<a>[0-9]{1,6}):(?P<b>[0-5][0-9])"
    r"(?::(?P<c>[0-5][0-9]))?(?:[.,](?P<fraction>[0-9]+))?(?: ?(?P<half>[ap])\.?m\.?)?$"
)
# 1h 30min, 2 days, and ISO 8601's PT1H30M.
_WORDED = (
    r"^(?P<iso>p)?(?:(?P<d>[0-9]+) ?d(?:ays?)?)?[ ,]*(?P<t>t)?(?:(?P<h>[0-9]+) ?h(?:ou)?r?s?)?[ ,]*"
    r"(?:(?P<m>[0-9]+) ?m(?:in(?:ute)?s?)?)?[ ,]*(?:(?P<s>[0-9.]+) ?s(?:ec(?:ond)?s?)?)?$"
)
SECONDS = {"d": 86_400, "day": 86_400, "h": 3600, "hour": 3600, "min": 60, "minute": 60, "s": 1}


@dataclass(frozen=True)
class Durations:
    """For each text, its seconds or NaN.

    Attributes:
        seconds: Under each reading of a text such as 12:30, "h:mm" and "m:ss".
        plain: The text can be nothing else, whereas 5m could be metres.
        full: It has hours, minutes and seconds.
    """

    seconds: dict[str, np.ndarray]
    plain: np.ndarray
    full: np.ndarray


def read_durations(texts: pl.Series) -> Durations:
    """Read tidy, lower-case texts."""
    by_hours, by_minutes = np.full((2, len(texts)), np.nan)
    plain, full = np.zeros((2, len(texts)), dtype=bool)
    rows = np.flatnonzero(texts.str.contains(r"^(?:-|p?t?)[0-9]+(?::|[.0-9]* ?[dhms])").to_numpy())
    if rows.size:
        found = _parse(texts.gather(rows))
        by_hours[rows], by_minutes[rows], plain[rows], full[rows] = (c.to_numpy() for c in found)
    return Durations({"h:mm": by_hours, "m:ss": by_minutes}, plain, full)


def _parse(texts: pl.Series) -> pl.DataFrame:
    groups = (texts.str.extract_groups(pattern).struct.unnest() for pattern in (_CLOCK, _WORDED))

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    def given(name: str) -> pl.Expr:
        return pl.col(name).is_not_null()

    afternoon = number("a") % 12 + 12 * (pl.col("half") == "p")
    fraction = ("0." + pl.col("fraction")).cast(pl.Float64).fill_null(0)
    hours = pl.when(given("half")).then(afternoon).otherwise(number("a"))
    by_hours = 3600 * hours + 60 * number("b") + number("c") + fraction
    by_minutes = 60 * number("a") + number("b") + fraction
    short = ~(given("c") | given("half") | given("days"))
    worded = 86_400 * number("d") + 3600 * number("h") + 60 * number("m") + number("s")
    units = pl.sum_horizontal(map(given, "dhms"))

    def seconds(in_minutes: pl.Expr) -> pl.Expr:
        clock = pl.when(in_minutes).then(by_minutes).otherwise(by_hours)
        signed = 86_400 * number("days") + pl.when(given("minus")).then(-clock).otherwise(clock)
        return pl.when(given("a")).then(signed).when(units > 0).then(worded)

    return (
        next(groups)
        .hstack(next(groups))
        .select(
            by_hours=seconds(short & given("fraction")),
            by_minutes=seconds(short),
            plain=given("a") | (units > 1) | (given("iso") & given("t") & (units > 0)),
            full=given("c"),
        )
    )
