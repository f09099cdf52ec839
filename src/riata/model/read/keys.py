"""What decides a streamed table's folds, in a size that does not grow with its rows."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from riata.generalization.folds.dealing import TimeCounts
from riata.model.read.roles import Roles
from riata.model.read.source import Piece
from riata.model.schema.target import MAX_CLASSES
from riata.tables import Table
from riata.tables.statistics import commonest_spellings, count_levels

# A target's distinct values are counted up to here, which shows that they are no classes.
COUNTED_TARGETS = 10_000
# Classes, each in a few spellings.
_MOST_LABELS = 10 * MAX_CLASSES
# The choice of a loss asks no more than whether a value has this many rows.
_FEW_ROWS = 4


@dataclass(frozen=True)
class Keys:
    """Those of batches merge.

    Attributes:
        targets: The `count` of each `level` of the target, or of its least ones.
        by_batch: The same for each batch, by its first row, if they are few enough for classes.
        groups: For each `label`, the position of its `first` and `last` row, the `target` of the
            last, and its total `weight`. A row with no label is a group alone.
    """

    targets: pl.DataFrame
    by_batch: dict[int, pl.DataFrame]
    groups: pl.DataFrame | None
    times: TimeCounts | None

    @classmethod
    def of(cls, piece: Piece, roles: Roles, weight_unit: float) -> "Keys":
        table, groups = piece.table, None
        target, times = table.frame.get_column(roles.target), roles.row_times(table)
        targets = count_levels(target).bottom_k(COUNTED_TARGETS, by="level")
        if roles.groups is not None:
            positions = piece.first + np.arange(table.n_rows)
            rows = {"label": table.frame.get_column(roles.groups), "target": target}
            weights = roles.row_weights(table) / weight_unit
            groups = pl.DataFrame(rows | {"first": positions, "last": positions, "weight": weights})
        return cls(
            targets,
            {piece.first: targets} if 0 < targets.height <= _MOST_LABELS else {},
            None if groups is None else by_label(groups),
            None if times is None else TimeCounts.of(times),
        )

    def merge(self, other: "Keys") -> "Keys":
        targets = pl.concat([self.targets, other.targets]).group_by("level").sum()
        groups = [each for each in (self.groups, other.groups) if each is not None]
        return Keys(
            targets.bottom_k(COUNTED_TARGETS, by="level"),
            self.by_batch | other.by_batch,
            by_label(pl.concat(groups)) if groups else None,
            self.times and other.times and self.times.merge(other.times),
        )

    def stand_in(self, head: Table, target: str) -> Table:
        """A short table from which the same loss and classes would be chosen as from the whole."""
        column, values = head.find(target), self.targets["level"]
        if values.dtype == pl.String and not column.verbatim:
            values = commonest_spellings(self.targets)
        copies = self.targets["count"].clip(upper_bound=_FEW_ROWS).to_numpy()
        frame = values.gather(np.arange(len(values)).repeat(copies)).to_frame(target)
        return replace(head, frame=frame, columns=(column,))


def by_label(groups: pl.DataFrame) -> pl.DataFrame:
    """`Keys.groups` with one row for each group."""
    alone = pl.when(pl.col("label").is_null()).then("first").alias("alone")
    merged = groups.group_by("label", alone).agg(
        pl.col("target").get(pl.col("last").arg_max()),
        pl.col("first").min(),
        pl.col("last").max(),
        pl.col("weight").sum(),
    )
    return merged.drop("alone")
