"""One pass over rows whose outcomes are known: sums over all of them, and a sample."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from riata.model.prediction import RowPredictor
from riata.model.read.roles import Roles
from riata.model.schema.labels import places_among
from riata.model.schema.target import MAX_CLASSES, Target
from riata.model.schema.variables import MAX_MAGNITUDE
from riata.model.use.batches import NewRows
from riata.model.use.running_mean import Mean
from riata.model.use.saved_roles import role_columns
from riata.support.arrays import Floats, Indices
from riata.support.errors import InputError
from riata.support.text import listed, shortened
from riata.tables import Column, Table

# AUC, drift and the likeness of rows come from this many, which fixes a share to 0.2 points.
_SAMPLED_ROWS = 50_000
_OUTCOME_ROLES = ("target", "event", "start", "strata")


class Rows(NamedTuple):
    """Each field has an entry for each row. The rows with the lowest `keys` make the sample."""

    keys: Floats
    y: Floats
    means: Floats
    losses: Floats
    misses: Floats  # the outcome less the prediction, in the target's own units
    covered: Floats
    weights: Floats  # times the counts
    counts: Floats
    clusters: Indices
    periods: Floats  # for times to an event; otherwise it has no columns
    bins: NDArray[np.uint16]  # (rows, distributions)


@dataclass
class Outcomes:
    """`means` are by name. Every model gets the same rows in its `sample`, in the table's order.

    Rows of a class that the model never saw are left out, and counted in `new_classes`.
    """

    rows: int = 0
    new_classes: Counter[str] = field(default_factory=Counter)
    means: dict[str, Mean] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sample: Rows = field(init=False)

    @classmethod
    def of(
        cls, predictor: RowPredictor, rows: NewRows, roles: dict[str, Column], level: float | None
    ) -> Self:
        """`roles` say which columns weigh and group the rows. `level` is that of the intervals."""
        found, kept, highest = cls(), list[Rows](), 1.0
        keys = np.random.default_rng(0)
        for table, named in found._usable(predictor, rows, roles):
            own, figures = _measured(predictor, table, named, level)
            own = own._replace(keys=keys.random(table.n_rows))
            for name, values in figures.items():
                mean = found.means.get(name, Mean())
                found.means[name] = mean.plus(values, own.weights, own.counts)
            found.rows += round(own.counts.sum())
            chosen = np.flatnonzero(own.keys <= highest)
            own = Rows._make(each[chosen] for each in own)
            kept.append(own._replace(bins=_bins(predictor, table.rows_at(chosen))))
            if sum(len(each.keys) for each in kept) > 2 * _SAMPLED_ROWS:
                kept = [_sampled(kept)]
                highest = float(kept[0].keys.max())
        found.sample = own = _sampled(kept)
        if predictor.record.survival is not None:
            from riata.model.use.discordance import discordances

            if (follow_up := predictor.record.target.follow_up) and not own.y.any():
                raise InputError(
                    f"No row has the event, which is {follow_up.label!r} in {follow_up.event!r}. "
                    "Write it as the training rows did, or wait for a longer follow-up."
                )
            losses = discordances(own.periods, own.y, own.means[:, 0], own.weights)
            found.sample = own._replace(losses=losses)
            found.means["error"] = Mean().plus(losses, own.weights, own.counts)
        return found

    def _usable(
        self, predictor: RowPredictor, rows: NewRows, roles: dict[str, Column]
    ) -> Iterator[tuple[Table, Roles]]:
        """Batches without the rows that say nothing. A file may lack its weights and groups."""
        record, left_out, used = predictor.record, dict[str, int](), 0
        offset, named = record.target.offset, None
        optional = {r: c for r, c in roles.items() if r in ("weights", "counts", "groups", "time")}
        needed = {r: c for r, c in role_columns(record).items() if r in _OUTCOME_ROLES}
        columns = [*record.columns, *needed.values()]
        columns += [replace(column, optional=True) for column in optional.values()]
        for table in rows.batches(columns + predictor.weight_columns, "Evaluating"):
            if named is None:
                given = {r: c.name for r, c in optional.items() if table.frame[c.name].count()}
                self.notes += [
                    f"There are no {role} in {optional[role].name!r}, so each row counts once."
                    for role in ("weights", "counts")
                    if role in optional.keys() - given.keys()
                ]
                exposure = offset.column if offset and offset.exposure else None
                given |= {role: column.name for role, column in needed.items()}
                # With so large a unit, counts become weights, and no row is written out again.
                named = Roles(exposure=exposure, count_unit=2.0**53, **given)
            usable, gone = named.usable(table)
            left_out |= {why: left_out.get(why, 0) + count for why, count in gone.items()}
            usable = self._of_known_classes(usable, record.target, named)
            used += usable.n_rows
            if usable.n_rows:
                yield usable, named
        assert named is not None
        new = listed([name for name, _ in self.new_classes.most_common()])
        if new and not used:
            raise InputError(
                f"The model's classes are {listed(record.target.labels, 12)}, but "
                f"{record.target.name!r} holds {new}. Write them as the training rows did."
            )
        left_out[f"of a class that the model never saw: {new}"] = self.new_classes.total()
        self.notes += named.account(used, left_out)

    def _of_known_classes(self, table: Table, target: Target, roles: Roles) -> Table:
        cells = table.frame.get_column(target.name)
        if not target.classes or (known := places_among(cells, target.classes) >= 0).all():
            return table
        new = pl.DataFrame({"label": cells, "rows": roles.rows_stood_for(table)}).filter(~known)
        for label, rows in new.group_by("label", maintain_order=True).sum().iter_rows():
            # A column of free text must not fill the memory with its labels.
            fits = len(self.new_classes) < MAX_CLASSES or str(label) in self.new_classes
            self.new_classes[shortened(str(label), 40) if fits else "others"] += round(rows)
        return table.rows_at(np.flatnonzero(known))


def _measured(
    predictor: RowPredictor, table: Table, roles: Roles, level: float | None
) -> tuple[Rows, dict[str, Floats]]:
    """The rows, and the figures whose means are wanted."""
    record, target = predictor.record, predictor.record.target
    scores = predictor.scores(table, predictor.read(table))
    means, periods = predictor.means(table, scores), np.empty((table.n_rows, 0))
    measure = target.on_own_scale if target.errors_are_squared else target
    y, figures = measure.read(table), dict[str, Floats]()
    if target.follow_up and record.survival:
        from riata.model.use.discordance import expected_events

        periods = target.follow_up.periods(table, target.name)
        # The model knows no hazard past its own follow-up, so later events are not held against it.
        actual = y * (periods[:, 1] <= record.survival.last_time)
        predicted = expected_events(record.survival, periods, scores[:, 0])
    elif target.classes:
        figures["hits"] = np.where(target.predicted_classes(means, target.threshold) == y, 1.0, 0.0)
        actual, predicted = 1.0 * (y == 1), means[:, 1]
    else:
        actual, predicted = target.in_own_units(y), target.in_own_units(means[:, 0])
    misses: Floats = (actual - predicted).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    # A model of logarithms aims at their mean, so its bias is measured among them.
    figures["outcome"], figures["bias"] = (y, y - means[:, 0]) if target.log else (actual, misses)
    figures["squared miss"] = misses**2
    if target.loss == "quantile":
        figures["below"] = np.where(misses <= 0, 1.0, 0.0)
    if not target.follow_up:
        figures["error"] = measure.deviance(y, (means if target.errors_are_squared else scores).T)
    if not target.follow_up and record.training is not None:
        constant = np.tile(record.training.constant_scores, (len(y), 1))
        offset = 0 if target.offset is None else target.offset.read(table)[:, None]
        figures["baseline"] = measure.deviance(y, (constant + offset).T)
    if level is not None:
        lower, upper = predictor.interval(table, means[:, 0], level)
        figures["covered"] = np.where((lower <= actual) & (actual <= upper), 1.0, 0.0)
    unset = np.zeros(len(y))
    return Rows(
        keys=unset,
        y=y,
        means=means,
        losses=figures.get("error", unset),
        misses=misses,
        covered=figures.get("covered", unset),
        weights=roles.row_weights(table),
        counts=roles.rows_stood_for(table),
        clusters=_clusters(table, roles),
        periods=periods,
        bins=np.empty((len(y), 0), np.uint16),
    ), figures


def _clusters(table: Table, roles: Roles) -> Indices:
    """A number for each group, or each row's time. Zeros if the table has neither."""
    if roles.groups is not None:
        return table.frame.get_column(roles.groups).hash().to_numpy().view(np.int64)
    if roles.time is not None:  # Times sort as their bits do, if they are not negative.
        times = table.frame.get_column(roles.time).to_physical().cast(float).fill_null(0).to_numpy()
        return np.asarray(np.abs(times).view(np.int64) * np.sign(times).astype(np.int64))
    return np.zeros(table.n_rows, np.intp)


def _bins(predictor: RowPredictor, table: Table) -> NDArray[np.uint16]:
    training, predictors = predictor.record.training, predictor.read(table)
    distributions = training.distributions if training else []
    bins = np.empty((table.n_rows, len(distributions)), np.uint16)
    for place, distribution in enumerate(distributions):
        bins[:, place] = distribution.bins(predictors)
    return bins


def _sampled(parts: list[Rows]) -> Rows:
    rows = Rows._make(map(np.concatenate, zip(*parts, strict=True)))
    if len(rows.keys) <= _SAMPLED_ROWS:
        return rows
    chosen = np.sort(np.argpartition(rows.keys, _SAMPLED_ROWS)[:_SAMPLED_ROWS])
    return Rows._make(each[chosen] for each in rows)
