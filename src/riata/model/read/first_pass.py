"""The first pass over a table, which for plain numbers is also the last."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from riata.design import Blocks, Moments, moments_of_columns
from riata.generalization.folds.assignment import shuffled_folds
from riata.model.options import FitOptions
from riata.model.read.column_statistics import ColumnStatistics, measured
from riata.model.read.keys import Keys
from riata.model.read.roles import Roles
from riata.model.read.source import Piece, Pieces, Source
from riata.model.schema.target import Target
from riata.model.schema.variables import Variables, number_columns
from riata.support.arrays import Indices
from riata.tables import Column, Table
from riata.tables.statistics import one_spelling

# Moments take width² values a fold: at this width, a third of a gigabyte for ten folds twice over.
WIDEST_MOMENTS = 1500
# A streamed table's sample: enough rows to fix an interval's coverage to 0.1%, within 32 MB.
SAMPLED_ROWS, _SAMPLED_CELLS = 100_000, 4_000_000
# Multiples of this, modulo 2⁶⁴, spread more evenly than random numbers and follow no period.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Opened:
    """A source, and what its columns are for.

    Attributes:
        origin: The path or frame as the caller gave it.
        offered: The columns that may serve as predictors.
        row_numbers: Those that would be offered, but only count the rows.
    """

    origin: object
    source: Source
    roles: Roles
    offered: Sequence[Column]
    row_numbers: Sequence[str]


@dataclass(frozen=True)
class TableScan:
    """What is known of a table's usable rows.

    Attributes:
        sample, positions: All of them, or an even sample and its places among them.
        pieces: All of them again, unless they are in `sample`.
        keys: What decides the folds of those, unless there are `moments`.
        target, moments: If folds go by position, each fold's moments of the target, preceded by
            the columns in `joint`. Their weights have been divided by `mean_weight`.
    """

    opened: Opened
    statistics: ColumnStatistics
    notes: list[str]
    sample: Table
    positions: Indices
    target_range: tuple[float, float]
    pieces: Blocks[Piece] | None = None
    keys: Keys | None = None
    target: Target | None = None
    moments: Moments | None = None
    joint: Sequence[Column] = ()
    mean_weight: float = 1.0

    @property
    def targets(self) -> Table:
        """A table with the target's values, from which to choose the loss."""
        name = self.opened.roles.target
        return self.sample if self.keys is None else self.keys.stand_in(self.sample, name)

    def row_name(self, position: int) -> str:
        """Of a usable row. For a streamed table, this takes a pass."""
        if self.pieces is None:
            return self.sample.row_name(position)
        return self.pieces.reduce(partial(_row_name, position), str.__add__)

    def moments_of(self, variables: Variables) -> Moments | None:
        """Of these variables as they are, if the pass found them."""
        if self.moments is None or not self.joint:
            return None
        places = {column.name: j for j, column in enumerate(self.joint)}
        return self.moments.of_columns([places[number.column] for number in variables.numbers])


def scan_source(opened: Opened, options: FitOptions) -> TableScan:
    """A source that is not in memory takes one pass."""
    source, roles, offered = opened.source, opened.roles, opened.offered
    if source.runs is None:
        table, left_out = roles.usable(source.head)
        notes = [*table.notes, *roles.account(table.n_rows, left_out)]
        statistics = ColumnStatistics.of(table, offered)
        return TableScan(
            opened, statistics, notes, table, np.arange(table.n_rows), _range(table, roles)
        )

    pieces, task = Pieces(source, roles), _FirstPass.of(source, roles, offered, options)
    found = pieces.reduce(task, _Findings.merge)
    notes = [*dict.fromkeys(source.head.notes + found.notes)]
    notes += roles.account(found.statistics.rows, found.left_out)
    positions = np.concatenate(found.positions)
    sample = _gathered(found.sample, source.head, pieces, positions)
    seen = TableScan(opened, found.statistics, notes, sample, positions, found.target_range)
    if len(positions) == found.statistics.rows:
        return seen
    if found.moments is None:
        return replace(seen, keys=found.keys, pieces=pieces)
    mean = float(found.moments.weight.sum() / found.statistics.rows)
    return replace(
        seen,
        pieces=pieces,
        target=task.target,
        moments=found.moments._replace(weight=found.moments.weight / mean),
        joint=offered if found.joint else (),
        mean_weight=mean * task.weight_unit,
    )


