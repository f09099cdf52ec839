"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block, some, swap_marks
from riata.tables.formats.files import File
from riata.tables.formats.filler import without_filler
from riata.tables.formats.footer import FOOTER_ROWS, find_footer
from riata.tables.formats.header import HEAD_ROWS, Row, find_layout, names_found
from riata.tables.request import Request
from riata.tables.table import NameIndex

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader


def workbook_block(file: File, request: Request) -> Block:
    """The table on the chosen sheet, or else on the first sheet that holds one."""
    import zlib
    from xml.etree.ElementTree import ParseError
    from zipfile import BadZipFile

    import fastexcel

    from riata.tables.formats.workbook_xml import prepared

    # A model of version 1 that was fitted to a workbook has learnt from fractions.
    schema = request.schema or ()
    fractions = any(c.rules == 1 for c in schema) and all(c.units != "%" for c in schema)
    damage = BadZipFile, zlib.error, ParseError, RuntimeError, EOFError, ValueError
    try:
        content = prepared(file, None if fractions else request.options.decimal or ".")
        name, cells, notes = _choose_sheet(fastexcel.read_excel(content), request, file.name)
    except InputError:
        raise
    except (fastexcel.FastExcelError, *damage):
        raise InputError(
            f"{file.name} is not a readable workbook. If it is a zip archive, unpack it; "
            "if it has a password, save it without."
        ) from None
    source = f"sheet {name!r} of {file.name}"
    head = _rows(cells, 0, HEAD_ROWS + (request.options.header_row or 0))
    layout = find_layout(head, request, source, aligned=False)
    start = min(layout.first_row - 1, cells.height)
    tail = _rows(cells, max(start, cells.height - FOOTER_ROWS), FOOTER_ROWS)
    dropped, footer_notes = find_footer(tail, layout)
    cells = cells[start : cells.height - dropped]
    numbers = np.arange(cells.height) + start + 1
    block = Block(
        source,
        dict(zip(layout.names, cells.get_columns(), strict=True)),
        cells.height,
        lambda row: f"row {numbers[row]:,} of {source}",
        (*notes, *layout.notes, *footer_notes),
        layout.units,
        layout.unnamed,
        repeated=layout.repeated,
    )
    return without_filler(block, numbers, layout, keep_empty=False)[0]


def _choose_sheet(
    book: ExcelReader, request: Request, source: str
) -> tuple[str, pl.DataFrame, list[str]]:
    names, given = book.sheet_names, request.options.sheet
    if given is not None:
        position = NameIndex(names).get(str(given)) if isinstance(given, str) else None
        if position is None and str(given).isdecimal() and 1 <= int(given) <= len(names):
            position = int(given) - 1
        if position is None:
            listed = some([repr(name) for name in names])
            raise InputError(f"{source} has no sheet {given!r}. --sheet may be {listed}.")
        return names[position], _load(book, position, request), []
    sheets = {name: _load(book, position, request) for position, name in enumerate(names)}
    filled = [name for name, cells in sheets.items() if cells.width]
    if not filled:
        raise InputError(f"{source} is empty.")

    def merit(name: str) -> tuple[int, bool]:
        rows = _rows(sheets[name], 0, 50)
        shown = book.load_sheet(name, n_rows=0).visible == "visible" if filled[1:] else True
        tabular = sum("value" in row.looks for row in rows) > max(len(rows) // 3, 1)
        found = max(names_found(row, request.expected) for row in rows)
        return found, shown and tabular and sheets[name].width > 1

    chosen = max(filled, key=merit)
    others = some([repr(name) for name in filled if name != chosen])
    notes = [f"Read sheet {chosen!r}; --sheet chooses {others}."] if others else []
    return chosen, sheets[chosen], notes


def _load(book: ExcelReader, position: int, request: Request) -> pl.DataFrame:
    """A sheet's cells as text, from its first row."""
    sheet = book.load_sheet(position, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width:
        return pl.DataFrame()

    def stacked(dtype: DType) -> pl.Series:
        typed = book.load_sheet(position, header_row=None, skip_rows=0, dtypes=dtype)
        return pl.concat(pl.DataFrame(typed).get_columns())

    text = pl.DataFrame(sheet)
    written, exact = pl.concat(text.get_columns()), stacked("float")
    # The library rounds a number's text to nine decimals, so write those again in full.
    rounded = written.cast(pl.Float64, strict=False) != exact
    cells = exact.cast(pl.String).zip_with(rounded.fill_null(False), written)
    # Times and durations come as dates that count from the last day of 1899.
    as_before = any(c.rules == 1 and c.kind == "date" for c in request.schema or ())
    is_early = written.str.contains(r"^(?:1899-12|1900-..)-.. ..:..:").fill_null(False)
    if is_early.any() and not as_before:
        cells = _as_durations(cells, is_early, stacked("duration"), text.width)
    if request.options.decimal == ",":
        # The option is about text. Only true numbers, not text like them, convert to booleans.
        cells = swap_marks(cells).zip_with(stacked("boolean").is_not_null(), cells)
    height = text.height
    return pl.DataFrame({f"{j}": cells.slice(j * height, height) for j in range(text.width)})


def _as_durations(cells: pl.Series, is_early: pl.Series, spans: pl.Series, width: int) -> pl.Series:
    """Rewrite early dates as 36:00:00, in the columns that have no later ones."""
    is_date = cells.str.contains(r"^[0-9]{4}-..-.. ..:..:").fill_null(False)
    early, dated = (mask.to_numpy().reshape(width, -1) for mask in (is_early, is_date))
    chosen = early & (early == dated).all(axis=1, keepdims=True)
    rows = np.flatnonzero(chosen.ravel() & spans.is_not_null().to_numpy())
    texts = [_clock(span) for span in spans.gather(rows).dt.total_milliseconds()]
    return cells.scatter(rows, pl.Series(texts, dtype=pl.String))


def _clock(milliseconds: int) -> str:
    minutes, rest = divmod(abs(milliseconds), 60_000)
    return f"{'-' * (milliseconds < 0)}{minutes // 60}:{minutes % 60:02}:{rest / 1000:06.3f}"


def _rows(cells: pl.DataFrame, start: int, count: int) -> list[Row]:
    rows = enumerate(cells.slice(start, count).iter_rows(), start + 1)
    return [Row(number, [cell or "" for cell in row]) for number, row in rows]
