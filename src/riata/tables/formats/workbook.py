"""Excel workbooks."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block, Request, filler_rows, some, swap_marks
from riata.tables.formats.files import File
from riata.tables.formats.footer import FOOTER_ROWS, find_footer
from riata.tables.formats.header import HEAD_ROWS, Row, find_layout, names_found
from riata.tables.limits import MAX_IMPLIED_CELLS, check_expansion
from riata.tables.table import NameIndex

if TYPE_CHECKING:
    from fastexcel import DType, ExcelReader


def workbook_block(file: File, request: Request) -> Block:
    """The table on the chosen sheet, or else on the first sheet that holds one."""
    import zipfile
    import zlib

    import fastexcel

    try:
        if zipfile.is_zipfile(file.path):
            _check_size(file)
        book = fastexcel.read_excel(file.path.read_bytes())
        name, cells, notes = _choose_sheet(book, request, file.name)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError):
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
    filler = filler_rows(cells.get_columns(), layout.headers)
    numbers = np.flatnonzero(~filler) + start + 1
    columns = cells.filter(pl.Series(~filler)).get_columns()
    return Block(
        source,
        dict(zip(layout.names, columns, strict=True)),
        len(numbers),
        lambda row: f"row {numbers[row]:,} of {source}",
        (*notes, *layout.notes, *footer_notes),
        layout.units,
        layout.unnamed,
    )


def _check_size(file: File) -> None:
    """A sheet is held as a full rectangle, so one far-off cell can exhaust memory."""
    import zipfile

    with zipfile.ZipFile(file.path) as archive:
        check_expansion(file.size, sum(part.file_size for part in archive.infolist()), file.name)
        for part in archive.namelist():
            if "worksheets/" not in part or not part.endswith(".xml"):
                continue
            xml = archive.read(part)
            letters = set(re.findall(rb' r="([A-Z]{1,3})\d+"[^<>/]*>', xml))
            end = xml.rfind(b"</c>")
            last = re.match(rb' r="[A-Z]*(\d{1,9})', xml[max(xml.rfind(b' r="', 0, end), 0) :])
            widest = max(letters, key=lambda name: (len(name), name), default=b"")
            width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(widest)))
            if last and width * int(last[1]) > MAX_IMPLIED_CELLS:
                raise InputError(
                    f"A sheet of {file.name} reaches to cell {widest.decode()}{int(last[1])}; the "
                    f"limit is {MAX_IMPLIED_CELLS:,} cells. Clear stray cells, or save it as CSV."
                )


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
        return names[position], _load(book, position, request.options.decimal), []
    sheets = {
        name: _load(book, position, request.options.decimal) for position, name in enumerate(names)
    }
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


def _load(book: ExcelReader, position: int, decimal: str | None) -> pl.DataFrame:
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
    if decimal == ",":
        # The option is about text. Only true numbers, not text like them, convert to booleans.
        cells = swap_marks(cells).zip_with(stacked("boolean").is_not_null(), cells)
    height = text.height
    return pl.DataFrame({f"{j}": cells.slice(j * height, height) for j in range(text.width)})


def _rows(cells: pl.DataFrame, start: int, count: int) -> list[Row]:
    rows = enumerate(cells.slice(start, count).iter_rows(), start + 1)
    return [Row(number, [cell or "" for cell in row]) for number, row in rows]
