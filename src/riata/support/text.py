"""Numbers and lists as they are written for people."""

import math
from collections.abc import Sequence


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