@dataclass(frozen=True)
class _Findings:
    """What the pass gathers. Those of batches merge.

    Attributes:
        sample, positions: Some of the usable rows, and their places among them all.
        keys: What decides the folds, unless a row's position does.
        moments: Otherwise, each fold's moments of the target.
        joint: With those of the numbers too, while they have no gaps.
    """

    statistics: ColumnStatistics
    left_out: Counter[str]
    notes: tuple[str, ...]
    sample: list[pl.DataFrame]
    positions: list[Indices]
    keys: Keys | None
    moments: Moments | None
    joint: bool
    target_range: tuple[float, float]

    def merge(self, other: "_Findings") -> "_Findings":
        joint, moments = self.joint and other.joint, None
        if self.moments is not None and other.moments is not None:
            moments = self.moments if joint else self.moments.of_columns()
            moments = moments.merge(other.moments if joint else other.moments.of_columns())
        return _Findings(
            self.statistics.merge(other.statistics),
            self.left_out + other.left_out,
            tuple(dict.fromkeys(self.notes + other.notes)),
            self.sample + other.sample,
            self.positions + other.positions,
            self.keys and other.keys and self.keys.merge(other.keys),
            moments,
            joint,
            (
                min(self.target_range[0], other.target_range[0]),
                max(self.target_range[1], other.target_range[1]),
            ),
        )


@dataclass(frozen=True)
class _FirstPass:
    """`target` is given if the first batch settles it, and folds go by position."""

    roles: Roles
    offered: Sequence[Column]
    folds: int
    seed: int
    sampled_share: float
    target: Target | None
    weight_unit: float
    joint: bool
    named_groups: bool

    @classmethod
    def of(
        cls, source: Source, roles: Roles, offered: Sequence[Column], options: FitOptions
    ) -> "_FirstPass":
        head = roles.usable(source.head)[0]
        numeric = head.find(roles.target).kind == "number" and head.n_rows > 3 and not roles.event
        squared = numeric and (
            options.loss == "squared"
            or (options.loss == "auto" and head.frame.get_column(roles.target).n_unique() > 2)
        )
        by_position = not (roles.groups or roles.time or roles.counts or options.holdout_share)
        target = Target(roles.target, "squared", log=options.log_target, offset=roles.known_score)
        rows = min(SAMPLED_ROWS, _SAMPLED_CELLS / len(head.columns))
        plain = all(column.kind in ("number", "boolean") for column in offered)
        return cls(
            roles,
            offered,
            options.folds,
            options.seed,
            rows / source.rows,
            target if squared and by_position and not roles.exposure else None,
            float(roles.row_weights(head).max(initial=0)) or 1.0,
            plain and len(offered) <= WIDEST_MOMENTS,
            options.groups is not None,
        )

    def __call__(self, piece: Piece) -> _Findings:
        table, roles = piece.table, self.roles
        values = list(number_columns(table, measured(self.offered)))
        statistics = ColumnStatistics.of(table, self.offered, values)
        positions = np.arange(piece.first, piece.first + table.n_rows)
        chosen = np.flatnonzero(positions.view(np.uint64) * _GOLDEN < 2.0**64 * self.sampled_share)
        keys, moments, joint = None, None, False
        if self.named_groups:
            roles.check_groups(table)
        if self.target is None:
            keys = Keys.of(piece, roles, self.weight_unit)
        else:
            joint = self.joint and bool((statistics.extents.present == table.n_rows).all())
            moments = moments_of_columns(
                values if joint else (),
                np.array(self.target.read(table)[:, None]),
                roles.row_weights(table) / self.weight_unit if roles.weighted else None,
                shuffled_folds(table.n_rows, self.folds, self.seed, piece.first),
                self.folds,
            )
        sampled = [table.frame[chosen]], [positions[chosen]]
        return _Findings(
            statistics,
            Counter(piece.left_out),
            table.notes,
            *sampled,
            keys,
            moments,
            joint,
            _range(table, roles),
        )


def _gathered(
    frames: list[pl.DataFrame], head: Table, pieces: Blocks[Piece], positions: Indices
) -> Table:
    """Some rows of every batch as one table. Naming a row takes a pass of its own."""
    frame = pl.concat(frames, rechunk=True)
    frame = frame.with_columns(
        one_spelling(c) for c in frame if c.dtype == pl.String and not head.find(c.name).verbatim
    )

    def row_name(row: int) -> str:
        return pieces.reduce(partial(_row_name, int(positions[row])), str.__add__)

    columns = tuple(head.find(name) for name in frame.columns)
    return replace(head, frame=frame, columns=columns, row_name=row_name)


def _range(table: Table, roles: Roles) -> tuple[float, float]:
    """The least and the greatest target, if it is a number."""
    numeric = table.find(roles.target).kind == "number"
    y = table.frame.get_column(roles.target).to_numpy() if numeric else np.empty(0)
    return float(y.min(initial=np.inf)), float(y.max(initial=-np.inf))


def _row_name(position: int, piece: Piece) -> str:
    row = position - piece.first
    return piece.table.row_name(row) if 0 <= row < piece.table.n_rows else ""
