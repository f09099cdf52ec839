"""Frames in memory, whose columns already have types."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block, as_labels, repeated_names, unique_names
from riata.tables.limits import check_columns

if TYPE_CHECKING:
    import pandas as pd

# Arrow types that Polars has no equal of: pandas' own, and zones that are no whole hour from UTC.
NEEDS_PANDAS = r"pandas\.(?:period|interval)|[-+][0-9]{2}:(?:[1-5][0-9]|0[1-9])"

_Columns = tuple[list[object], list[pl.Series]]


def is_dask_frame(source: object) -> bool:
    """Without importing Dask."""
    return hasattr(source, "__dask_graph__") and hasattr(source, "columns")


def pandas_index(source: Any) -> Any:
    """The labels of the rows of a pandas or Dask frame or a lone Series. Otherwise None."""
    if (pandas := sys.modules.get("pandas")) is None:
        return None
    if isinstance(source, pandas.Series):
        return pandas.Index([0 if source.name is None else source.name], tupleize_cols=False)
    if is_dask_frame(source):
        return source.index.compute()
    return source.index if isinstance(source, pandas.DataFrame) else None


def frame_blocks(source: Any, first_row: int, name: str = "the frame") -> Iterator[Block]:
    """The rows of a frame or a mapping, or a lone row. A Dask frame gives a part at a time."""
    if not is_dask_frame(source):
        yield typed_block(*_columns(source, name), name, first_row)
        return
    parts = source.to_delayed()
    for part in parts:
        block = typed_block(*_columns(part.compute(), name), name, first_row)
        first_row += block.height
        yield replace(block, share=1 / len(parts), cut_above=len(parts) > 1)


def typed_block(
    headers: Sequence[object], columns: list[pl.Series], source: str, first_row: int
) -> Block:
    """A block of columns that have types, after `first_row` others."""
    check_columns(len(headers), source)
    names, notes = unique_names(headers)
    return Block(
        source,
        dict(zip(names, columns, strict=True)),
        len(columns[0]) if columns else 0,
        lambda row: f"row {first_row + row + 1:,} of {source}",
        tuple(notes),
        typed=True,
        repeated=repeated_names(headers, names) if notes else frozenset(),
    )


def _columns(source: Any, name: str) -> _Columns:
    try:
        return _convert(source)
    except InputError:
        raise
    except (pl.exceptions.PolarsError, TypeError, ValueError, OverflowError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {name}: {reason}") from None


def _convert(source: Any) -> _Columns:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(source, pandas.DataFrame):
        return _from_pandas(source)
    if pandas is not None and isinstance(source, pandas.Series):
        return _from_row(list(source.items()))
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if isinstance(source, list) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _from_mapping({name: [row.get(name) for row in source] for name in names})
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        frame = source.collect() if isinstance(source, pl.LazyFrame) else source
    elif hasattr(source, "__arrow_c_stream__"):
        if hasattr(source, "to_pandas") and re.search(NEEDS_PANDAS, _arrow_types(source)):
            return _from_pandas(source.to_pandas())
        frame = pl.DataFrame(source)
    else:
        raise InputError(
            "Expected a path, a dict, or a pandas, Polars, Arrow or Dask frame, "
            f"not {type(source).__name__}."
        )
    for column in frame:
        if type(column.dtype).__name__ == "Extension":
            raise InputError(
                f"Column {column.name!r} has a type that Polars only carries, {column.dtype}. "
                "Give the file or the pandas frame that it came from."
            )
    return list(frame.columns), frame.get_columns()


def _arrow_types(table: Any) -> str:
    fields = getattr(table, "schema", ())
    return " ".join(f"{getattr(f, 'type', '')} {getattr(f, 'metadata', '')}" for f in fields)


def _from_mapping(source: Mapping[object, Any]) -> _Columns:
    single = [isinstance(v, str | bytes) or not np.iterable(v) for v in source.values()]
    if all(single):
        return _from_row(list(source.items()))
    columns = [] if any(single) else [_from_values(values) for values in source.values()]
    if len({len(column) for column in columns}) != 1:
        raise InputError(
            "The columns differ in length. Give each a list of the same length, or each one value."
        )
    return list(source), columns


def _from_row(cells: list[tuple[object, object]]) -> _Columns:
    return [name for name, _ in cells], [_from_values([value]) for _, value in cells]


def _from_pandas(frame: pd.DataFrame) -> _Columns:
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
        return _from_zoned(column)
    if dtype.name.startswith("period["):
        return _from_values(column.dt.start_time.to_numpy())
    if dtype.name == "category":
        levels = as_labels(_from_values(dtype.categories.tolist()))
        codes = pl.Series(column.cat.codes.to_numpy())
        return levels.gather(codes.replace(-1, None)).cast(pl.Categorical)
    is_plain = isinstance(dtype, np.dtype) and dtype.kind != "O"
    if is_plain or (dtype.kind in "iuf" and not column.hasnans):
        return _from_values(column.to_numpy())
    return _from_values(column.astype(object).where(column.notna(), None).tolist())


def _from_zoned(column: pd.Series) -> pl.Series:
    utc = _from_values(column.dt.tz_convert(None).to_numpy())
    try:
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(str(column.dtype.tz))
    except pl.exceptions.PolarsError:  # The zone has no name, so each time carries its offset.
        local = _from_values(column.dt.tz_localize(None).to_numpy())
    minutes = (local - utc).dt.total_minutes()
    spelt = {
        m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}"
        for m in minutes.unique().drop_nulls()
    }
    offsets = minutes.replace_strict(spelt, default=None, return_dtype=pl.String)
    return local.dt.to_string("%Y-%m-%dT%H:%M:%S%.f") + offsets


def _from_values(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(values, pandas.Series | pandas.Index | pandas.Categorical):
        return _from_pandas_column(pandas.Series(values))
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biufmM":
        wide = {"f": "float64", "M": "datetime64[us]", "m": "timedelta64[us]"}
        return pl.Series(values.astype(wide.get(values.dtype.kind, values.dtype), copy=False))
    items = list(values)
    types = set(map(type, items)) - {type(None)}
    if types not in ({str}, {bool}, {float}):
        items = [_plain(item) for item in items]
        types = set(map(type, items)) - {type(None)}
    if types <= {float, int} and float in types:
        return pl.Series(items, dtype=pl.Float64, strict=False)
    if types in ({str}, {bool}, {timedelta}):
        return pl.Series(items)
    return pl.Series([None if item is None else str(item) for item in items], dtype=pl.String)


def _plain(item: Any) -> object:
    """A value of NumPy or pandas as one of Python's own, and any kind of gap as None."""
    kind = type(item).__name__
    if kind in ("NAType", "NaTType") or (isinstance(item, float | np.generic) and item != item):
        return None
    if kind == "Period":
        return item.start_time
    if kind == "Timedelta":
        return item.to_pytimedelta()
    if isinstance(item, np.datetime64 | np.timedelta64):
        return item.astype(f"{kind}[us]").item()
    return item.item() if isinstance(item, np.generic) else item
