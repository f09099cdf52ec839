"""For a model of times to an event: each new row's chance of having none by given times."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from riata.model.prediction import RowPredictor, with_kept
from riata.model.use.batches import NewRows
from riata.support.arrays import as_floats
from riata.support.errors import InputError

Times = float | Sequence[float]


def survival_tables(predictor: RowPredictor, rows: NewRows, times: Times) -> Iterator[pl.DataFrame]:
    """The relative hazard, the median time, a `survival_` column for each time, and the flags."""
    record, moments = predictor.record, as_floats(times, "times").ravel().tolist()
    survival, follow_up = record.survival, record.target.follow_up
    if survival is None or follow_up is None:
        raise InputError("--times is for a model of times to an event, fitted with --event.")
    if late := [time for time in moments if time > survival.last_time]:
        raise InputError(
            f"--times has {late[0]:g}, but no training row was followed past {survival.last_time:g}"
            f". Give earlier times, in the unit of {record.target.name!r}."
        )
    for table in rows.batches([*record.columns, *filter(None, [follow_up.strata])], "Predicting"):
        predictors, strata = predictor.read(table), follow_up.stratum_numbers(table)
        scores = predictor.scores(table, predictors)
        columns = {
            "prediction": predictor.predictions(predictor.means(table, scores)),
            "median_time": pl.Series(survival.median_times(scores[:, 0], strata)).fill_nan(None),
        }
        for time in moments:
            name = f"survival_{np.format_float_positional(time, trim='-')}"
            columns[name] = pl.Series(survival.chances(scores[:, 0], strata, time))
        yield with_kept(
            table, pl.DataFrame(columns | {"flags": predictor.flags(table, predictors)})
        )
