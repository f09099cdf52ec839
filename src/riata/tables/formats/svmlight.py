"""The svmlight format: a target, then index:value pairs. The features stay sparse."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block
from riata.tables.formats.files import Chunk
from riata.tables.limits import MAX_SPARSE_COLUMNS, check_columns
from riata.tables.table import Column

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def is_svmlight(first: Chunk) -> bool:
    """Whether the first lines are a number followed by pairs. A time, such as 9:30, is no pair."""
    if b":" not in first.data[: 1 << 16]:
        return False
    lines = [line.partition(b"#")[0].split()[:50] for line in first.data[: 1 << 16].split(b"\n")]
    lines = [tokens for tokens in lines[:-1] or lines if tokens]
    # A row of zeros is its target alone, and any number of them may come first.
    lines = lines[: next((i for i, tokens in enumerate(lines) if tokens[1:]), 0) + 3]
    pairs = [token for tokens in lines for token in tokens[1:]]
    return (
        bool(pairs)
        and all(re.fullmatch(rb"[-+]?[0-9.]+([eE][-+]?[0-9]+)?", tokens[0]) for tokens in lines)
        and 2 * sum(bool(re.fullmatch(rb"(qid|[0-9]+):[^:]*", p)) for p in pairs) > len(pairs)
    )


class SparseRows:
    """The target `y`, any `qid`, and the features `x1`, `x2`, … numbered as in the file."""

    def __init__(self, chunks: Iterable[tuple[str, Chunk]]) -> None:
        sources, rows, entries, height = [], [], [], 0
        for part, (source, chunk) in enumerate(chunks):
            labels, pairs = _parse(chunk, source)
            sources.append(source)
            rows.append(labels.with_columns(part=part))
            entries.append(pairs.with_columns(pl.col("row") + height))
            height += labels.height
        labels, self._pairs = pl.concat(rows), pl.concat(entries)
        cells = {"y": labels["y"]} | ({"qid": labels["qid"]} if labels["qid"].count() else {})
        lines, parts = labels["line"], labels["part"]
        self.block = Block(
            sources[0], cells, height, lambda row: f"line {lines[row]:,} of {sources[parts[row]]}"
        )

    def all_columns(self) -> list[Column]:
        """A column for each index up to the largest."""
        indices = self._pairs["index"].to_numpy()
        first, last = int(indices.min(initial=1)), int(indices.max(initial=0))
        check_columns(last, self.block.source, MAX_SPARSE_COLUMNS)
        return [Column(f"x{index}", "sparse") for index in range(first, last + 1)]

    def matrix(self, columns: Sequence[Column]) -> csr_array:
        """The given features, in that order. One that the file never mentions is zero."""
        from scipy.sparse import csr_array

        wanted = pl.Series([column.name for column in columns], dtype=pl.String)
        indices = wanted.str.strip_prefix("x").cast(pl.Int64, strict=False)
        places = pl.DataFrame({"index": indices}).with_row_index("column")
        pairs = self._pairs.join(places, on="index", maintain_order="left")
        where = (
            pairs["row"].to_numpy().astype(np.int32),
            pairs["column"].to_numpy().astype(np.int32),
        )
        shape = (self.block.height, len(columns))
        matrix = csr_array((pairs["value"].to_numpy(writable=True), where), shape=shape)
        if matrix.nnz < pairs.height:
            row, index = pairs.filter(pl.struct("row", "index").is_duplicated()).row(0)[:2]
            raise InputError(f"Index {index} occurs twice on {self.block.row_name(row)}. Keep one.")
        return matrix


def _parse(chunk: Chunk, source: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each row's line, target and qid; and each pair's row, index and value."""
    text, token = pl.col("text"), pl.col("token")
    rows = (
        pl.DataFrame({"text": chunk.data.decode().split("\n")})
        .with_row_index("line", chunk.first_line)
        .with_columns(text.str.replace("#.*", "").str.replace_all("\t", " ").str.strip_chars())
        .filter(text != "")
        .with_row_index("row")
        .with_columns(tokens=text.str.split(" "))
    )
    pairs = (
        rows.filter(pl.col("tokens").list.len() > 1)
        .select("row", "line", token=pl.col("tokens").list.slice(1))
        .explode("token")
        .filter((token != "") & ~token.str.starts_with("qid:"))
        .with_columns(
            index=token.str.splitn(":", 2).struct[0].cast(pl.Int64, strict=False),
            value=token.str.splitn(":", 2).struct[1].cast(pl.Float64, strict=False),
        )
    )
    bad = pairs.filter(~((pl.col("index") >= 0) & pl.col("value").is_finite()).fill_null(False))
    if bad.height:
        raise InputError(
            f"Line {bad['line'][0]:,} of {source} has {bad['token'][0][:40]!r} where svmlight "
            "needs index:value, with a finite value. Correct the line."
        )
    labels = rows.select(
        "line", y=pl.col("tokens").list.first(), qid=text.str.extract(r" qid:(\S+)")
    )
    return labels, pairs.select("row", "index", "value")
