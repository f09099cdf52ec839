"""What gives the rows of any batch their folds and clusters."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from riata.generalization.folds.assignment import shuffled_folds
from riata.generalization.folds.dealing import Deal, TimeCounts, deal_folds, time_folds
from riata.model.options import FitOptions
from riata.model.read.first_pass import TableScan
from riata.model.read.keys import Keys, by_label
from riata.model.read.roles import Roles, check_splittable
from riata.model.read.source import Piece
from riata.model.schema.labels import places_among
from riata.model.schema.target import Target
from riata.support.arrays import Floats, Indices
from riata.tables import Table
from riata.tables.levels import level_key

# An event is compared with the other rows of its fold, so a fold needs about this many of each.
_ROWS_AT_RISK, _EVENTS = 8, 2
# Folds that go by position alone are dealt for this many rows at a time.
_STRETCH = 2**20


class Places(NamedTuple):
    """Each row's fold; and its cluster, as in `TableRows`."""

    folds: Indices
    clusters: Indices | None = None

    def take(self, rows: slice | Indices) -> "Places":
        return Places(self.folds[rows], None if self.clusters is None else self.clusters[rows])


class Dealer(Protocol):
    def __call__(self, piece: Piece) -> Places: ...


class Dealing(NamedTuple):
    """With the number of clusters, and the weight of each if they are groups."""

    dealer: Dealer
    cluster_count: int = 0
    group_weights: Floats | None = None


def dealing_for(
    seen: TableScan, target: Target, share: float | None, options: FitOptions
) -> Dealing:
    """A table gets the same folds whether it is held or streamed."""
    roles, keys = seen.opened.roles, seen.keys
    if seen.pieces is None:
        return _of_held_rows(seen.sample, roles, target, share, options)
    if keys is not None and keys.times is not None:
        check_splittable("time", roles.time, len(keys.times.times))
        folds = keys.times.folds(options.folds, share)
        return Dealing(_ByTime(roles, keys.times, folds), len(folds))
    if keys is not None and keys.groups is not None:
        return _of_groups(seen, keys.groups, target, share, options)
    totals, before = np.array([seen.statistics.rows]), None
    if keys is not None and target.classes:
        totals, before = _class_counts(keys, target)
    deal = Deal(totals, before is not None, options.folds, options.seed, share)
    return Dealing(_ByPosition(deal, target, before))


def plain_folds(positions: Indices, count: int, seed: int) -> Indices:
    """At some ascending positions of a table with no classes, groups, times or held-out share."""
    stretches = np.flatnonzero(np.diff(positions // _STRETCH)) + 1
    return np.concatenate(
        [
            shuffled_folds(own[-1] - own[0] + 1, count, seed, int(own[0]))[own - own[0]]
            for own in np.split(positions, stretches)
        ]
    )


def _of_held_rows(
    table: Table, roles: Roles, target: Target, share: float | None, options: FitOptions
) -> Dealing:
    y, groups, times = target.read(table), roles.row_groups(table), roles.row_times(table)
    if times is not None:
        distinct, clusters = np.unique(times, return_inverse=True)
        check_splittable("time", roles.time, len(distinct))
        places = Places(time_folds(times, options.folds, share), clusters)
        return Dealing(lambda piece: places, len(distinct))
    labels = y.astype(np.intp) if target.classes or target.follow_up else None
    count = options.folds
    if target.follow_up and share is None:
        count = int(np.clip(min(len(y) // _ROWS_AT_RISK, y.sum() // _EVENTS), 3, count))
    folds = deal_folds(groups, labels, count, options.seed, share)
    if roles.groups is None:
        return Dealing(lambda piece: Places(folds))
    weights = roles.row_weights(table)
    sizes = np.bincount(groups, weights / weights.max()).astype(np.float64)
    return Dealing(lambda piece: Places(folds, groups), len(sizes), sizes)


def _class_counts(keys: Keys, target: Target) -> tuple[Indices, dict[int, Indices]]:
    """In the whole table, and before each batch."""
    totals, before = np.zeros(len(target.classes), dtype=np.intp), {}
    for first, counts in sorted(keys.by_batch.items(), key=lambda pair: pair[0]):
        before[first], totals = totals, totals.copy()
        np.add.at(totals, places_among(counts["level"], target.classes), counts["count"].to_numpy())
    return totals, before


def _of_groups(
    seen: TableScan, spelt: pl.DataFrame, target: Target, share: float | None, options: FitOptions
) -> Dealing:
    """Groups are numbered as they first appear, and rows with no label come after them."""
    name = seen.opened.roles.groups
    assert name is not None
    spelt = spelt.sort("label", "first", nulls_last=True)
    labels = same = spelt["label"]
    if labels.dtype == pl.String and not seen.sample.find(name).verbatim:
        same = level_key(labels)
    groups = by_label(spelt.with_columns(label=same)).sort(pl.col("label").is_null(), "first")
    known = groups["label"].drop_nulls()
    if options.groups is not None:
        check_splittable("groups", name, len(known))
    numbers = same.drop_nulls().replace_strict(known, np.arange(len(known)), return_dtype=pl.Int64)
    classes = places_among(groups["target"], target.classes) if target.classes else None
    folds = deal_folds(np.arange(groups.height), classes, options.folds, options.seed, share)
    unlabelled = groups["first"][len(known) :].to_numpy()
    dealer = _ByGroup(name, labels.drop_nulls(), numbers.to_numpy(), unlabelled, folds)
    return Dealing(dealer, groups.height, groups["weight"].to_numpy())


@dataclass(frozen=True)
class _ByPosition:
    """`before` counts the classes that precede each batch, if folds are to spread them."""

    deal: Deal
    target: Target
    before: dict[int, Indices] | None

    def __call__(self, piece: Piece) -> Places:
        rows = piece.table.n_rows
        if self.before is None or not rows:
            strata = np.zeros(rows, dtype=np.intp)
            return Places(self.deal.folds(strata, np.array([piece.first])) if rows else strata)
        classes = self.target.read(piece.table).astype(np.intp)
        return Places(self.deal.folds(classes, self.before[piece.first]))


@dataclass(frozen=True)
class _ByTime:
    roles: Roles
    times: TimeCounts
    folds: Indices

    def __call__(self, piece: Piece) -> Places:
        times = self.roles.row_times(piece.table)
        assert times is not None
        clusters = self.times.places(times)
        return Places(self.folds[clusters], clusters)


@dataclass(frozen=True)
class _ByGroup:
    """The sorted `labels` have these `numbers`. The last groups are the rows at `unlabelled`."""

    column: str
    labels: pl.Series
    numbers: Indices
    unlabelled: Indices
    folds: Indices

    def __call__(self, piece: Piece) -> Places:
        values = piece.table.frame.get_column(self.column)
        groups, alone = np.empty(len(values), dtype=np.intp), values.is_null().to_numpy()
        if len(found := values.drop_nulls().unique()):
            numbers = self.numbers[self.labels.search_sorted(found, "left").to_numpy()]
            groups[~alone] = values.drop_nulls().replace_strict(found, numbers).to_numpy()
        later = np.searchsorted(self.unlabelled, piece.first + np.flatnonzero(alone))
        groups[alone] = len(self.folds) - len(self.unlabelled) + later
        return Places(self.folds[groups], groups)
