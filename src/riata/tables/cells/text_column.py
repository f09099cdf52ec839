"""One column of text: what its cells could be, and how to name one in a message."""

from functools import cached_property

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.cells.context import Context
from riata.tables.cells.dates import NO_DATE
from riata.tables.cells.distinct_texts import Spellings
from riata.tables.patterns import same_unit
from riata.tables.table import Column

# The shape of a label among numbers: 18-24, 90+, 2-, 5 or more, under 18.
BAND = (
    r"(?i)^[0-9]+ ?(?:(?:[-–]|to) ?[0-9]+|[-+]|(?:or|and|&) (?:more|over|above|up|less|under))$"
    r"|^(?:under|over|less than|more than) [0-9]+$"
)


class TextColumn:
    """Works on the column's distinct texts, `used`, which occur `counts` times each.

    Each mask and array here has an entry for each of those texts.
    """

    def __init__(self, spellings: Spellings, position: int, column: Column, context: Context):
        self.spellings, self.column, self.context = spellings, column, context
        self.codes = spellings.codes[position]
        # Counting beats sorting, unless most of the texts belong to other columns.
        if len(spellings.text) <= 8 * len(self.codes):
            counts = np.bincount(self.codes)
            self.used = np.flatnonzero(counts)
            self.counts, self.places = counts[self.used], (np.cumsum(counts > 0) - 1)[self.codes]
        else:
            self.used, self.places, self.counts = np.unique(
                self.codes, return_inverse=True, return_counts=True
            )
        marked = self.marked(*column.missing)
        self.blank = spellings.blank[self.used] | marked
        self.present = ~(spellings.gap[self.used] | marked)

    def marked(self, *marks: str) -> np.ndarray:
        """Equal to one of the marks, but for case."""
        marked: np.ndarray = self.spellings.marked(marks)[self.used]
        return marked

    def matching(self, pattern: str) -> np.ndarray:
        """Holding a match of the pattern."""
        matching: np.ndarray = self.spellings.matching(pattern)[self.used]
        return matching

    def texts(self, mask: np.ndarray) -> list[str]:
        """Some of the distinct texts."""
        return self.spellings.text.gather(self.used[mask]).to_list()

    @cached_property
    def either(self) -> np.ndarray:
        """The number under whichever decimal mark gives one, or NaN."""
        point, comma = self.spellings.numbers.point, self.spellings.numbers.comma
        return np.where(np.isnan(point[self.used]), comma[self.used], point[self.used])

    @cached_property
    def unit(self) -> int:
        """The commonest unit. A currency sign counts even if few cells have it."""
        numbers, valid = self.spellings.numbers, ~np.isnan(self.either) & self.present
        units = numbers.unit[self.used][valid]
        if not units.any():
            return 0
        tally = np.bincount(units, self.counts[valid])
        commonest = int(tally[1:].argmax()) + 1
        return commonest if numbers.is_money[commonest] or tally[commonest] > tally[0] else 0

    @cached_property
    def is_number(self) -> np.ndarray:
        """A number in another unit than the rest is none."""
        numbers = self.spellings.numbers
        units, own = numbers.unit[self.used], numbers.units[self.unit]
        fits = units == self.unit
        if not fits.all():
            bare = numbers.is_money[self.unit] or (own and self.column.units)
            fits |= (units == 0) & ((bool(bare) and own != "%") or (self.either == 0))
            # A hundred spellings of one unit would be no spellings of it.
            for unit in np.unique(units[~fits])[:100].tolist():
                if same_unit(numbers.units[unit], own or self.column.units or ""):
                    fits |= units == unit
        is_number: np.ndarray = ~np.isnan(self.either) & fits & self.present
        return is_number

    @cached_property
    def is_date(self) -> np.ndarray:
        times = [times[self.used] for times in self.spellings.dates.by_order.values()]
        is_date: np.ndarray = (np.max(times, axis=0) != NO_DATE) & self.present
        return is_date

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From one value for each distinct text to one for each row."""
        spread: np.ndarray = values[self.places]
        return spread

    def first(self, mask: np.ndarray) -> tuple[int, str]:
        """The first row that has one of these texts, and its text."""
        row = int(self.spread(mask).argmax())
        text = self.spellings.text[int(self.codes[row])]
        return row, text if len(text) <= 60 else text[:60] + "…"

    def cell(self, mask: np.ndarray) -> str:
        """The start of a message about the first of these texts."""
        row, text = self.first(mask)
        return f"Column {self.column.name!r} has {text!r} on {self.context.block.row_name(row)}"

    def refuse(self, strays: np.ndarray, wanted: str) -> None:
        """Raise an InputError if any text is among the `strays`."""
        if not strays.any():
            return
        others, (row, text) = int(self.counts[strays].sum()) - 1, self.first(strays)
        remedies = ["Correct it"]
        if not self.context.request.scoring:
            remedies.append(f"give --categorical {self.column.name!r} if the column holds labels")
            remedies += ["give --header-row if it is a name"] * (
                row == 0 and not self.context.known
            )
        # A band or a bound says something, so to call it missing would erase that.
        if not self.matching(BAND)[self.places[row]]:
            remedies.append(f"give --missing {self.as_mark(text)!r} only if it marks a gap")
        raise InputError(
            f"{self.cell(strays)}, which is not {wanted} like the rest"
            f"{f' (nor are {others:,} more)' if others > 1 else ' (nor is 1 more)' * others}. "
            f"{', or '.join(remedies)}."
        )

    def as_mark(self, text: str) -> str:
        """How to give a text to --missing, without erasing it where another column has it."""
        columns = [c for c in self.context.block.cells.values() if c.dtype == pl.String]
        holders = pl.DataFrame({f"{j}": cells for j, cells in enumerate(columns)}).select(
            (pl.all().str.strip_chars().str.to_lowercase() == text.lower()).any()
        )
        return f"{self.column.name}={text}" if columns and sum(holders.row(0)) > 1 else text

    def booleans(self) -> pl.Series:
        """The cells as true, false or null."""
        truth = self.spellings.truth[self.used]
        self.refuse(self.present & np.isnan(truth), "true or false")
        values = self.spread(np.where(self.present, truth, np.nan))
        return pl.Series(values, nan_to_null=True).cast(pl.Boolean)
