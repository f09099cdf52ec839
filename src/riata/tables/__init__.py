"""Files and frames in, typed columns out."""

from riata.tables.description import ColumnDescription, Description, describe
from riata.tables.options import ReadOptions
from riata.tables.reading import Batches, open_batches, read_table
from riata.tables.table import Column, Kind, NameIndex, Table, level_key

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
    "open_batches",
    "read_table",
]
