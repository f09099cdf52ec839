"""Each row's prediction by the model that never saw it."""

from dataclasses import replace

import numpy as np
import polars as pl

from riata.model.select.stage import Selection

_ROW = "\0row"  # No column of a table has this name.


def out_of_fold(selection: Selection) -> pl.DataFrame:
    """A row for each row of the table, which is empty if that one was not held out.

    A row that `counts` wrote out has the mean over its copies, and no fold.
    """
    data, target = selection.data, selection.data.target
    table, rows = data.table, data.held
    numbered = replace(
        table, frame=table.frame.with_columns(pl.Series(_ROW, np.arange(table.n_rows)))
    )
    sources = data.roles.usable(numbered)[0].frame[_ROW].to_numpy()
    scores = selection.heldout_scores()
    if rows.subtracted is not None:
        scores += rows.subtracted[:, None]
    tested = np.flatnonzero(~np.isnan(scores[: len(sources), 0]))
    copies = np.bincount(sources[tested], minlength=table.n_rows)
    sums = [
        np.bincount(sources[tested], each, table.n_rows) for each in target.means(scores[tested]).T
    ]
    means, folds = np.transpose(sums) / np.maximum(copies, 1)[:, None], np.zeros_like(copies)
    folds[sources[tested]] = 1 + np.searchsorted(sorted(data.plan.tested), rows.folds[tested])
    columns: dict[str, object] = {
        "fold": pl.Series(folds).scatter(np.flatnonzero(copies > 1), None)
    }
    if target.classes:
        columns |= {name: means[:, k] for name, k in target.probability_columns.items()}
    else:
        columns["prediction"] = target.in_own_units(means[:, 0])
    return pl.DataFrame(columns).select(pl.when(pl.Series(copies > 0)).then(pl.all()).name.keep())
