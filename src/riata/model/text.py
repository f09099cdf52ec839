"""Users' text and numbers, made safe and readable for a terminal or a spreadsheet."""

import math
from collections.abc import Sequence

import polars as pl

# Control characters other than tab and line ends, and the marks that reorder text.
_INVISIBLE = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
# A spreadsheet runs a cell that starts so, unless it is only a signed amount.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_AMOUNT = r"^\s*[+\-][$€£]?[0-9.,\- ]*([eE][+\-]?[0-9]+)?%?$"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many are left out."""
    shown = ", ".join(name or "(unnamed)" for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float | None, digits: int = 4) -> str:
    """A number to a few significant digits, with no exponent at everyday sizes."""
    if value is None or math.isnan(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e11:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def as_cells(texts: pl.Series) -> pl.Series:
    """Text that a terminal and a spreadsheet will both only show."""
    texts = texts.str.replace_all(_INVISIBLE, "\ufffd")
    runs = texts.str.contains(_FORMULA) & ~texts.str.contains(_AMOUNT)
    return ("'" + texts).zip_with(runs, texts).alias(texts.name) if runs.any() else texts
