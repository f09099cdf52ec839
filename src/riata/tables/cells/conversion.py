"""From a block of cells to a table of typed columns."""

import math
import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.support.errors import InputError
from riata.tables.block import Block, as_text, is_empty
from riata.tables.cells.distinct_texts import Spellings
from riata.tables.cells.text_column import AmbiguousError, Context, TextColumn
from riata.tables.options import ReadOptions
from riata.tables.table import Column, Kind, NameIndex, Table

# Text columns are interpreted together up to this many cells, which keeps the hashing in cache.
_GROUP_CELLS = 1 << 18
_COMMON_GAPS = ["", "NA", "N/A", "n/a", "?", "null", "NULL"]
# Names that a program gives to row labels, which may be shuffled; and names that people give.
_LABEL_NAMES = r"|unnamed: ?0(\.\d)?|__index_level_0__|\.\.\.1|row[._ ]?names|level_0"
_COUNTER_NAMES = r"#|index|idx|id|obs|(row|record|serial|s|sl|sr)?[._ ]*(no|nr|num|number|id)?\.?"

_Typed = tuple[Column, pl.Series]


def convert(
    block: Block,
    options: ReadOptions,
    schema: Sequence[Column] | None,
    ignore: Sequence[str],
    keep: Sequence[str],
) -> Table:
    """Type the block's columns: as `schema` says, or else as their cells suggest."""
    names, cells = list(block.cells), list(block.cells.values())
    index, context = NameIndex(names), Context(block, options)
    ignored = [names[index.position(name)] for name in ignore] if schema is None else []
    if schema is None:
        forced = {names[index.position(name)] for name in options.categorical}
        wanted = _propose(context, set(ignored), forced)
    else:
        wanted = [
            (_with_marks(column, options), cells[index.position(column.name)]) for column in schema
        ]
    typed = _read_all(wanted, context, known=schema is not None)
    if schema is None:
        typed = [_mark_row_numbers(column, values) for column, values in typed]
    kept = {names[j]: as_text(cells[j]) for j in map(index.position, keep)}
    return Table(
        pl.DataFrame({column.name: values for column, values in typed}),
        tuple(column for column, _ in typed) if schema is None else tuple(schema),
        block.row_name,
        (*block.notes, *dict.fromkeys(context.notes)),
        pl.DataFrame(kept),
        ignored=tuple(ignored),
        height=block.height,
    )


def _with_marks(column: Column, options: ReadOptions) -> Column:
    marks = options.missing
    return replace(column, missing=(*column.missing, *marks)) if marks else column


def _propose(context: Context, ignored: set[str], forced: set[str]) -> list[_Typed]:
    """Columns with the kind that their type implies. Text is taken for numbers until seen."""
    block, marks, proposed = context.block, tuple(context.options.missing), []
    comma = bool(block.separator) and block.decimal == ","
    for name, cells in block.cells.items():
        if name in ignored or (name in block.unnamed and is_empty(cells).all()):
            continue
        dtype = cells.dtype
        kind: Kind = "number"
        if name in forced or isinstance(dtype, pl.Categorical | pl.Enum):
            kind = "category"
        elif isinstance(dtype, pl.Boolean):
            kind = "boolean"
        elif isinstance(dtype, pl.Date | pl.Datetime):
            kind = "date"
        elif dtype.is_nested() or isinstance(dtype, pl.Binary):
            raise InputError(
                f"Column {name!r} of {block.source} holds {dtype}, not single values. "
                f"Leave it out with --ignore {name!r}."
            )
        decimal = "," if comma and isinstance(dtype, pl.Float64) and kind == "number" else None
        proposed.append(
            (Column(name, kind, decimal, units=block.units.get(name), missing=marks), cells)
        )
    return proposed


