"""The columns that weigh, group and order the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from riata.model.options import FitOptions, flag
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.support.text import counted
from riata.tables import Table

_WEIGHTLESS = "of zero weight"


def named_roles(options: FitOptions) -> dict[str, str]:
    """The name given for each role that is in use."""
    named = {"weights": options.weights, "groups": options.groups, "time": options.time}
    for role, name in named.items():
        if name is not None and not isinstance(name, str):
            raise InputError(f"{role} must be the name of a column, not a {type(name).__name__}.")
    return {role: name for role, name in named.items() if name is not None}


@dataclass(frozen=True)
class Roles:
    """Each is a column's name as the table spells it."""

    target: str
    weights: str | None = None
    groups: str | None = None
    time: str | None = None

    @classmethod
    def of(cls, table: Table, target: str, options: FitOptions) -> Self:
        target = table.find(target).name
        found = {role: table.find(name) for role, name in named_roles(options).items()}
        for role, column in found.items():
            if column.name == target or column.kind == "sparse":
                raise InputError(f"{flag(role)} cannot be {column.name!r}. Give it its own column.")
        return cls(target, **{role: column.name for role, column in found.items()})

    def usable(self, table: Table) -> tuple[Table, dict[str, int]]:
        """Without the rows that have no target or no weight; and how many went, by reason."""
        if table.find(self.target).kind == "sparse":
            return table, {}
        labelled = _only(table, table.frame.get_column(self.target).is_not_null().to_numpy())
        weighted = _only(labelled, self.row_weights(labelled) > 0)
        return weighted, {
            f"with no {self.target}": table.n_rows - labelled.n_rows,
            _WEIGHTLESS: labelled.n_rows - weighted.n_rows,
        }

    def account(self, rows: int, left_out: Mapping[str, int]) -> list[str]:
        """Notes on the rows that were left out of a whole table, which must have some left."""
        if not rows and left_out.get(_WEIGHTLESS):
            raise InputError(
                f"Every weight in {self.weights!r} is 0. Give some rows a positive weight."
            )
        if not rows:
            raise InputError(f"The target {self.target!r} has no values.")
        return [f"Left out {counted(n, 'row')} {why}." for why, n in left_out.items() if n]

    def row_weights(self, table: Table) -> Floats:
        """As the table has them."""
        if (name := self.weights) is None:
            return np.ones(table.n_rows)
        weights: Floats = _complete(table, name, "weights", ["number"]).to_numpy()
        if (weights < 0).any():
            row = int(np.argmax(weights < 0))
            raise InputError(
                f"The weight {name!r} is {weights[row]:g} on {table.row_name(row)}. "
                "Weights cannot be negative; use 0 to leave a row out."
            )
        return weights

    def row_groups(self, table: Table) -> Indices:
        """Numbered from 0. Without groups, each row is its own."""
        if self.groups is None:
            return np.arange(table.n_rows)
        values = _complete(table, self.groups, "groups", ["category"])
        labels = values.unique(maintain_order=True)
        _check_splittable("groups", self.groups, len(labels))
        return values.replace_strict(labels, range(len(labels))).to_numpy().astype(np.intp)

    def row_times(self, table: Table) -> Floats | None:
        if self.time is None:
            return None
        values = _complete(table, self.time, "time", ["date", "number"])
        _check_splittable("time", self.time, values.n_unique())
        return values.to_physical().to_numpy()


def _only(table: Table, keep: Mask) -> Table:
    if keep.all():
        return table
    places, name = np.flatnonzero(keep), table.row_name
    return replace(
        table,
        frame=table.frame.filter(keep),
        sparse=None if table.sparse is None else table.sparse[places],
        row_name=lambda row: name(int(places[row])),
    )


def _complete(table: Table, name: str, role: str, kinds: Sequence[str]) -> pl.Series:
    if (kind := table.find(name).kind) not in kinds:
        raise InputError(f"{flag(role)} needs a {kinds[0]} column, but {name!r} is a {kind}.")
    values = table.frame.get_column(name)
    if values.has_nulls():
        raise InputError(
            f"The {flag(role)} column {name!r} is empty on "
            f"{table.row_name(values.is_null().arg_true()[0])}. Fill it in or drop the row."
        )
    return values


def _check_splittable(role: str, name: str, distinct: int) -> None:
    if distinct < 3:
        raise InputError(
            f"{flag(role)} {name!r} has {counted(distinct, 'distinct value')}, but training, "
            "tuning and testing need one each. Use --holdout with a second file instead."
        )
