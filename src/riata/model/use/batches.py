"""New rows in batches, and results as a frame or as CSV."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from riata.model.display.spreadsheet import as_cells
from riata.model.options import Names, as_names
from riata.support import progress
from riata.support.forks import check_polars_runs
from riata.tables import Column, ReadOptions, Table, open_batches
from riata.tables.formats.frames import pandas_index

OnNote = Callable[[str], None] | None
# Small pieces of CSV reuse one another's memory, which is a fifth faster than growing a large one.
# But each piece costs a call for every column, so it needs some rows.
_PIECE_CELLS, _FEWEST_PIECE_ROWS = 250_000, 1000


@dataclass(frozen=True)
class NewRows:
    """A path or a frame, and how to read it. `on_note` hears each note once."""

    data: object
    options: ReadOptions
    keep: Names = ()
    on_note: OnNote = None

    @classmethod
    def of(
        cls, data: object, reading: Mapping[str, Any], keep: Names, on_note: OnNote, *others: str
    ) -> Self:
        """`others` are the caller's own keywords, one of which a misspelt one may mean."""
        own = [name for name in (*others, "keep", "on_note") if name not in reading]
        options = ReadOptions.from_keywords(reading, own)
        return cls(data, options, keep, on_note)

    def batches(self, columns: Iterable[Column], doing: str) -> Iterator[Table]:
        """With these columns; of two with one name, the first. `doing` labels the progress."""
        check_polars_runs()
        schema: dict[str, Column] = {}
        for column in columns:
            schema.setdefault(column.name, column)
        done, noted, keep = 0, set[str](), as_names(self.keep)
        batches = open_batches(self.data, self.options, schema=[*schema.values()], keep=keep)
        for table in batches:
            for note in table.notes:
                if self.on_note is not None and note not in noted:
                    self.on_note(note)
            noted.update(table.notes)
            yield table
            done += table.n_rows
            progress.report(doing, done, max(done, batches.estimated_rows))


def as_frame(pieces: Iterable[pl.DataFrame], data: object, same_rows: bool = True) -> Any:
    """A pandas frame with the index of `data` if that has one, and otherwise a Polars frame."""
    whole = pl.concat(pieces)
    if (index := pandas_index(data)) is None:
        return whole
    index = index if same_rows else None
    return sys.modules["pandas"].DataFrame({c.name: c.to_numpy() for c in whole}, index=index)


def as_csv(pieces: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    for place, frame in enumerate(pieces):
        if place == 0:
            names = pl.DataFrame([as_cells(pl.Series(frame.columns))])
            yield names.transpose().write_csv(include_header=False).encode()
        texts = (as_cells(c).replace("", None) for c in frame.select(pl.col(pl.String)))
        rows = max(_PIECE_CELLS // frame.width, _FEWEST_PIECE_ROWS)
        for part in frame.with_columns(texts).iter_slices(rows):
            piece = io.BytesIO()
            part.write_csv(piece, include_header=False)
            yield piece.getvalue()


def apart_from(names: Sequence[str], taken: Iterable[str], mark: str) -> list[str]:
    """Column names for an output, with `mark` added to those that it has already."""
    used, distinct = set(taken), []
    for name in names:
        while name in used:
            name += mark
        used.add(name)
        distinct.append(name)
    return distinct