def _read_all(wanted: list[_Typed], context: Context, *, known: bool) -> list[_Typed]:
    typed, texts = list(wanted), []
    point_is_decimal = context.block.point_is_decimal(context.options)
    for j, (column, cells) in enumerate(wanted):
        values = _read_directly(column, cells, point_is_decimal)
        if values is None and column.kind == ("date" if known else "number"):
            values = None if column.missing else _read_iso_dates(cells)
            column = column if values is None else replace(column, kind="date")
        if values is None:
            texts.append(j)
        else:
            typed[j] = column, values
    undecided = []
    step = max(_GROUP_CELLS // max(context.block.height, 1), 1)
    for group in (texts[start : start + step] for start in range(0, len(texts), step)):
        spellings = Spellings([as_text(wanted[j][1]) for j in group])
        for position, j in enumerate(group):
            text = TextColumn(spellings, position, wanted[j][0], context)
            if not known and text.column.kind == "number":
                text.column = replace(text.column, kind=text.infer_kind())
            try:
                typed[j] = text.read(known=known)
            except AmbiguousError:
                undecided.append((j, text))
    for j, text in undecided:
        typed[j] = text.read(known=known)
    return [
        (column, _screen(column, values, context.block) if column.kind == "number" else values)
        for column, values in typed
    ]


def _read_directly(column: Column, cells: pl.Series, point_is_decimal: bool) -> pl.Series | None:
    """The values, if the cells need no interpreting."""
    dtype = cells.dtype
    if column.kind == "number":
        if isinstance(dtype, pl.Float64):
            return cells
        if dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Null):
            return cells.cast(pl.Float64)
        if isinstance(dtype, pl.Duration):
            return cells.cast(pl.Duration("us")).to_physical() / 1e6
        if isinstance(dtype, pl.String) and point_is_decimal:
            values = cells.cast(pl.Float64, strict=False)
            failed = values.null_count() - cells.null_count()
            if not failed or (values.count() and _count_gaps(cells) == failed):
                return values
    elif column.kind == "boolean" and isinstance(dtype, pl.Boolean):
        return cells
    elif column.kind == "date" and isinstance(dtype, pl.Date | pl.Datetime):
        return cells.cast(pl.Datetime("us"), strict=False)
    return None


def _read_iso_dates(cells: pl.Series) -> pl.Series | None:
    """A million timestamps all differ, so reading each distinct text once would gain nothing."""
    first = cells[0] if cells.dtype == pl.String else None
    if first is None or not re.fullmatch(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?", first):
        return None
    form = f"%Y-%m-%d{first[10]}%H:%M:%S" if first[10:] else "%Y-%m-%d"
    cells = cells.alias("")
    times = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    regular = (
        times.null_count() == cells.null_count() and (cells.str.len_bytes() == len(first)).all()
    )
    return times if regular else None


def _count_gaps(cells: pl.Series) -> int:
    if len(cells) < 1000:  # Cheaper than starting a query.
        return sum(map(cells.to_list().count, _COMMON_GAPS))
    return int(cells.alias("").is_in(_COMMON_GAPS).sum())


def _screen(column: Column, values: pl.Series, block: Block) -> pl.Series:
    """Turn NaN and marks such as -999 into nulls, and refuse infinity."""
    marks = _numeric_marks(column.missing)
    if not marks and math.isfinite(values.sum()):
        return values
    numbers = values.to_numpy()
    numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
    if (infinite := np.flatnonzero(np.isinf(numbers))).size:
        row = int(infinite[0])
        raise InputError(
            f"Column {column.name!r} has infinity ({numbers[row]}) on {block.row_name(row)}. "
            f"Correct it, or give --missing={numbers[row]} if it marks a gap."
        )
    return pl.Series(numbers, nan_to_null=True)


@cache
def _numeric_marks(marks: tuple[str, ...]) -> list[float]:
    if not marks:
        return []
    texts = pl.Series([mark.strip().replace(",", ".") for mark in marks])
    return texts.cast(pl.Float64, strict=False).drop_nulls().to_list()


def _mark_row_numbers(column: Column, values: pl.Series) -> _Typed:
    """Both name and values must fit: x = 1, 2, 3 is a fine predictor."""
    name = column.name.lower()
    if column.kind != "number" or not re.fullmatch(f"{_LABEL_NAMES}|{_COUNTER_NAMES}", name):
        return column, values
    numbers = values.to_numpy()
    if name == "s" or len(numbers) < 2 or not (numbers == np.floor(numbers)).all():
        return column, values
    if re.fullmatch(_LABEL_NAMES, name):
        counts = values.n_unique() == len(values)
    else:
        counts = numbers.min() in (0, 1) and bool((np.diff(np.sort(numbers)) == 1).all())
    return replace(column, row_number=counts), values
