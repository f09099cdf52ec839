"""One column of text: which kind it is, and its values as that kind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.support.errors import InputError
from riata.tables.block import Block
from riata.tables.cells.dates import NO_DATE, dates_from_numbers
from riata.tables.cells.distinct_texts import Spellings
from riata.tables.options import ReadOptions
from riata.tables.table import Column, Kind

_ONE_OF = {"number": "a number", "date": "a date", "boolean": "true or false"}


class AmbiguousError(InputError):
    """A column has two readings. Another column of the same table may yet settle it."""


@dataclass
class Context:
    """The block being read, and the conventions that its columns have shown so far."""

    block: Block
    options: ReadOptions
    decimals: set[str] = field(default_factory=set)
    date_orders: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


class TextColumn:
    """Works on the column's distinct texts, `used`, which occur `counts` times each."""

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
        marked = spellings.marked(column.missing)[self.used]
        self.blank = spellings.blank[self.used] | marked
        self.present = ~(spellings.gap[self.used] | marked)

    def infer_kind(self) -> Kind:
        """The kind that most cells are. The others are reported when the column is read."""
        if not self.present.any():
            return "number" if self.blank.all() else "category"
        if self.spellings.marked(("true", "false"))[self.used][self.present].all():
            return "boolean"
        numbers, dates = self._is_number & self.present, self._is_date
        strays = self.present & ~numbers
        if not strays.any():
            return "number"
        if (dated := self.counts[dates].sum()) > self.counts[numbers].sum():
            # Nine tenths, since codes such as 10-12-14 may pass for dates by chance.
            others = self.counts[self.present & ~dates].sum()
            return "date" if others <= max(1, dated / 9) and dated > others else "category"
        finite = numbers & np.isfinite(self._either)  # Among words, "Inf" is a word.
        return "category" if self._is_labels(finite, strays) else "number"

    def _is_labels(self, numbers: np.ndarray, strays: np.ndarray) -> bool:
        """Whether a mix of numbers and words is meant so, rather than numbers with slips."""
        cells, stray_cells = self.counts[numbers].sum(), self.counts[strays].sum()
        if not cells or stray_cells == 1:
            return not cells
        kinds, stray_kinds = numbers.sum(), strays.sum()
        values = self._either[numbers]
        whole = bool((values == np.floor(values)).all())
        # Measurements vary: many different values beside a word or two, such as "<0.5".
        outnumbered = stray_cells >= cells and not (kinds >= 10 and stray_kinds <= 2)
        # Grades such as 1, 2, 3, "4+": all repeat, and the words about as often as the numbers.
        repeats = cells >= 2 * kinds and stray_cells >= 2 * stray_kinds
        grades = whole and kinds <= 30 and repeats and 4 * stray_cells >= cells / kinds
        tickets = whole and stray_kinds >= 10 and 100 * stray_cells >= cells
        if (grades or tickets) and not outnumbered:
            self.context.notes.append(
                f"Read {self.column.name!r} as categories, as it mixes numbers with words such as "
                f"{self._first(strays)[1]!r}; if those are gaps, give them with --missing."
            )
        return bool(outnumbered or grades or tickets)

    @cached_property
    def _either(self) -> np.ndarray:
        point, comma = self.spellings.numbers.point, self.spellings.numbers.comma
        return np.where(np.isnan(point[self.used]), comma[self.used], point[self.used])

    @cached_property
    def _unit(self) -> int:
        """The commonest unit. A currency sign counts even if few cells have it."""
        numbers, valid = self.spellings.numbers, ~np.isnan(self._either) & self.present
        units = numbers.unit[self.used][valid]
        if not units.any():
            return 0
        tally = np.bincount(units, self.counts[valid])
        commonest = int(tally[1:].argmax()) + 1
        return commonest if numbers.is_money[commonest] or tally[commonest] > tally[0] else 0

    @cached_property
    def _is_number(self) -> np.ndarray:
        """A number in another unit than the rest is none."""
        numbers = self.spellings.numbers
        units = numbers.unit[self.used]
        bare = (units == 0) & (numbers.is_money[self._unit] | (self._either == 0))
        is_number: np.ndarray = ~np.isnan(self._either) & ((units == self._unit) | bare)
        return is_number

    @cached_property
    def _is_date(self) -> np.ndarray:
        times = [times[self.used] for times in self.spellings.dates.by_order.values()]
        is_date: np.ndarray = (np.max(times, axis=0) != NO_DATE) & self.present
        return is_date

    def read(self, *, known: bool) -> tuple[Column, pl.Series]:
        """The values, and the column with how they were written. `known` if from a schema."""
        readers: dict[str, Callable[[bool], pl.Series]] = {
            "number": self._read_numbers,
            "date": self._read_dates,
            "boolean": self._read_booleans,
            "category": self._read_levels,
        }
        values = readers[self.column.kind](known)
        return self.column, values

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """From one value for each distinct text to one for each row."""
        spread: np.ndarray = values[self.places]
        return spread

    def _first(self, mask: np.ndarray) -> tuple[int, str]:
        row = int(self._spread(mask).argmax())
        text = self.spellings.text[int(self.codes[row])]
        return row, text if len(text) <= 60 else text[:60] + "…"

    def _cell(self, mask: np.ndarray) -> str:
        row, text = self._first(mask)
        return f"Column {self.column.name!r} has {text!r} on {self.context.block.row_name(row)}"

    def _refuse(self, strays: np.ndarray, known: bool) -> None:
        if not strays.any():
            return
        others = int(self.counts[strays].sum()) - 1
        remedy = f"Correct it, or give --missing {self._first(strays)[1]!r} if it marks a gap"
        if not known:
            remedy += f", or --categorical {self.column.name!r} if the column holds labels"
            remedy += ", or --header-row if it is a name" * (self._first(strays)[0] == 0)
        raise InputError(
            f"{self._cell(strays)}, which is not {_ONE_OF[self.column.kind]} like the rest"
            f"{f' (nor are {others:,} more)' if others > 1 else ' (nor is 1 more)' * others}. "
            f"{remedy}."
        )

    def _read_booleans(self, known: bool) -> pl.Series:
        truth = self.spellings.truth[self.used]
        self._refuse(self.present & np.isnan(truth), known)
        values = self._spread(np.where(self.present, truth, np.nan))
        return pl.Series(values, nan_to_null=True).cast(pl.Boolean)

    def _read_levels(self, known: bool) -> pl.Series:
        if not known and self.spellings.marked(("+",))[self.used].any():
            self.column = replace(self.column, minus_is_level=True)
        blank = self.blank
        if self.column.minus_is_level:
            blank = blank & ~self.spellings.marked(("-",))[self.used]
        text, keys = self.spellings.levels
        chosen = self.used
        if keys is not None:
            # Each level takes its commonest spelling in this column; of equals, the plainest.
            order = np.lexsort((self.spellings.oddity[self.used], -self.counts, blank))
            _, first, group = np.unique(keys[chosen[order]], return_index=True, return_inverse=True)
            chosen = np.empty_like(chosen)
            chosen[order] = self.used[order[first[group]]]
        rows = self._spread(np.where(blank, np.nan, chosen))
        return text.gather(pl.Series(rows, nan_to_null=True).cast(pl.UInt32))

    def _read_numbers(self, known: bool) -> pl.Series:
        numbers, used, column = self.spellings.numbers, self.used, self.column
        if known and self.spellings.marked(("true", "false"))[used][self.present].all():
            return self._read_booleans(known).cast(pl.Float64)
        self._refuse(self.present & ~self._is_number, known)
        point, comma = numbers.point[used], numbers.comma[used]
        decimal = self._choose_decimal(point, comma, known)
        values = comma if decimal == "," else point
        if self.context.options.decimal:
            if (other := self.present & np.isnan(values)).any():
                raise InputError(f"{self._cell(other)}, which does not fit --decimal {decimal!r}.")
        else:
            values = np.where(np.isnan(values), self._either, values)
        unit = numbers.units[self._unit]
        if known and unit:
            self._check_unit(unit)
        grouped = decimal is not None and numbers.grouped[decimal][used][self.present].any()
        self.column = replace(
            column, decimal=decimal, grouped=bool(grouped), units=unit or column.units
        )
        return pl.Series(self._spread(np.where(self.present, values, np.nan)), nan_to_null=True)

    def _check_unit(self, unit: str) -> None:
        """Trained on 0.12, a model must not take 12% for 12; nor pounds for kilograms."""
        saved, name = self.column.units, self.column.name.lower()
        if saved is None and (unit != "%" or any(w in name for w in ("%", "pct", "percent"))):
            return
        if saved is None or unit.lower() not in saved.lower():
            cell = self._cell(self.spellings.numbers.unit[self.used] == self._unit)
            before = f"was in {saved}" if saved else "had no % sign"
            raise InputError(f"{cell}, but the column {before} before. Write it the same way.")

    def _choose_decimal(self, point: np.ndarray, comma: np.ndarray, known: bool) -> str | None:
        """The option, else what the column shows, else the table, else what was usual before."""
        context, column = self.context, self.column
        if context.options.decimal:
            return context.options.decimal
        only = {".": np.isnan(comma), ",": np.isnan(point)}
        shown = {mark for mark, mask in only.items() if (mask & self.present).any()}
        twofold = self.present & (np.abs(point) != np.abs(comma)) & ~only["."] & ~only[","]
        if len(shown) == 1:
            context.decimals |= shown
            return shown.pop()
        around = {context.block.decimal} if context.block.decimal else context.decimals
        if not shown and len(around) == 1:
            return next(iter(around))
        if not twofold.any():
            return None
        text = self._first(twofold)[1]
        mark, separator = "," if "," in text else ".", context.block.separator
        if not shown:
            if known and mark == column.decimal:
                return mark
            if known and column.grouped and (mark, separator) != (".", ","):
                return column.decimal
            if separator == "," or "$" in text or (mark == "." and separator != ";"):
                if mark == ",":
                    context.notes.append(
                        f"Read the comma in {text!r} as grouping thousands; "
                        "--decimal ',' reads it as a decimal mark."
                    )
                return "."
        raise AmbiguousError(
            f"{self._cell(twofold)}, where {mark!r} could be a decimal mark or could group "
            "thousands. Give --decimal '.' or --decimal ','."
        )

    def _read_dates(self, known: bool) -> pl.Series:
        by_order = {order: t[self.used] for order, t in self.spellings.dates.by_order.items()}
        if known and not self._is_date[self.present].all():
            counted = dates_from_numbers(self._either)
            by_order = {order: np.where(self._is_date, t, counted) for order, t in by_order.items()}
        order = self._choose_order(by_order)
        times = by_order[order or "ymd"]
        self._refuse(self.present & (times == NO_DATE), known)
        self.column = replace(self.column, date_order=order)
        return pl.Series(
            self._spread(np.where(self.present, times, NO_DATE)).view("datetime64[us]")
        )

    def _choose_order(self, by_order: dict[str, np.ndarray]) -> str | None:
        """As for the decimal mark. None if every date shows its own order."""
        context = self.context
        dmy, mdy, ymd = (by_order[order][self.present] for order in ("dmy", "mdy", "ymd"))
        if (dmy == mdy).all() and (dmy == ymd).all():
            return None
        if context.options.date_order:
            return context.options.date_order
        misses = {"dmy": (dmy == NO_DATE).sum(), "mdy": (mdy == NO_DATE).sum()}
        if self.column.date_order == "ymd" and (ymd != NO_DATE).all():
            return "ymd"
        if misses["dmy"] != misses["mdy"]:
            order = min(misses, key=misses.__getitem__)
            context.date_orders.add(order)
            return order
        if misses["dmy"] or (dmy == mdy).all():
            return "ymd" if (ymd != NO_DATE).all() else self.column.date_order or "dmy"
        twofold = self.present & (by_order["dmy"] != by_order["mdy"])
        if len(context.date_orders) == 1:
            return next(iter(context.date_orders))
        if self.column.date_order in misses:
            return self.column.date_order
        if self.spellings.dates.dotted[self.used][twofold].all():
            return "dmy"
        raise AmbiguousError(
            f"{self._cell(twofold)}, which could have the day or the month first. "
            "Give --date-order dmy or --date-order mdy."
        )
