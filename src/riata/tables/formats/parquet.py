"""Parquet files, at once or in batches."""

import base64
import binascii
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.support.threads import split_evenly
from riata.tables.block import Block, unique_names
from riata.tables.formats.files import File
from riata.tables.formats.frames import NEEDS_PANDAS, frame_blocks, typed_block
from riata.tables.limits import check_columns
from riata.tables.request import Request
from riata.tables.table import name_key

# 32 MB of numbers, so that a caller can afford several copies of a batch.
BATCH_CELLS = 4 << 20
# Each row also has a fold, a weight, scores and so on, so a narrow table counts as this wide.
_FEWEST_COLUMNS = 16
# Reads of parts of a larger row group repeat work, so each takes this many batches.
_BATCHES_PER_READ = 4
# A read maps its columns' whole row groups. For large ones, this many reads divide that memory.
_COLUMN_GROUPS = 5


def parquet_blocks(file: File, request: Request, *, whole: bool) -> Iterator[Block]:
    """The rows of a Parquet file, at once or in batches."""
    try:
        arrow_schema = pl.read_parquet_metadata(file.path.resolve()).get("ARROW:schema", "")
        scan = pl.scan_parquet(file.path.resolve(), glob=False, hive_partitioning=False)
        is_unusual = re.search(NEEDS_PANDAS.encode(), base64.b64decode(arrow_schema))
        if is_unusual or (not arrow_schema and _has_overflowed_times(scan)):
            yield from _through_pandas(file)
            return
        headers = scan.collect_schema().names()
        check_columns(len(headers), file.name)
        if request.needed is not None:
            names = enumerate(unique_names(headers)[0])
            wanted = [j for j, name in names if name_key(name) in request.needed]
            # If a column is absent, the message about it should list all that there are.
            if wanted and len(wanted) == len(request.needed) < len(headers):
                scan, headers = scan.select(pl.nth(wanted)), [headers[j] for j in wanted]
        total = scan.select(pl.len()).collect().item()
        step = max(total if whole else BATCH_CELLS // max(len(headers), _FEWEST_COLUMNS), 1)
        for start, stop, is_small in _reads(scan, total, step):
            rows = stop - start
            columns = _collect(scan.slice(start, rows), headers, not is_small)
            for part in split_evenly(rows, round(rows / step)):
                batch = [column.slice(part.start, part.stop - part.start) for column in columns]
                block = typed_block(headers, batch, file.name, start + part.start)
                yield _placed(block, start + part.start, total)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, binascii.Error) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{file.name} is not a readable Parquet file: {reason}") from None


def _placed(block: Block, start: int, total: int) -> Block:
    below = start + block.height < total
    return replace(block, share=block.height / total, cut_above=start > 0, cut_below=below)


def _has_overflowed_times(scan: pl.LazyFrame) -> bool:
    """Polars reads Spark's INT96 times as nanoseconds, which span only the years 1677 to 2262.

    Spark keeps microseconds, so the overflow shows as further digits.
    """
    fine = pl.Datetime("ns", None)
    places = [j for j, dtype in enumerate(scan.collect_schema().dtypes()) if dtype == fine]
    odd = (pl.nth(places).to_physical() % 1000 != 0).any()
    return bool(places) and any(scan.select(odd).collect(engine="streaming").row(0))


def _through_pandas(file: File) -> Iterator[Block]:
    try:
        import pandas  # noqa: F401
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(
            f"{file.name} holds periods, intervals, a time zone such as +05:30 or far-off times, "
            "which need pandas to read. Run: pip install pandas pyarrow"
        ) from None
    try:
        with parquet.ParquetFile(file.path, coerce_int96_timestamp_unit="us") as source:
            start, step = 0, max(BATCH_CELLS // source.metadata.num_columns, 1)
            for batch in source.iter_batches(step):
                block = next(frame_blocks(batch, start, file.name))
                yield _placed(block, start, source.metadata.num_rows)
                start += block.height
    except ArrowException as error:
        raise InputError(f"{file.name} is not a readable Parquet file: {error}") from None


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
