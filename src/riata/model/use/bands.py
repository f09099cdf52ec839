"""Leverages and t-based bands, from the covariance of an unpenalized fit.

They assume that the model's form is right. Held-out intervals do not, but need more rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from msgspec.structs import replace

from riata.features.expansion import Predictors
from riata.model.prediction import RowPredictor
from riata.model.schema.record import Record
from riata.model.schema.training import Uncertainty
from riata.model.use.batches import NewRows
from riata.support.arrays import Floats
from riata.support.checks import probability
from riata.support.errors import InputError
from riata.tables import Column, Table

BANDS = ("confidence", "prediction")
USUAL_LEVEL = 0.95


def require_uncertainty(record: Record, whole: bool = True) -> Uncertainty:
    """Or else an InputError that says why there is none. Leverages need less than the `whole`."""
    found, estimate = record.uncertainty, record.estimate
    if found is not None and (found.covariance is not None or not whole):
        return found
    if estimate.standard_errors is None:
        why = (
            "it needs an unpenalized fit with more rows than terms, and no term that the others "
            "determine. Fit with --penalty none and a --degree"
        )
    elif found is not None:
        why = f"its errors, {estimate.standard_error_method}, are estimated one term at a time"
    elif record.survival is not None:
        why = "none is kept for times to an event"
    elif record.training is None:
        why = "it was saved by an earlier version. Fit it again"
    else:
        why = (
            "the fit was too large, or has a coefficient of exactly 0 (see the limits in the docs)"
        )
    raise InputError(f"This model has no covariance matrix: {why}.")


def as_level(value: object, name: str = "--interval") -> float:
    return probability(value, name, "level", USUAL_LEVEL)


def t_margin(record: Record, level: float) -> float:
    """How many standard errors an interval at this level reaches to each side."""
    from scipy.special import stdtrit

    freedom = record.estimate.degrees_of_freedom or math.inf
    return float(stdtrit(freedom, (1 + as_level(level, "level")) / 2))


def has_prediction_band(record: Record) -> bool:
    """Only least squares with classical errors says how a new row scatters."""
    classical = record.estimate.standard_error_method == "classical"
    return record.uncertainty is not None and classical and record.target.objective.quadratic


def weight_columns(record: Record) -> list[Column]:
    """The column of weights, which new rows may lack."""
    column = record.training.roles.get("weights") if record.training else None
    return [] if column is None else [replace(column, optional=True)]


def given_weights(record: Record, table: Table) -> Floats:
    """NaN where a row has none."""
    for column in weight_columns(record):
        weights: Floats = table.frame.get_column(column.name).to_numpy()
        if (weights < 0).any():
            row = int((weights < 0).argmax())
            raise InputError(
                f"The weight {column.name!r} is {weights[row]:g} on {table.row_name(row)}. "
                "Weights cannot be negative."
            )
        return weights
    return np.full(table.n_rows, np.nan)


def whitened(predictor: RowPredictor, found: Uncertainty, predictors: Predictors) -> Floats:
    """Each row's z."""
    root = np.array(found.root)
    return np.asarray(predictor.expansion.product(predictors, root[:-1]) + root[-1])


def _weights(record: Record, found: Uncertainty, table: Table, predictors: Predictors) -> Floats:
    """Each row's own, or else that of the training rows like it."""
    given = given_weights(record, table)
    x = predictors.numbers[:, 0] if found.weights_at else given
    usual = np.nan_to_num(found.weights_for(x), nan=found.usual_weight)
    return np.where(np.isnan(given), usual, given)


def leverages(predictor: RowPredictor, rows: NewRows) -> Iterator[Floats]:
    """weight·curvature·zᵀz: for a training row, the diagonal of the hat matrix."""
    record = predictor.record
    found, loss = require_uncertainty(record, whole=False), record.target.objective
    for table in rows.batches(record.columns + weight_columns(record), "Predicting"):
        predictors = predictor.read(table)
        z, scores = whitened(predictor, found, predictors), predictor.scores(table, predictors).T
        curvature = loss.curvature(loss.mean(scores.copy()), scores).diagonal()[0]
        yield _weights(record, found, table, predictors) * curvature * np.vecdot(z, z)


def predictions(
    predictor: RowPredictor, rows: NewRows, level: float | None, kind: str | None
) -> Iterator[pl.DataFrame]:
    """With a band of this `kind`, or else a held-out interval if there are rows enough for one."""
    record, band = predictor.record, None
    if level is not None and kind is None:
        try:
            predictor.check_level(level)
        except InputError:
            if not (has_prediction_band(record) and isinstance(level, float) and 0 < level < 1):
                raise
            kind = "prediction"
    columns = record.columns + predictor.weight_columns * (level is not None)
    if kind is not None:
        band = ModelBand(predictor, kind, USUAL_LEVEL if level is None else level)
        columns = record.columns + weight_columns(record)
    for table in rows.batches(columns, "Predicting"):
        yield predictor.score(table, level, band)


@dataclass(frozen=True)
class ModelBand:
    """A confidence band is for the mean at a row, and a prediction band for a new outcome."""

    predictor: RowPredictor
    kind: str
    level: float

    def __post_init__(self) -> None:
        record = self.predictor.record
        if self.kind not in BANDS:
            raise InputError(f"--band is {self.kind!r}. Choose from {', '.join(BANDS)}.")
        require_uncertainty(record)
        as_level(self.level)
        if self.kind == "prediction" and not has_prediction_band(record):
            raise InputError(
                "A prediction band needs least squares on independent rows. Use --band confidence"
                f"{'' if record.target.classes else ', or --interval alone'}."
            )

    def __call__(self, table: Table, predictors: Predictors, scores: Floats) -> tuple[Floats, ...]:
        """The lower and upper ends. For two classes, they are the second one's probability."""
        record = self.predictor.record
        found, target = require_uncertainty(record), record.target
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            variances = found.score_variances(whitened(self.predictor, found, predictors))
            if self.kind == "prediction":
                variances += found.noise**2 / _weights(record, found, table, predictors)
            reach = t_margin(record, self.level) * np.sqrt(variances)[:, None]
            ends = (target.means(scores + side * reach)[:, -1] for side in (-1, 1))
            return tuple(map(target.in_own_units, ends))
