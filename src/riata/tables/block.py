"""Cells under their column names, before they have types. Every kind of source gives these."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
import polars as pl

from riata.support.arrays import Indices, Mask
from riata.support.errors import InputError
from riata.tables.options import ReadOptions
from riata.tables.patterns import NUMBER, same_unit
from riata.tables.table import NameIndex, name_key


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one source.

    Attributes:
        source: The source's name in messages.
        cells: Text, or whatever type the source had, by unique column name.
        height: The number of rows.
        row_name: The place of a row in the source.
        notes: What was skipped or assumed.
        units: From a units row, by column name.
        unnamed: The columns that had no header.
        separator: Of a text file.
        decimal: The decimal mark that was given, or that the first rows agree on.
        share: About what part of its file the block is.
        typed: The source gave its columns their types, so its text is meant as text.
        repeated: The first name of each set of columns that had the same header.
        cut_above, cut_below: Its file has more rows on that side.
    """

    source: str
    cells: dict[str, pl.Series]
    height: int
    row_name: Callable[[int], str]
    notes: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    unnamed: frozenset[str] = frozenset()
    separator: str | None = None
    decimal: str | None = None
    share: float = 1.0
    typed: bool = False
    repeated: frozenset[str] = frozenset()
    cut_above: bool = False
    cut_below: bool = False

    def without(self, dropped: Mask, note: str) -> "Block":
        """The other rows, and a note that ends with the places of these."""
        places, name, kept = np.flatnonzero(~dropped), self.row_name, pl.Series(~dropped)
        return replace(
            self,
            cells={column: cells.filter(kept) for column, cells in self.cells.items()},
            height=len(places),
            row_name=lambda row: name(int(places[row])),
            notes=(*self.notes, f"{note}: {rows_named(np.flatnonzero(dropped), name)}."),
        )

    def point_is_decimal(self, options: ReadOptions) -> bool:
        """Whether 1.234 can be taken at face value, without a look at the other cells."""
        return point_is_decimal(options.decimal or self.decimal, self.separator)


def point_is_decimal(decimal: str | None, separator: str | None) -> bool:
    """Semicolons come from countries where a point may well group thousands."""
    return decimal == "." or (decimal is None and separator != ";")


def unique_names(headers: Iterable[object]) -> tuple[list[str], list[str]]:
    """Tidy names, with a number on repeats and gaps, and notes on the repeats."""
    tidy = [" ".join(str(header).replace("\ufeff", "").split()) for header in headers]
    # A first column without a name is the usual way to write row labels, and stays so.
    wanted = [name or (f"column{i + 1}" if i else "") for i, name in enumerate(tidy)]
    taken, copies, names, renamed = set(wanted), dict[str, int](), [], []
    for name in wanted:
        unique = name
        while name in copies and unique in taken:
            copies[name] += 1
            unique = f"{name}_{copies[name]}"
        if name in copies:
            renamed.append(repr(unique))
        copies.setdefault(name, 1)
        taken.add(unique)
        names.append(unique)
    return names, [f"Repeated column names became {some(renamed)}."] if renamed else []


def repeated_names(headers: Iterable[object], names: Sequence[str]) -> frozenset[str]:
    """The headers that `unique_names` had to number."""
    tidy = (" ".join(str(header).split()) for header in headers)
    return frozenset(h for h, name in zip(tidy, names, strict=True) if h and h != name) & {*names}


def rows_named(rows: Indices, row_name: Callable[[int], str]) -> str:
    """The places of the first few rows, such as "line 3, line 9 of a.csv".

    Notes are saved in a model, which gets shared, so the file's folder is left out.
    """
    places = [row_name(row).partition(" of ") for row in rows[:5].tolist()]
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return f"{', '.join(place[0] for place in places)}{more} of {os.path.basename(places[0][2])}"


def some(items: Sequence[str]) -> str:
    """The first few items, for a message."""
    return ", ".join(items[:5]) + (f" and {len(items) - 5:,} more" if len(items) > 5 else "")


