"""Typed columns, and how each was read."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import msgspec
import polars as pl

from riata.support.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from riata.support.arrays import Indices

Kind = Literal["number", "category", "boolean", "date", "sparse"]
# The version of the rules that new tables are read by. See `Column.rules`.
RULES = 2


class Column(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """How one column was read. A saved model keeps these to read new files alike.

    Attributes:
        name: The header, trimmed and made unique.
        kind: "sparse" is a number column held in `Table.sparse`; the rest are in `Table.frame`.
        decimal: The decimal mark, where the cells or the options showed one.
        grouped: The other mark grouped thousands.
        date_order: "dmy", "mdy" or "ymd", for dates written as text.
        units: From a units row, or a sign on the cells such as "$" or "%".
        row_number: The column only counts the rows, so it is no predictor.
        missing: The marks from `ReadOptions.missing`.
        minus_is_level: "-" is no missing mark here, because "+" is a level too.
        verbatim: Its levels are as written: none were merged.
        level_marks: Marks such as NA that are levels here.
        duration: The numbers are seconds. This is how a cell such as 12:30 is read.
        first_year: Two-digit years fall in the century that starts here.
        zone, offsets: The clock of times that came with a zone: its name if they gave one, and
            its offsets from UTC in minutes.
        twin: Another column had nearly this name, so only the exact one will do.
        optional: A table may lack it, and it is then all gaps.
        rules: Under version 1, times with a zone become UTC, a workbook's 12% is 0.12, its
            durations are dates, and the level 1.10 is 1.1.
    """

    name: str
    kind: Kind
    decimal: str | None = None
    date_order: str | None = None
    units: str | None = None
    row_number: bool = False
    missing: tuple[str, ...] = ()
    grouped: bool = False
    minus_is_level: bool = False
    verbatim: bool = False
    level_marks: tuple[str, ...] = ()
    duration: Literal["h:mm", "m:ss"] | None = None
    first_year: int = 1969
    zone: str | None = None
    offsets: tuple[int, ...] = ()
    twin: bool = False
    optional: bool = False
    rules: int = 1


@dataclass(frozen=True)
class Table:
    """A table, or one batch of its rows.

    Attributes:
        frame: Float64, String, Boolean and Datetime("us") columns, with null for missing.
            Numbers are finite, and times are on the local clock. Levels with the same
            `level_key` have one spelling, unless the column is `verbatim`.
        columns: Those of `frame` in order, then those of `sparse` in order.
        row_name: Gives the place of row i for a message, such as "line 12 of houses.csv".
        notes: What was skipped or assumed, in sentences.
        kept: The columns asked for with `keep`, as the source wrote them.
        sparse: The features of an svmlight file.
        ignored: The names of the columns left out with `ignore`.
        height: The number of rows, which a frame without columns cannot tell.
    """

    frame: pl.DataFrame
    columns: tuple[Column, ...]
    row_name: Callable[[int], str]
    notes: tuple[str, ...] = ()
    kept: pl.DataFrame = field(default_factory=pl.DataFrame)
    sparse: csr_array | None = None
    ignored: tuple[str, ...] = ()
    height: int = 0

    @property
    def n_rows(self) -> int:
        """The number of data rows."""
        return self.frame.height if self.frame.width else self.height

    def rows_at(self, places: Indices) -> Table:
        """Those rows, which keep their names."""
        name = self.row_name
        return replace(
            self,
            frame=self.frame[places] if self.frame.width else self.frame,
            kept=self.kept[places] if self.kept.width else self.kept,
            sparse=None if self.sparse is None else self.sparse[places],
            row_name=lambda row: name(int(places[row])),
            height=len(places),
        )

    def find(self, name: str, beside: Iterable[str] = ()) -> Column:
        """The column that a user means by `name`; an InputError lists the nearest otherwise."""
        return self.columns[self._names.position(name, beside)]

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(column.name for column in self.columns)


class MissingColumnError(InputError):
    """A table lacks the `column` that was asked for."""

    column: str


class NameIndex:
    """Finds a column by its exact name, else ignoring case, spaces and underscores."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name: position for position, name in enumerate(names)}

    def get(self, name: str) -> int | None:
        """The position of the column, or None if there is none."""
        if name in self._exact:
            return self._exact[name]
        matches = self._loose.get(name_key(name), [])
        if len(matches) > 1:
            raise InputError(f"{name!r} could be {_listed(matches)}. Spell the name exactly.")
        return self._exact[matches[0]] if matches else None

    def position(self, name: str, beside: Iterable[str] = ()) -> int:
        """The position of the column, which must exist. It is none of those named `beside` it."""
        position = self.get(name)
        if position is not None:
            return position
        unused = self._loose.keys() - map(name_key, beside)
        nearest = difflib.get_close_matches(name_key(name), unused, n=3)
        if nearest:
            hint = f"Did you mean {_listed([self._loose[key][0] for key in nearest])}?"
        else:
            names = list(self._exact)
            more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
            hint = f"The columns are {', '.join(map(repr, names[:12]))}{more}."
        error = MissingColumnError(f"There is no column {name!r}. {hint}")
        error.column = name
        raise error

    def positions(self, names: Sequence[str]) -> list[int]:
        """Of columns that must all exist."""
        return [self.position(name, names) for name in names]

    def match(self, wanted: Sequence[str]) -> list[int | None]:
        """The position of each name, or None. No column answers to two names."""
        positions = [self.get(name) for name in wanted]
        claims = Counter(positions)
        return [
            position if name in self._exact or claims[position] == 1 else None
            for name, position in zip(wanted, positions, strict=True)
        ]

    def twins(self) -> set[str]:
        """The names that only their case or spacing tells from another."""
        return {name for names in self._loose.values() if names[1:] for name in names}

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        loose: dict[str, list[str]] = {}
        for name in self._exact:
            loose.setdefault(name_key(name), []).append(name)
        return loose


def name_key(name: str) -> str:
    """What identifies a column, whatever the case and spacing of its name."""
    folded = unicodedata.normalize("NFKC", str(name)).casefold().strip()
    # Most names have no spacing, or one underscore after a word. The pattern is slower.
    head, _, tail = folded.partition("_")
    if head.isalpha() and tail.isalnum():
        return head + tail
    if folded.isalnum():
        return folded
    # Between digits the marks matter: x_1_2 is not x_12.
    return re.sub(r"(?<![0-9])[\s_]+|[\s_]+(?![0-9])", "", folded) or folded


def _listed(names: list[str]) -> str:
    return " or ".join(map(repr, names))
