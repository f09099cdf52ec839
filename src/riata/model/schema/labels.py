"""The values that name a class, an event or a stratum."""

import polars as pl

from riata.support.arrays import Indices
from riata.tables import match_levels

Label = bool | int | float | str


def places_among(values: pl.Series, labels: list[Label]) -> Indices:
    """Each cell's place among the labels, or −1."""
    if values.dtype == pl.String:
        return match_levels(values, [label_text(label) for label in labels])
    known = pl.Series(labels).cast(values.dtype)
    return values.replace_strict(known, range(len(labels)), default=-1).to_numpy()


def label_text(label: Label) -> str:
    return str(label).lower() if type(label) is bool else str(label)


def counted_labels(values: pl.Series) -> dict[Label, int]:
    """In order, with whole numbers as integers."""
    counts = dict(values.drop_nulls().alias("label").value_counts().sort("label").iter_rows())
    whole = values.dtype == pl.Float64 and all(c % 1 == 0 and abs(c) < 2**53 for c in counts)
    return {int(label) if whole else label: count for label, count in counts.items()}
