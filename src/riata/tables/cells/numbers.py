"""Numbers as people write them: grouped, bracketed, with either decimal mark, with a unit."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from riata.tables.patterns import (
    COMMA_DIGITS,
    CURRENCY,
    NUMBER,
    NUMBERED_LABEL,
    POINT_DIGITS,
    SCALES,
)

_SCALE = f"^({'|'.join(SCALES)}) ?({CURRENCY})?$"


@dataclass(frozen=True)
class Numbers:
    """For each text, its value under each decimal mark, or NaN where it has none.

    Attributes:
        point: With a decimal point.
        comma: With a decimal comma.
        unit: An index into `units`; 0 stands for none.
        units: The signs and words that came with the numbers.
        is_money: For each of `units`.
        scaled: Whether the text ends in a power of ten, such as the K of 1.5K.
        grouped: For each decimal mark, whether the text holds the other mark.
    """

    point: np.ndarray
    comma: np.ndarray
    unit: np.ndarray
    units: list[str]
    is_money: np.ndarray
    scaled: np.ndarray
    grouped: dict[str, np.ndarray]

    def under(self, decimal: str | None) -> np.ndarray:
        """The values under a decimal mark. A text that needs the other mark gets that."""
        first, second = (self.comma, self.point) if decimal == "," else (self.point, self.comma)
        return np.where(np.isnan(first), second, first)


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
    scaled = np.zeros(len(texts), dtype=bool)
    if rows.size:
        parsed = _parse(texts.gather(rows))
        point[rows], comma[rows] = parsed["point"].to_numpy(), parsed["comma"].to_numpy()
        scaled[rows] = parsed["scaled"].to_numpy()
        units += sorted(set(parsed["unit"].unique()) - {""})
        unit[rows] = parsed["unit"].cast(pl.Enum(units)).to_physical().to_numpy()
        is_money = pl.Series(units).str.contains(f"^(?:{CURRENCY})$").to_numpy()
    return Numbers(point, comma, unit, units, is_money, scaled, {".": has_comma, ",": has_point})


def _parse(texts: pl.Series) -> pl.DataFrame:
    part = pl.col
    bracketed = part("open") == "("
    minuses = sum((part(name) == "-").cast(pl.Int8) for name in ("sign", "minus", "close"))
    minuses = bracketed.cast(pl.Int8) + minuses
    sound = (bracketed == (part("close") == ")")) & (minuses <= 1) & ~part("is_label")

    def value(pattern: str, grouping: str) -> pl.Expr:
        digits = part("digits").str.replace_all(grouping, "").str.replace(",", ".", literal=True)
        size = (digits + part("exponent")).cast(pl.Float64, strict=False)
        fits = sound & part("digits").str.contains(f"^(?:{pattern})$")
        return pl.when(fits).then(size * (1 - 2 * minuses))

    parts = texts.str.extract_groups(NUMBER).struct.unnest().fill_null("")
    parts = parts.with_columns(is_label=texts.str.contains(NUMBERED_LABEL), scaled=False)
    if (suffixes := parts["suffix"].unique()).str.contains(f"{_SCALE}|^m$").any():
        parts = _with_scales(parts, suffixes.to_list())
    unit = (part("prefix") + part("inner") + part("suffix")).str.strip_chars()
    return parts.select(
        "scaled",
        point=value(POINT_DIGITS, "[, '’]"),
        comma=value(COMMA_DIGITS, "[. '’]"),
        unit=unit.str.replace("^([a-z]{3,})s$", "$1"),  # 1 year, 2 years
    )


def _with_scales(parts: pl.DataFrame, suffixes: list[str]) -> pl.DataFrame:
    """Turn a K or M into an exponent, which keeps 322.17K exact. After a currency, m is M."""
    found = {suffix: match for suffix in suffixes if (match := re.match(_SCALE, suffix))}
    powers = {"M": "e6"} | {suffix: f"e{SCALES[match[1]]}" for suffix, match in found.items()}
    rests = {"M": ""} | {suffix: match[2] or "" for suffix, match in found.items()}
    million = (pl.col("prefix") != "") & (pl.col("suffix") == "m")
    suffix = pl.when(million).then(pl.lit("M")).otherwise("suffix")
    return parts.with_columns(
        scaled=suffix.is_in(list(powers)),
        exponent=pl.col("exponent") + suffix.replace_strict(powers, default=""),
        suffix=suffix.replace(rests),
    )
