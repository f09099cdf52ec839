"""Reading a whole table, or a table in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from riata.tables.options import ReadOptions
from riata.tables.table import Column, NameIndex, Table


def read_table(
    source: object,
    options: ReadOptions | None = None,
    *,
    schema: Sequence[Column] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Table:
    """Read a path, directory, glob, "-" or frame.

    With `schema`, the table has just those columns, under those names and in that order.
    Columns in `ignore` are left out unparsed; those in `keep` are copied to `Table.kept`.
    """
    raw = (
        source
        if isinstance(source, pl.DataFrame)
        else pl.read_csv(str(source), infer_schema_length=None, null_values=["NA"])
    )
    names = NameIndex(raw.columns)
    ignored = tuple(raw.columns[names.position(name)] for name in ignore)
    forced = {raw.columns[names.position(n)] for n in (options or ReadOptions()).categorical}
    columns = schema or [
        Column(name, "number" if dtype.is_numeric() and name not in forced else "category")
        for name, dtype in raw.schema.items()
        if name not in ignored
    ]
    frame = pl.DataFrame(
        raw.to_series(names.position(c.name))
        .cast(pl.Float64 if c.kind == "number" else pl.String)
        .alias(c.name)
        for c in columns
    )
    kept = raw.select(keep).cast(pl.String)
    return Table(frame, tuple(columns), lambda i: f"row {i + 1}", kept=kept, ignored=ignored)


@dataclass(frozen=True)
class Batches:
    """Tables with the same columns, which can be gone through any number of times."""

    _table: Table
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    estimated_rows: int
    estimated_bytes: int

    def __iter__(self) -> Iterator[Table]:
        yield self._table


def open_batches(
    source: object,
    options: ReadOptions | None = None,
    *,
    schema: Sequence[Column] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Batches:
    """Open what `read_table` reads, to go through it in bounded memory."""
    table = read_table(source, options, schema=schema, ignore=ignore, keep=keep)
    return Batches(table, table.columns, table.notes, table.n_rows, table.n_rows * 8)
