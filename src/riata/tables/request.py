"""What a source is asked for."""

from dataclasses import dataclass
from functools import cached_property

from riata.tables.options import ReadOptions
from riata.tables.table import Column, name_key


@dataclass(frozen=True)
class Request:
    """The arguments of one reading.

    Attributes:
        options: The user's.
        schema: The columns to read, if they are known. Otherwise their cells decide.
        ignore, keep: Columns to leave out unparsed, and to copy as they were written.
        labels: Columns that are categories, though their spellings merge as usual.
        expected: The name keys of columns that should be there; they give the header away.
        scoring: The schema is another table's. A row of bare separators is then a record.
        settled: An earlier batch of this source fixed the schema's conventions.
    """

    options: ReadOptions
    schema: tuple[Column, ...] | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    expected: frozenset[str] = frozenset()
    scoring: bool = False
    settled: bool = False

    @cached_property
    def known(self) -> dict[str, Column]:
        """The schema's columns by name key."""
        return {name_key(column.name): column for column in self.schema or ()}

    @cached_property
    def as_text(self) -> frozenset[str]:
        """The name keys of the columns whose spelling must survive."""
        spelt = [column.name for column in self.schema or () if column.kind == "category"]
        return frozenset(
            map(name_key, [*spelt, *self.keep, *self.labels, *self.options.categorical])
        )

    @cached_property
    def needed(self) -> frozenset[str] | None:
        """The name keys of all the columns that will be used, if known."""
        return None if self.schema is None else frozenset([*self.known, *map(name_key, self.keep)])
