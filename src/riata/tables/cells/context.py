"""What the columns of one block share while they are read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import polars as pl

from riata.support.errors import InputError
from riata.tables.block import Block
from riata.tables.request import Request

# Gives a column's cells in each later batch of the source.
Later = Callable[[str], Iterable[pl.Series]]


class AmbiguousError(InputError):
    """A column has two readings. Another column of the same table may yet settle it."""


@dataclass
class Context:
    """The block being read, and the conventions that its columns have shown so far.

    Attributes:
        later: To look ahead with, where this block does not show a convention.
        all_shown: Every column has had its turn to show one.
    """

    block: Block
    request: Request
    later: Later | None = None
    decimals: set[str] = field(default_factory=set)
    date_orders: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    all_shown: bool = False

    @property
    def known(self) -> bool:
        """Whether the columns' kinds were given, rather than found from their cells."""
        return self.request.schema is not None

    @property
    def before(self) -> str:
        """Where the given conventions come from, for a message."""
        return "in the training table" if self.request.scoring else "in earlier rows"

    def ahead(self, name: str) -> Iterable[pl.Series]:
        """A column's distinct texts in each later batch."""
        for cells in self.later(name) if self.later else ():
            if cells.dtype == pl.String:
                yield cells.alias("").drop_nulls().unique().str.strip_chars()
