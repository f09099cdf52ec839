"""Numbers as people write them: grouped, bracketed, with either decimal mark, with a unit."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from riata.tables.patterns import COMMA_DIGITS, CURRENCY, NUMBER, POINT_DIGITS


@dataclass(frozen=True)
class Numbers:
    """For each text, its value under each decimal mark, or NaN where it has none.

    Attributes:
        point: With a decimal point.
        comma: With a decimal comma.
        unit: An index into `units`; 0 stands for none.
        units: The signs and words that came with the numbers.
        is_money: For each of `units`.
        grouped: For each decimal mark, whether the text holds the other mark.
    """

    point: np.ndarray
    comma: np.ndarray
    unit: np.ndarray
    units: list[str]
    is_money: np.ndarray
    grouped: dict[str, np.ndarray]


def read_numbers(texts: pl.Series) -> Numbers:
    """Read tidy texts. Those that are plain, or have no digit, skip the costly pattern."""
    plain = texts.cast(pl.Float64, strict=False).to_numpy()
    has_point = texts.str.contains(".", literal=True).to_numpy()
    has_comma = texts.str.contains(",", literal=True).to_numpy()
    point, comma = plain.copy(), np.where(has_point, np.nan, plain)
    unit, units, is_money = np.zeros(len(texts), dtype=np.int64), [""], np.array([False])
    numeric = texts.str.contains(rf"^(?:[-+( .,]|{CURRENCY})*[0-9][^:]*$").to_numpy()
    thousands = texts.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").to_numpy()
    rows = np.flatnonzero(numeric & (np.isnan(plain) | thousands))
    if rows.size:
        parsed = _parse(texts.gather(rows))
        point[rows], comma[rows] = parsed["point"].to_numpy(), parsed["comma"].to_numpy()
        units += sorted(set(parsed["unit"].unique()) - {""})
        unit[rows] = parsed["unit"].cast(pl.Enum(units)).to_physical().to_numpy()
        is_money = pl.Series(units).str.contains(f"^(?:{CURRENCY})$").to_numpy()
    return Numbers(point, comma, unit, units, is_money, {".": has_comma, ",": has_point})


def _parse(texts: pl.Series) -> pl.DataFrame:
    part = pl.col
    bracketed = part("open") == "("
    minuses = sum((part(name) == "-").cast(pl.Int8) for name in ("sign", "minus", "close"))
    minuses = bracketed.cast(pl.Int8) + minuses
    sound = (bracketed == (part("close") == ")")) & (minuses <= 1)

    def value(pattern: str, grouping: str) -> pl.Expr:
        digits = part("digits").str.replace_all(grouping, "").str.replace(",", ".", literal=True)
        size = (digits + part("exponent")).cast(pl.Float64, strict=False)
        fits = sound & part("digits").str.contains(f"^(?:{pattern})$")
        return pl.when(fits).then(size * (1 - 2 * minuses))

    parts = texts.str.extract_groups(NUMBER).struct.unnest().fill_null("")
    unit = (part("prefix") + part("inner") + part("suffix")).str.strip_chars()
    return parts.select(
        point=value(POINT_DIGITS, "[, '’]"),
        comma=value(COMMA_DIGITS, "[. '’]"),
        unit=unit.str.replace("^([a-z]{3,})s$", "$1"),  # 1 year, 2 years
    )
