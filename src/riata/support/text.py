"""Numbers, lists and tables as they are written for people."""

import math
from collections import Counter
from collections.abc import Container, Sequence
from itertools import takewhile

from riata.support.terminal import printable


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


def cell_figure(value: float) -> str:
    """A column's value, which may be a year, and then must have no comma."""
    return f"{value:.5g}" if abs(value) < 10_000 else figure(value)


def chance(probability: float) -> str:
    """As a percentage that never claims certainty."""
    if not 0.001 <= probability <= 0.999:
        return "under 0.1%" if probability < 0.5 else "over 99.9%"
    return f"{probability:.1%}"


def text_table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """Lines of printable cells, aligned to the right but for the columns in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        pairs = enumerate(zip(row, widths, strict=True))
        return "  ".join(c.ljust(w) if k in left else c.rjust(w) for k, (c, w) in pairs).rstrip()

    return [line(row) for row in cells]


def shortened(text: str, width: int) -> str:
    """Printable, and without its middle if it is longer than `width`."""
    text = printable(text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def distinctly_shortened(texts: Sequence[str], width: int) -> list[str]:
    """As `shortened`, but texts that would look alike keep the stretch in which they differ."""
    short = [shortened(text, width) for text in texts]
    for repeated in [each for each, count in Counter(short).items() if count > 1]:
        places = [k for k, each in enumerate(short) if each == repeated]
        whole = [printable(texts[k]) for k in places]
        shared = sum(
            1 for _ in takewhile(lambda same: len(set(same)) == 1, zip(*whole, strict=False))
        )
        start = max(shared - width // 6, width // 4)
        for k, text in zip(places, whole, strict=True):
            short[k] = f"{text[: width // 4]}…{shortened(text[start:], width - width // 4 - 1)}"
    return [
        each if short.count(each) == 1 else printable(text)
        for each, text in zip(short, texts, strict=True)
    ]
