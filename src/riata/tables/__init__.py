"""Files and frames in, typed columns out."""

from riata.tables.description import ColumnDescription, Description, describe
from riata.tables.levels import level_key, match_levels
from riata.tables.options import ReadOptions
from riata.tables.reading import Batches, open_batches, read_table
from riata.tables.table import Column, Kind, NameIndex, Table

__all__ = [
    "Batches",
    "Column",
    "ColumnDescription",
    "Description",
    "Kind",
    "NameIndex",
    "ReadOptions",
    "Table",
    "describe",
    "level_key",
    "match_levels",
    "open_batches",
    "read_table",
]
