"""Sources whose columns already have types: Parquet files and frames in memory."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.support.threads import split_evenly
from riata.tables.block import Block, Request, unique_names
from riata.tables.formats.files import File
from riata.tables.limits import check_columns
from riata.tables.table import name_key

if TYPE_CHECKING:
    import pandas as pd

# 32 MB of numbers, so that a caller can afford several copies of a batch.
BATCH_CELLS = 4 << 20
# Reads of parts of a larger row group repeat work, so each takes this many batches.
_BATCHES_PER_READ = 4
# A read maps its columns' whole row groups. For large ones, this many reads divide that memory.
_COLUMN_GROUPS = 5


def parquet_blocks(file: File, request: Request, *, whole: bool) -> Iterator[Block]:
    """The rows of a Parquet file, at once or in batches."""
    try:
        scan = pl.scan_parquet(file.path.resolve(), glob=False, hive_partitioning=False)
        headers = scan.collect_schema().names()
        check_columns(len(headers), file.name)
        if request.needed is not None:
            names = enumerate(unique_names(headers)[0])
            wanted = [j for j, name in names if name_key(name) in request.needed]
            # If a column is absent, the message about it should list all that there are.
            if wanted and len(wanted) == len(request.needed) < len(headers):
                scan, headers = scan.select(pl.nth(wanted)), [headers[j] for j in wanted]
        total = scan.select(pl.len()).collect().item()
        step = max(total if whole else BATCH_CELLS // max(len(headers), 1), 1)
        for start, stop, is_small in _reads(scan, total, step):
            rows = stop - start
            columns = _collect(scan.slice(start, rows), headers, not is_small)
            for part in split_evenly(rows, round(rows / step)):
                batch = [column.slice(part.start, part.stop - part.start) for column in columns]
                block = _block(headers, batch, file.name, start + part.start + 1)
                yield replace(block, share=block.height / total)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file.name} is not a readable Parquet file: {reason}") from None


def _reads(scan: pl.LazyFrame, total: int, step: int) -> Iterator[tuple[int, int, bool]]:
    """Ranges of about `step` rows or more, and whether each is made of small, whole row groups.

    A read that ends with a row group decodes no page twice. Polars does not list the groups, but
    it gives a column in one chunk for each. Were it not to, reading would only be slower.
    """
    start, aligned, window = 0, True, step * _BATCHES_PER_READ
    while start < total:
        if aligned and total - start <= step:
            yield start, total, True
            return
        ahead = scan.select(pl.first()).slice(start, window + 1).collect().to_series()
        ends = [start + rows for rows in accumulate(ahead.chunk_lengths()) if 0 < rows <= window]
        stops = [start]
        for end in ends:
            if end - stops[-1] >= step * 2 / 3:
                stops.append(end)
        for stop in stops[1:] or ends[-1:] or [start + window]:
            yield start, stop, aligned and bool(ends) and stop - start <= 2 * step
            start, aligned = stop, bool(ends)


def _collect(scan: pl.LazyFrame, headers: list[str], in_groups: bool) -> list[pl.Series]:
    if not in_groups:
        return scan.collect().get_columns()
    groups = [group for group in np.array_split(range(len(headers)), _COLUMN_GROUPS) if group.size]
    return [column for group in groups for column in scan.select(pl.nth(group.tolist())).collect()]


def frame_block(source: object, first_row: int = 0) -> Block:
    """The rows of a pandas, Polars or Arrow frame, or of a mapping from names to columns."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(source, pandas.DataFrame):
        headers, columns = _from_pandas(source)
    elif isinstance(source, Mapping):
        headers, columns = list(source), [_from_values(values) for values in source.values()]
        if len({len(column) for column in columns}) > 1:
            raise InputError("The columns differ in length.")
    elif isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "__arrow_c_stream__"):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)
        headers, columns = list(frame.columns), frame.get_columns()
    else:
        raise InputError(
            f"Expected a path or a pandas, Polars or Arrow frame, not {type(source).__name__}."
        )
    check_columns(len(headers), "The frame")
    return _block(headers, columns, "the frame", first_row + 1)


def _block(headers: Sequence[object], columns: list[pl.Series], source: str, first: int) -> Block:
    names, notes = unique_names(headers)
    return Block(
        source,
        dict(zip(names, columns, strict=True)),
        len(columns[0]) if columns else 0,
        lambda row: f"row {first + row:,} of {source}",
        tuple(notes),
    )


def _from_pandas(frame: pd.DataFrame) -> tuple[list[object], list[pl.Series]]:
    """Through NumPy, because Polars' own conversion needs pyarrow."""
    index = frame.index
    labels = [name for name in index.names if name is not None and name not in frame.columns]
    pairs = [(name, index.get_level_values(name).to_series()) for name in labels]
    pairs += frame.items()
    headers = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name, _ in pairs]
    return headers, [_from_pandas_column(column) for _, column in pairs]


def _from_pandas_column(column: pd.Series) -> pl.Series:
    dtype = column.dtype
    if getattr(dtype, "tz", None) is not None:
        return _from_values(column.dt.tz_convert(None).to_numpy())
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_values(column.to_numpy())
    if dtype.kind in "iuf" and not column.hasnans:
        return _from_values(column.to_numpy())
    values = column.astype(object).where(column.notna(), None).tolist()
    cells = _from_values(values)
    return cells.cast(pl.String).cast(pl.Categorical) if dtype.name == "category" else cells


def _from_values(values: Sequence[object] | np.ndarray) -> pl.Series:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufmM":
        wide = {"f": "float64", "M": "datetime64[us]", "m": "timedelta64[us]"}
        return pl.Series(values.astype(wide.get(values.dtype.kind, values.dtype), copy=False))
    if np.isscalar(values):
        raise InputError(f"Each column must be a list of values; write [{values!r}] for one row.")
    items = list(values)
    types = set(map(type, items)) - {type(None)}
    if types <= {float, int} and float in types:
        return pl.Series(items, dtype=pl.Float64, strict=False)
    if types in ({str}, {bool}):
        return pl.Series(items)
    return pl.Series([None if item is None else str(item) for item in items], dtype=pl.String)
