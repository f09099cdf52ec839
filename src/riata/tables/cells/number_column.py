"""A column of text as numbers, with one decimal mark and one unit."""

import re

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.support.errors import InputError
from riata.tables.cells.context import AmbiguousError, Context
from riata.tables.cells.numbers import read_numbers
from riata.tables.cells.text_column import TextColumn
from riata.tables.patterns import same_unit
from riata.tables.table import Column


def read_number_column(text: TextColumn) -> tuple[Column, pl.Series]:
    """The column with how it was written, and its values."""
    numbers, used, column, context = text.spellings.numbers, text.used, text.column, text.context
    if column.duration:
        return column, _read_durations(text, column.duration)
    if context.known and text.marked("true", "false")[text.present].all():
        return column, text.booleans().cast(pl.Float64)
    _check_units(text)
    text.refuse(text.present & ~text.is_number, "a number")
    point, comma = numbers.point[used], numbers.comma[used]
    decimal = _choose_decimal(text, point, comma)
    values = comma if decimal == "," else point
    if context.request.options.decimal and (other := text.present & np.isnan(values)).any():
        raise InputError(f"{text.cell(other)}, which does not fit --decimal {decimal!r}.")
    values = np.where(text.present, np.where(np.isnan(values), text.either, values), np.nan)
    if (scaled := numbers.scaled[used] & text.present).any():
        row, cell = text.first(scaled)
        context.notes.append(
            f"Read {cell!r} in {column.name!r} as {values[text.places[row]]:,.0f}."
        )
    grouped = decimal is not None and numbers.grouped[decimal][used][text.present].any()
    units = column.units if context.known else numbers.units[text.unit] or column.units
    column = replace(column, decimal=decimal, grouped=bool(grouped), units=units)
    series = pl.Series(text.spread(values), nan_to_null=True)
    if not text.unit:
        check_bare_numbers(column, series, context)
    return column, series


def _read_durations(text: TextColumn, form: str) -> pl.Series:
    seconds = text.spellings.durations.seconds[form][text.used]
    text.refuse(text.present & np.isnan(seconds), "a time, such as 1:30:00,")
    return pl.Series(text.spread(np.where(text.present, seconds, np.nan)), nan_to_null=True)


def _check_units(text: TextColumn) -> None:
    """Trained on 0.12, a model must not take 12% for 12; nor grams for kilograms."""
    numbers, column, context = text.spellings.numbers, text.column, text.context
    unit, saved = numbers.units[text.unit], column.units
    if not unit or (saved and same_unit(unit, saved)):
        return
    if not context.known and numbers.is_money[text.unit]:
        return
    words = re.findall(r"%|[^\W_]+", column.name)
    if saved is None:
        named = any(same_unit(unit, word) for word in words)
        named |= unit == "%" and any(w in column.name.lower() for w in ("pct", "percent"))
        harmless = numbers.is_money[text.unit] or (column.rules == 1 and unit != "%")
        if not context.known or named or harmless:
            return
    before = f"is in {saved}" if saved else f"has no {unit} sign" if unit == "%" else "has no unit"
    raise InputError(
        f"{text.cell(numbers.unit[text.used] == text.unit)}, but the column {before} "
        f"{context.before if context.known else 'in its header'}. Write it the same way."
    )


def check_bare_numbers(column: Column, values: pl.Series, context: Context) -> None:
    """Where a column had % signs, 0.25 could be a quarter or a quarter of a percent."""
    if column.units != "%" or not context.known or context.block.units or not values.abs().sum():
        return
    source, request = context.block.source, context.request
    if not (values.abs() <= 1).all():
        return
    if not request.scoring or (column.rules > 1 and not context.block.typed):
        raise InputError(
            f"Column {column.name!r} has % signs {context.before}, but in {source} it has none and "
            "no value over 1, so it may hold fractions. Write it with % signs."
        )
    context.notes.append(f"{column.name!r} is in %, so 0.25 in {source} is read as 0.25%.")


def _choose_decimal(text: TextColumn, point: np.ndarray, comma: np.ndarray) -> str | None:
    """The option, else what the column shows, else the source, else what was usual before."""
    context, column, block = text.context, text.column, text.context.block
    if context.request.options.decimal:
        return context.request.options.decimal
    only = {".": np.isnan(comma) & text.present, ",": np.isnan(point) & text.present}
    shown = {mark for mark, mask in only.items() if mask.any()}
    twofold = text.present & (np.abs(point) != np.abs(comma)) & ~only["."] & ~only[","]
    if len(shown) == 1:
        context.decimals |= shown
        mark = shown.pop()
        # Earlier batches took any 1.234 at face value, unless they had shown the comma.
        before = column.decimal or block.decimal or ("." if block.separator != ";" else mark)
        if context.request.settled and mark not in (before, block.decimal):
            raise InputError(
                f"{text.cell(only[mark])}, but earlier rows were read with {before!r} as the "
                "decimal mark. Correct it, or give --decimal."
            )
        return mark
    around = {block.decimal} if block.decimal else context.decimals
    if not shown and len(around) == 1:
        return next(iter(around))
    if not twofold.any():
        return column.decimal if context.known else None
    cell = text.first(twofold)[1]
    mark = "," if "," in cell else "."
    if context.all_shown and not shown and (decimal := _assume_decimal(text, cell, mark)):
        return decimal
    raise AmbiguousError(
        f"{text.cell(twofold)}, where {mark!r} could be a decimal mark or could group "
        "thousands. Give --decimal '.' or --decimal ','."
    )


def _assume_decimal(text: TextColumn, cell: str, mark: str) -> str | None:
    context, column, separator = text.context, text.column, text.context.block.separator
    if context.known and (mark == column.decimal or (column.decimal and context.request.settled)):
        return column.decimal
    if context.known and column.grouped and (mark, separator) != (".", ","):
        return column.decimal
    for numbers in map(read_numbers, context.ahead(column.name) if separator != "," else ()):
        if (shown := np.flatnonzero(np.isnan(numbers.point) != np.isnan(numbers.comma))).size:
            return "," if np.isnan(numbers.point[shown[0]]) else "."
    if separator == "," or "$" in cell or (mark == "." and separator != ";"):
        if mark == ",":
            context.notes.append(
                f"Read the comma in {cell!r} as grouping thousands; "
                "--decimal ',' reads it as a decimal mark."
            )
        return "."
    return None
