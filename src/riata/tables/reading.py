"""Reading a whole table, or a table in batches."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block, join_blocks
from riata.tables.cells.context import Later
from riata.tables.cells.conversion import convert
from riata.tables.formats.delimited import delimited_blocks
from riata.tables.formats.files import File, find_files, read_chunks
from riata.tables.formats.labelled import labelled_block, labelled_format
from riata.tables.formats.svmlight import SparseRows, is_svmlight
from riata.tables.options import ReadOptions
from riata.tables.request import Request
from riata.tables.table import Column, NameIndex, Table, name_key
from riata.tables.totals import without_totals

# A table that would take more memory than this is streamed. Fitting takes a few times as much.
MOST_HELD_BYTES = 256 << 20


def read_table(
    source: object,
    options: ReadOptions | None = None,
    *,
    schema: Sequence[Column] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    expect: Sequence[str] = (),
    labels: Sequence[str] = (),
    first_row: int | None = None,
) -> Table:
    """Read a file, directory, glob, "-" for standard input, or frame.

    With `schema`, the table has just those columns, under those names and in that order.
    Columns in `ignore` are left out unparsed; those in `keep` are copied to `Table.kept`.
    Names in `expect`, such as the target's, help to tell the header from rows that look like one.
    Columns in `labels` are categories whatever they hold.
    A frame that is part of a larger one gives its `first_row`, and the schema of that one.
    """
    request = _request(options, schema, ignore, keep, expect, labels)
    if first_row is not None and schema is not None:
        request = replace(request, scoring=False, settled=True)
    return _Source(source, request, first_row or 0).read()


def open_batches(
    source: object,
    options: ReadOptions | None = None,
    *,
    schema: Sequence[Column] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    expect: Sequence[str] = (),
    labels: Sequence[str] = (),
) -> "Batches":
    """Open what `read_table` reads, to go through it in bounded memory."""
    return Batches(_Source(source, _request(options, schema, ignore, keep, expect, labels)))


def _request(
    options: ReadOptions | None,
    schema: Sequence[Column] | None,
    ignore: Sequence[str],
    keep: Sequence[str],
    expect: Sequence[str],
    labels: Sequence[str],
) -> Request:
    given = (
        (names,) if isinstance(names, str) else tuple(names) for names in (ignore, keep, labels)
    )
    ignored, kept, labelled = given
    expected = frozenset(map(name_key, [*expect, *(column.name for column in schema or ())]))
    columns = None if schema is None else tuple(schema)
    return Request(
        options or ReadOptions(), columns, ignored, kept, labelled, expected, schema is not None
    )


class Batches:
    """Tables with the same columns, which can be gone through any number of times.

    The first batch fixes the columns' kinds and conventions. A later cell that does not fit raises
    an InputError that names its row. Batches may spell a level differently: use `match_levels`.
    Frames, sheets and svmlight files come as one batch each.

    Attributes:
        first: The first batch.
        is_whole: Whether that is the only one.
        columns: Those of every batch.
        notes: Those of the first batch. Later batches carry their own.
        estimated_rows: Judged from the first batch and the sizes of the files.
        estimated_bytes: About the memory that the whole table would take.
    """

    def __init__(self, source: "_Source") -> None:
        self._source = source
        blocks = source.blocks(source.request, whole=False)
        block, is_only = next(blocks), next(blocks, None) is None
        if isinstance(block, SparseRows):
            first, share = source.sparse_table(block), 1.0
        else:
            first = _table(block, source.request, None if is_only else source.later_cells)
            share = block.share
            marks = (
                {block.decimal} if block.decimal else {c.decimal for c in first.columns} - {None}
            )
            source.decimal = marks.pop() if len(marks) == 1 and not source.request.scoring else None
        self._whole = first if is_only else None
        self._ignored, share = first.ignored, 1.0 if self._whole else min(share, 1.0)
        self.is_whole = self._whole is not None
        # A copy, since the batch may be a view that keeps a much larger read alive.
        self.first = self._whole or replace(first, frame=first.frame[np.arange(first.frame.height)])
        self.columns, self.notes = first.columns, first.notes
        self.estimated_rows = round(first.n_rows / share)
        sparse = first.sparse
        held = first.frame.estimated_size() + (0 if sparse is None else 12 * sparse.nnz)
        self.estimated_bytes = round(held / share)

    @property
    def can_be_held(self) -> bool:
        """Whether to `read` the table rather than go through its batches."""
        return self.fits_with(0)

    def fits_with(self, bytes_per_row: int) -> bool:
        """Whether it can be held beside so much more for each row."""
        extra = bytes_per_row * self.estimated_rows
        return self.is_whole or self.estimated_bytes + extra <= MOST_HELD_BYTES

    def __iter__(self) -> Iterator[Table]:
        if self._whole:
            yield self._whole
            return
        for number, table in enumerate(_Run(self._source, self.columns, self._ignored)):
            yield table if number else replace(table, notes=self.notes)

    def by_file(self) -> list[Iterable[Table]]:
        """The batches of each file, as small objects that another process can go through."""
        runs: list[Iterable[Table]] = []
        for file in [file for file in self._source.files if file.size]:
            source = copy(self._source)
            source.files = [replace(file, path=file.path.resolve())]
            runs.append(_Run(source, self.columns, self._ignored))
        return runs

    def read(self) -> Table:
        """The whole table, as `read_table` gives it, without opening the source again."""
        return self._whole or self._source.read()


@dataclass(frozen=True)
class _Run:
    source: "_Source"
    columns: tuple[Column, ...]
    ignored: tuple[str, ...]

    def __iter__(self) -> Iterator[Table]:
        request = replace(self.source.request, schema=self.columns, settled=True)
        for block in self.source.blocks(request, whole=False, may_be_empty=True):
            if isinstance(block, SparseRows):
                raise InputError("svmlight files cannot be read together with other tables.")
            yield replace(_table(block, request), ignored=self.ignored)


def _table(block: Block, request: Request, later: Later | None = None) -> Table:
    if any(column.kind == "sparse" for column in request.schema or ()):
        raise InputError(f"The columns are those of an svmlight file; {block.source} is not one.")
    return convert(block, request, later)


class _Source:
    """Where the rows come from, and what is wanted of them.

    `decimal` is the mark that its first batch showed, for the files that show none.
    """

    def __init__(self, source: object, request: Request, first_row: int = 0) -> None:
        self.source, self.request, self.first_row = source, request, first_row
        self.decimal: str | None = None
        with _file_errors():
            self.files = find_files(source) if isinstance(source, str | os.PathLike) else []

    def read(self) -> Table:
        blocks = []
        for block in self.blocks(self.request, whole=True):
            if isinstance(block, SparseRows):
                return self.sparse_table(block)
            blocks.append(block)
        return _table(join_blocks(blocks), self.request)

    def later_cells(self, name: str) -> Iterator[pl.Series]:
        """A column's cells in each block after the first."""
        for block in islice(self.blocks(self.request, whole=False), 1, None):
            if isinstance(block, Block) and (j := NameIndex(block.cells).get(name)) is not None:
                yield list(block.cells.values())[j]

    def sparse_table(self, rows: SparseRows) -> Table:
        schema, ignore = self.request.schema, self.request.ignore
        if schema is None:
            features, dense = rows.all_columns(), None
            names = [*rows.block.cells, *(column.name for column in features)]
            index = NameIndex(names if ignore else ())
            ignored = [names[j] for j in index.positions(ignore)]
            features = [column for column in features if column.name not in ignored]
        else:
            features, ignored = [column for column in schema if column.kind == "sparse"], []
            dense = tuple(column for column in schema if column.kind != "sparse")
        unwanted = tuple(name for name in ignored if name in rows.block.cells)
        table = convert(rows.block, replace(self.request, schema=dense, ignore=unwanted))
        columns = (*table.columns, *features)
        return replace(table, columns=columns, sparse=rows.matrix(features), ignored=tuple(ignored))

    def blocks(
        self, request: Request, *, whole: bool, may_be_empty: bool = False
    ) -> Iterator[Block | SparseRows]:
        """The blocks that have rows, each with its share of the whole source."""
        found = False
        if not self.files:
            from riata.tables.formats.frames import frame_blocks

            for block in frame_blocks(self.source, self.first_row):
                if block.height:
                    found = True
                    yield _records(block, request)
            if not found:
                raise InputError("The frame has no rows.")
            return
        with _file_errors():
            total = max(sum(file.size for file in self.files), 1)
            for file in [file for file in self.files if file.size] or self.files:
                for part in self._file_blocks(file, request, whole):
                    if isinstance(part, SparseRows):
                        if found:
                            raise InputError(f"{file.name} is svmlight, unlike the other files.")
                        yield part
                        return
                    if part.height:
                        found = True
                        part, follows = _records(part, request), part.separator not in (None, ",")
                        yield replace(
                            part,
                            cells=_with_partition(part, file),
                            notes=(*file.notes, *part.notes),
                            share=part.share * file.size / total,
                            decimal=part.decimal or (self.decimal if follows else None),
                        )
        if not found and not may_be_empty:
            raise InputError(f"{self.files[0].name} has a header but no data rows.")

    def _file_blocks(
        self, file: File, request: Request, whole: bool
    ) -> Iterator[Block | SparseRows]:
        with file.path.open("rb") as stream:
            magic = stream.read(4)
        if magic == b"PAR1" and not file.name.lower().endswith((".csv", ".tsv", ".txt")):
            from riata.tables.formats.parquet import parquet_blocks

            yield from parquet_blocks(file, request, whole=whole)
        elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            from riata.tables.formats.workbook import workbook_block

            yield workbook_block(file, request)
        elif form := labelled_format(file, magic):
            yield labelled_block(file, form, request)
        else:
            chunks = read_chunks(file, request.options.encoding)
            first = next(chunks)
            if request.options.separator is None and is_svmlight(first):
                later = self.files[self.files.index(file) + 1 :]
                rest = (
                    (f.name, c) for f in later for c in read_chunks(f, request.options.encoding)
                )
                yield SparseRows(chain(((file.name, c) for c in chain([first], chunks)), rest))
            else:
                yield from delimited_blocks(first, chunks, file.name, request)


def _records(block: Block, request: Request) -> Block:
    """Totals reach a typed source only from a spreadsheet, so never one that comes in batches.
    One to score keeps them, as its predictions must line up with its rows."""
    is_kept = block.typed and (request.scoring or block.cut_above or block.cut_below)
    return block if is_kept else without_totals(block)


def _with_partition(block: Block, file: File) -> dict[str, pl.Series]:
    """Folders such as year=2024 stand for a column that the files inside leave out."""
    extra = {name: value for name, value in file.partition.items() if name not in block.cells}
    return block.cells | {n: pl.repeat(v, block.height, eager=True) for n, v in extra.items()}


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the table: {reason}") from None
    except OSError as error:
        name = error.filename or "the file"
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
