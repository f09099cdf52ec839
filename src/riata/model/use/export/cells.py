"""How an export reads a cell: a much smaller reader than Riata's own, for tidy values.

Its tables are made by asking the real reader, so the two cannot disagree on what they list.
"""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from string import ascii_lowercase, ascii_uppercase

import polars as pl

from riata.model.schema.variables import Category
from riata.tables import Column, Table, read_table
from riata.tables.cells.distinct_texts import FALSE_WORDS, TRUE_WORDS
from riata.tables.patterns import BLANKS, GAPS

# SQLite changes the case of ASCII letters only.
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
# A date at each step of each cycle. 2024 began on a Monday.
_CYCLE_DATES = {
    "month": [datetime(2024, month, 1) for month in range(1, 13)],
    "weekday": [datetime(2024, 1, day) for day in range(1, 8)],
    "hour": [datetime(2024, 1, 1, hour) for hour in range(24)],
}
# What stands for no value in any column of numbers, dates or booleans; in lower case.
GAP_WORDS = sorted(GAPS)
TRUTHS = dict.fromkeys(FALSE_WORDS, 0) | dict.fromkeys(TRUE_WORDS, 1)


@dataclass(frozen=True)
class Cell:
    """A column, with its own marks for a gap: `gap_words` in lower case, and `gap_numbers`.

    The other fields are those of `Column`.
    """

    column: str
    kind: str
    gap_words: list[str]
    gap_numbers: list[float]
    decimal: str | None
    date_order: str | None
    zone: str | None
    offsets: list[int]
    rules: int


@dataclass(frozen=True)
class Slots:
    """A label is sought in `exact`; then, trimmed and in lower case, in `folded`; or is `unseen`.

    A date has a `cycle` instead, and the slot at each of its `steps`.
    """

    missing: int
    unseen: int
    exact: dict[str, int]
    folded: dict[str, int]
    cycle: str | None
    steps: list[int]


def cell_of(column: Column) -> Cell:
    marks = [mark.strip().lower() for mark in column.missing]
    numbers = pl.Series([m.replace(",", ".") for m in marks], dtype=pl.String).cast(
        float, strict=False
    )
    return Cell(
        column.name,
        column.kind,
        [mark for mark in marks if mark],
        [n for n in numbers.drop_nulls() if math.isfinite(n) and column.kind == "number"],
        column.decimal,
        column.date_order,
        column.zone,
        list(column.offsets),
        column.rules,
    )


def slots_of(category: Category, column: Column) -> Slots:
    unseen = category.slot_count - 1
    if category.cycle is not None:
        dates = pl.DataFrame({column.name: [*_CYCLE_DATES[category.cycle], None]})
        *steps, missing = category.slots(Table(dates, (column,), str)).tolist()
        return Slots(missing, unseen, {}, {}, category.cycle, steps)

    levels = [level for level in category.levels + category.rare if level is not None]
    marks = [*sorted(BLANKS), *column.missing]
    keys = dict.fromkeys(key for text in [*levels, *column.missing] for key in _respellings(text))
    cases = {key: [key, key.upper(), key.title()] for key in keys}
    texts = [*dict.fromkeys([*levels, *marks, *(t for each in cases.values() for t in each)]), None]
    table = read_table(
        pl.DataFrame({column.name: pl.Series(texts, dtype=pl.String)}), schema=[column]
    )
    slot = dict(zip(texts, category.slots(table).tolist(), strict=True))

    # Where the case decides the level, as in mM and MM, only exact spellings will do.
    by_fold: dict[str, set[int]] = {}
    for text in filter(None, texts):
        by_fold.setdefault(text.strip().lower(), set()).add(slot[text])
    folded = {
        key: slot[key]
        for key in keys
        if slot[key] != unseen and len(by_fold.get(key.lower(), ())) == 1
    }
    known, folded = set(levels), _as_booleans(levels, slot) | folded
    exact = {
        text: slot[text]
        for text in texts
        if text is not None and (text in known or folded.get(text.lower(), unseen) != slot[text])
    }
    return Slots(slot[None], unseen, exact, folded, None, [])


def _as_booleans(levels: list[str], slot: dict[str | None, int]) -> dict[str, int]:
    """A database may have loaded yes and no as true and false, which SQLite holds as 1 and 0."""
    truths = [TRUTHS.get(level.lower(), -1) for level in levels]
    if sorted(truths) != [0, 1]:
        return {}
    spellings = ("false", "0"), ("true", "1")
    return {
        text: slot[level] for level, k in zip(levels, truths, strict=True) for text in spellings[k]
    }


def _respellings(level: str) -> list[str]:
    """In lower case: the level, and what a database may make of it if it is a number or a truth."""
    level = level.strip()
    spellings = [
        level.lower(),
        level.translate(_ASCII_LOWER),
        level.upper().translate(_ASCII_LOWER),
    ]
    if re.fullmatch(r"-?[0-9]{1,15}([.,][0-9]{1,15})?", level):
        number = repr(float(level.replace(",", ".")))
        spellings += [number, number.removesuffix(".0")]
    elif level[-1:].isalpha() or level.endswith("."):
        spellings += [level.lower().removesuffix("."), level.lower().removesuffix(".") + "."]
    return spellings
