"""The columns that weigh, count, offset, group and order the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from riata.model.options import ROLES, FitOptions, flag
from riata.model.schema.offset import Offset
from riata.support.arrays import Floats, Indices, Mask
from riata.support.errors import InputError
from riata.support.text import counted
from riata.tables import Table

_WEIGHTLESS = "of zero weight"
# Counts are written out as rows up to this many, or this many cells. Past that, each copy stands
# for several rows, and the figures that depend on the number of rows allow for it.
_WRITTEN_ROWS, _WRITTEN_CELLS = 200_000, 4_000_000


def named_roles(options: FitOptions) -> dict[str, str]:
    """The name given for each role that is in use."""
    return {role: name for role in ROLES if (name := getattr(options, role)) is not None}


@dataclass(frozen=True)
class Roles:
    """Each is a column's name as the table spells it. A copy stands for up to `count_unit` rows."""

    target: str
    weights: str | None = None
    counts: str | None = None
    offset: str | None = None
    exposure: str | None = None
    groups: str | None = None
    time: str | None = None
    event: str | None = None
    start: str | None = None
    strata: str | None = None
    count_unit: float = 1.0

    @classmethod
    def of(cls, table: Table, target: str, options: FitOptions) -> Self:
        named = named_roles(options)
        used = [target, *named.values()]
        target = table.find(target, used).name
        found = {role: table.find(name, used) for role, name in named.items()}
        for role, column in found.items():
            if column.name == target or column.kind == "sparse":
                raise InputError(f"{flag(role)} cannot be {column.name!r}. Give it its own column.")
            if role in ("offset", "exposure", "start"):
                _check_kind(table, column.name, role, ["number"])
        names = {role: column.name for role, column in found.items()}
        if "counts" in names and list(names.values()).count(names["counts"]) > 1:
            raise InputError(
                f"--counts {names['counts']!r} has another role too. Give it only one."
            )
        return replace(cls(target), **names)  # type: ignore[arg-type]

    @property
    def named(self) -> dict[str, str]:
        """Each column that has a role, with that role."""
        return {name: role for role in (*ROLES, "target") if (name := getattr(self, role))}

    @property
    def weighted(self) -> bool:
        return self.weights is not None or self.count_unit > 1

    @property
    def known_score(self) -> Offset | None:
        column = self.offset or self.exposure
        return None if column is None else Offset(column, self.exposure is not None)

    def for_size(self, head: Table, rows: int) -> Self:
        """With the `count_unit` that suits a table of about this many rows, which starts so."""
        if self.counts is None or not head.n_rows:
            return self
        most = max(min(_WRITTEN_ROWS, _WRITTEN_CELLS // len(head.columns)), 2 * rows)
        return replace(self, count_unit=max(1.0, self._counts(head).mean() * rows / most))

    def usable(self, table: Table) -> tuple[Table, dict[str, int]]:
        """Without the rows that say nothing, and with counts written out.

        Also how many rows went, by reason.
        """
        left_out = {}
        if table.find(self.target).kind != "sparse":
            labelled = table.frame.get_column(self.target).is_not_null().to_numpy()
            table, left_out[f"with no {self.target}"] = _only(table, labelled)
        if self.event is not None:
            known = table.frame.get_column(self.event).is_not_null().to_numpy()
            table, left_out[f"with no {self.event}"] = _only(table, known)
        if self.counts is not None:
            counts = self._counts(table)
            copies = np.ceil(counts / self.count_unit).astype(np.intp)
            shares = pl.Series(self.counts, counts / np.maximum(copies, 1))
            table = replace(table, frame=table.frame.with_columns(shares))
            table = table.rows_at(np.arange(len(counts)).repeat(copies))
        table, left_out[_WEIGHTLESS] = _only(table, self.row_weights(table) > 0)
        if self.exposure is not None:
            table, left_out["of zero exposure"] = _only(table, self._exposed(table))
        return table, left_out

    def account(self, rows: int, left_out: Mapping[str, int]) -> list[str]:
        """Notes on the rows that were left out of a whole table, which must have some left."""
        if not rows and left_out.get(_WEIGHTLESS):
            raise InputError(
                f"Every weight in {self.weights!r} is 0. Give some rows a positive weight."
            )
        if not rows:
            none = f"no row with a count in {self.counts!r}" if self.counts else "no values"
            raise InputError(f"The target {self.target!r} has {none}.")
        return [f"Left out {counted(n, 'row')} {why}." for why, n in left_out.items() if n]

    def row_weights(self, table: Table) -> Floats:
        """Of usable rows: as the table has them, times the rows that each stands for."""
        weights = np.ones(table.n_rows)
        if self.weights is not None:
            weights = _complete(table, self.weights, "weights", ["number"]).to_numpy()
            why = "Weights cannot be negative; use 0 to leave a row out."
            _refuse(table, weights < 0, f"The weight {self.weights!r}", weights, why)
        return weights * self.rows_stood_for(table) if self.count_unit > 1 else weights

    def rows_stood_for(self, table: Table) -> Floats:
        """By each usable row."""
        return np.ones(table.n_rows) if self.counts is None else table.frame[self.counts].to_numpy()

    def _counts(self, table: Table) -> Floats:
        assert self.counts is not None
        counts: Floats = _complete(table, self.counts, "counts", ["number"]).to_numpy()
        wrong = (counts < 0) | (counts % 1 != 0) | (counts > 2**53)
        why = "Counts are whole numbers of rows; for other amounts, use --weights."
        _refuse(table, wrong, f"The count {self.counts!r}", counts, why)
        return counts

    def _exposed(self, table: Table) -> Mask:
        """No exposure and no event says nothing. An event without exposure cannot be."""
        assert self.known_score is not None
        exposed: Mask = self.known_score.read(table) > -np.inf
        if not exposed.all() and table.find(self.target).kind == "number":
            y, why = table.frame[self.target].to_numpy(), "Its exposure is 0: correct one of them."
            _refuse(table, ~exposed & (y != 0), f"The target {self.target!r}", y, why)
        return exposed

    def row_groups(self, table: Table) -> Indices:
        """Numbered from 0. Without groups, or where its group is not given, a row is its own."""
        if self.groups is None:
            return np.arange(table.n_rows)
        values = table.frame.get_column(self.groups)
        labels = values.drop_nulls().unique(maintain_order=True)
        numbers = values.replace_strict(
            labels, range(len(labels)), default=-1, return_dtype=pl.Int64
        ).to_numpy()
        return np.where(numbers < 0, len(labels) + np.cumsum(numbers < 0) - 1, numbers)

    def check_groups(self, table: Table) -> None:
        """Groups that the caller named must be labels, and on every row."""
        if self.groups is not None:
            _complete(table, self.groups, "groups", ["category"])

    def row_times(self, table: Table) -> Floats | None:
        if self.time is None:
            return None
        return _complete(table, self.time, "time", ["date", "number"]).to_physical().to_numpy()


def _only(table: Table, keep: Mask) -> tuple[Table, int]:
    """Those rows, and how many others there were."""
    others = len(keep) - int(np.count_nonzero(keep))
    return table.rows_at(np.flatnonzero(keep)) if others else table, others


def _refuse(table: Table, wrong: Mask, what: str, values: Floats, why: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(f"{what} is {values[row]:g} on {table.row_name(row)}. {why}")


def _check_kind(table: Table, name: str, role: str, kinds: Sequence[str]) -> None:
    if (kind := table.find(name).kind) not in kinds:
        raise InputError(f"{flag(role)} needs a {kinds[0]} column, but {name!r} is a {kind}.")


def _complete(table: Table, name: str, role: str, kinds: Sequence[str]) -> pl.Series:
    _check_kind(table, name, role, kinds)
    values = table.frame.get_column(name)
    if values.has_nulls():
        raise InputError(
            f"The {flag(role)} column {name!r} is empty on "
            f"{table.row_name(values.is_null().arg_true()[0])}. Fill it in or drop the row."
        )
    return values


def check_splittable(role: str, name: str | None, distinct: int) -> None:
    if distinct < 3:
        raise InputError(
            f"{flag(role)} {name!r} has {counted(distinct, 'distinct value')}, but training, "
            "tuning and testing need one each. Use --holdout with a second file instead."
        )