def is_empty(column: pl.Series) -> np.ndarray:
    """A mask of the cells that hold nothing but spaces."""
    if column.dtype != pl.String:
        return column.is_null().to_numpy()
    return column.alias("").str.strip_chars().fill_null("").eq("").to_numpy()


def join_blocks(blocks: Sequence[Block]) -> Block:
    """One block from several, matching columns by name."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    starts = [0, *accumulate(block.height for block in blocks)]
    namers = [block.row_name for block in blocks]

    def row_name(row: int) -> str:
        part = bisect_right(starts, row) - 1
        return namers[part](row - starts[part])

    for block in blocks[1:]:
        _check_units(first, block)
    parts = [_cells_like(first, block) for block in blocks]
    cells = {
        name: _join_cells([part[j] for part in parts], blocks) for j, name in enumerate(first.cells)
    }
    known = {name_key(name) for name in first.cells}
    extra = {repr(n): None for b in blocks for n in b.cells if name_key(n) not in known}
    notes = [note for block in blocks for note in block.notes]
    if extra:
        notes.append(f"Left out {some(list(extra))}, which {os.path.basename(first.source)} lacks.")
    return replace(
        first,
        cells=cells,
        height=starts[-1],
        row_name=row_name,
        notes=tuple(dict.fromkeys(notes)),
        units={name: unit for block in blocks[::-1] for name, unit in block.units.items()},
        decimal=_first_decimal(blocks),
        typed=all(block.typed for block in blocks),
    )


def _check_units(first: Block, block: Block) -> None:
    before = {name_key(name): unit for name, unit in first.units.items()}
    for name, unit in block.units.items():
        if not same_unit(unit, expected := before.get(name_key(name), unit)):
            raise InputError(
                f"Column {name!r} is in {unit} in {block.source}, but in {expected} in "
                f"{first.source}. Convert one of them."
            )


def _cells_like(first: Block, block: Block) -> list[pl.Series]:
    """A block's columns in the order of the first's."""
    cells, found = list(block.cells.values()), []
    for name, j in zip(first.cells, NameIndex(block.cells).match(list(first.cells)), strict=True):
        if j is None and name not in first.unnamed:
            raise InputError(
                f"{block.source} has no column {name!r}, which {first.source} has. "
                "Files that are read together need the same columns."
            )
        found.append(pl.Series([None] * block.height, dtype=pl.String) if j is None else cells[j])
    return found


def _first_decimal(blocks: Sequence[Block]) -> str | None:
    return next((block.decimal for block in blocks if block.decimal), None)


def _join_cells(parts: list[pl.Series], blocks: Sequence[Block]) -> pl.Series:
    dtypes = {part.dtype for part in parts}
    if len(dtypes) > 1 and all(dtype.is_numeric() for dtype in dtypes):
        parts = [part.cast(pl.Float64) for part in parts]
    elif len(dtypes) > 1 or pl.String in dtypes:
        decimal = _first_decimal(blocks) or "."
        marks = [
            b.decimal or ("." if b.separator == "," else None) if p.dtype == pl.String else "."
            for p, b in zip(parts, blocks, strict=True)
        ]
        parts = [
            as_labels(part) if mark in (None, decimal) else swap_marks(as_labels(part))
            for part, mark in zip(parts, marks, strict=True)
        ]
    return pl.concat(parts, rechunk=False)


def swap_marks(texts: pl.Series) -> pl.Series:
    """The numbers among the texts, rewritten for the other decimal mark."""
    texts = texts.alias("")
    numbers = texts.str.contains(NUMBER).fill_null(False)
    return texts.str.replace_many([".", ","], [",", "."]).zip_with(numbers, texts)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as text."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([None if c is None else str(c) for c in cells.to_list()], dtype=pl.String)
    return cells.cast(pl.String)


def as_labels(cells: pl.Series) -> pl.Series:
    """As `as_text`, but a whole number is spelt alike whatever its type."""
    if not cells.dtype.is_float():
        return as_text(cells)
    return as_text(cells.alias("").fill_nan(None)).str.strip_suffix(".0")
