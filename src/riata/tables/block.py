"""Cells under their column names, before they have types. Every kind of source gives these."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.options import ReadOptions
from riata.tables.patterns import NUMBER
from riata.tables.table import NameIndex, name_key


@dataclass(frozen=True)
class Request:
    """What a source is asked for.

    Attributes:
        options: The user's.
        expected: The name keys of columns that should be there; they give the header away.
        as_text: The name keys of the columns whose spelling must survive.
        needed: The name keys of all the columns that will be used, if known.
        every_row: A row of bare separators is a record whose cells are all missing.
    """

    options: ReadOptions
    expected: frozenset[str] = frozenset()
    as_text: frozenset[str] = frozenset()
    needed: frozenset[str] | None = None
    every_row: bool = False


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


def some(items: Sequence[str]) -> str:
    """The first few items, for a message."""
    return ", ".join(items[:5]) + (f" and {len(items) - 5:,} more" if len(items) > 5 else "")


def filler_rows(
    columns: Sequence[pl.Series], headers: Sequence[str], *, keep_empty: bool = False
) -> np.ndarray:
    """A mask of the rows that are empty, a comment, a subtotal, or the header again."""
    first = columns[0].alias("")
    empty = is_empty(first) & (not keep_empty)
    repeated = comment = subtotal = np.zeros_like(empty)
    if first.dtype == pl.String and len(columns) > 1:
        comment = first.str.starts_with("# ").fill_null(False).to_numpy()
        subtotal = first.is_in(["Subtotal", "SUBTOTAL", "Sub-total"]).fill_null(False).to_numpy()
        repeated = first.eq_missing(headers[0]).to_numpy() & (len(set(headers)) > 1)
    rows = np.flatnonzero(empty | comment)
    for column in columns[1:]:
        if not rows.size:
            break
        rows = rows[is_empty(column.gather(rows))]
    for column, header in zip(columns[1:], headers[1:], strict=True):
        if not repeated.any():
            break
        repeated = repeated & (
            column.dtype == pl.String and column.eq_missing(header or None).to_numpy()
        )
    filler: np.ndarray = repeated | subtotal
    filler[rows] = True
    return filler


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

    indexes = [(NameIndex(block.cells), list(block.cells.values()), block) for block in blocks]
    cells = {
        name: _join_cells([_cells_of(name, first, *index) for index in indexes], blocks)
        for name in first.cells
    }
    known = {name_key(name) for name in first.cells}
    extra = {repr(n): None for b in blocks for n in b.cells if name_key(n) not in known}
    notes = [note for block in blocks for note in block.notes]
    if extra:
        notes.append(f"Left out {some(list(extra))}, which {first.source} does not have.")
    return replace(
        first,
        cells=cells,
        height=starts[-1],
        row_name=row_name,
        notes=tuple(dict.fromkeys(notes)),
    )


def _cells_of(
    name: str, first: Block, index: NameIndex, cells: list[pl.Series], block: Block
) -> pl.Series:
    position = index.get(name)
    if position is not None:
        return cells[position]
    if name in first.unnamed:
        return pl.Series(dtype=pl.String).extend_constant(None, block.height)
    raise InputError(
        f"{block.source} has no column {name!r}, which {first.source} has. "
        "Files that are read together need the same columns."
    )


def _join_cells(parts: list[pl.Series], blocks: Sequence[Block]) -> pl.Series:
    dtypes = {part.dtype for part in parts}
    if len(dtypes) > 1 and all(dtype.is_numeric() for dtype in dtypes):
        parts = [part.cast(pl.Float64) for part in parts]
    elif len(dtypes) > 1 or pl.String in dtypes:
        decimal = blocks[0].decimal or "."
        marks = [
            b.decimal if p.dtype == pl.String else "." for p, b in zip(parts, blocks, strict=True)
        ]
        parts = [
            as_text(part) if mark in (None, decimal) else swap_marks(as_text(part))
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
