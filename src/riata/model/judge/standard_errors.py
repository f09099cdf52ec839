"""Standard errors of an unpenalized fit, by the method that its rows call for.

With Z the terms, whitened so that Σ w·curvature·zzᵀ = I, the coefficients move with Σ z·e, where
e is a row's weighted pull. Each method is an estimate of that sum's covariance.
"""

import operator
import re
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from riata.engine.inference import Inference
from riata.generalization.scores.dependence import serial_variances
from riata.model.judge.hazard_covariance import covariance_root
from riata.model.prepare.data import PreparedData, TableRows
from riata.model.schema.target import Target
from riata.model.select.learner import CandidateFit
from riata.model.select.linear_score import LinearScore
from riata.model.select.named_terms import Shown
from riata.support.arrays import Floats, Indices

# Up to this many groups, each is left out in turn. With more, that changes little.
_MOST_JACKKNIFED = 500
# Times are pooled into at most this many steps where their rows cannot be taken one by one.
_MOST_STEPS = 1000
# A direction that one group alone determines has no estimable variance.
_ALONE = 1e-9
# A covariance matrix is kept up to this many terms, which is about a megabyte of the model file.
MOST_COVARIED = 200
# It takes a pass over the rows, which is made for its sake alone up to this many rows × terms².
_MOST_WORK = 2e9
_SURVEY_WEIGHT = re.compile(r"survey|sampl|pwgt|perwt|fnlwgt|wt(int|mec)|^[pf]weight|svy", re.I)


class Whitened(NamedTuple):
    """Z = [1 X]·root for X's estimable `terms`. `shown` takes Z's coefficients to displayed ones.

    Their covariance is `robust` or, under the classical method, noise² times the identity.
    """

    terms: Indices
    root: Floats
    shown: Floats
    noise: float
    robust: Floats | None = None


class StandardErrors(NamedTuple):
    """Of the displayed terms, and then the intercept; NaN where there is none."""

    values: Floats
    method: str
    degrees_of_freedom: float  # infinite where the normal distribution applies
    whitened: Whitened | None = None


@dataclass(frozen=True)
class _Rows:
    """Gives the training rows of a block, as [1 X] and pull, each times √(w·curvature)±1."""

    target: Target
    fit: CandidateFit
    terms: Indices
    last_fold: int

    def __call__(self, rows: TableRows) -> tuple[Floats, Floats, Indices | None]:
        rows, loss, encoding = (
            rows[rows.folds <= self.last_fold],
            self.target.objective,
            self.fit.encoding,
        )
        X = encoding.apply(encoding.expansion.matrix(rows.predictors))[:, self.terms]
        X = np.column_stack([np.ones(len(rows.y)), X if isinstance(X, np.ndarray) else X.toarray()])
        scores = LinearScore.of(self.fit).scores(rows).T
        curvature = loss.curvature(loss.mean(scores.copy()), scores.copy()).diagonal()[0]
        roots = np.sqrt(np.maximum(rows.weights * curvature, 1e-300))
        pulls = rows.weights * loss.pull(self.target.encode(rows.y).T, scores)[0]
        return X * roots[:, None], pulls / roots, rows.clusters


def standard_errors(data: PreparedData, fit: CandidateFit) -> StandardErrors | None:
    """None unless the fit is unique and unpenalized."""
    inference = fit.solution and fit.solution.inference
    if inference and data.target.follow_up:
        return _of_hazards(data, fit, inference)
    if not inference or inference.intercept_standard_error is None:
        return None
    shown, classical = Shown.of(fit.encoding), _classical(data, inference)
    terms = np.flatnonzero(np.isfinite(classical.values[:-1]))
    if not np.isfinite(classical.values[-1]) or (shown.blocks and len(terms) < fit.encoding.width):
        return None
    read = _Rows(data.target, fit, terms, max(data.plan.final))
    method = _robust_method(data, read)
    small = len(terms) <= MOST_COVARIED
    cheap = small and not data.is_streamed and data.rows * len(terms) ** 2 <= _MOST_WORK
    if method is None and not shown.blocks and not cheap:
        return classical

    # The column of ones comes first, so the rest of the triangle factors the centred terms.
    triangle = data.blocks.reduce(partial(_triangle, read), _stacked)
    inverse = np.linalg.inv(triangle[1:, 1:])
    root = np.zeros_like(triangle)
    root[1:, 1:], root[0] = inverse, np.append(1, -triangle[0, 1:] @ inverse) / triangle[0, 0]
    to_shown = np.zeros((len(classical.values), len(root)))
    to_shown[np.append(-1, terms)] = root
    with np.errstate(over="ignore", invalid="ignore"):
        noise = classical.values[-1] / np.linalg.norm(root[0])
        to_shown = shown.apply(to_shown)
        lengths = np.hypot.reduce(to_shown, axis=1)
        directions = np.nan_to_num(to_shown / lengths[:, None])
        whitened = Whitened(terms, root, to_shown, noise)
        if method is None:
            values = noise * lengths if shown.blocks else classical.values
            return classical._replace(values=values, whitened=whitened if small else None)
    if data.roles.time:
        variances, freedom = _serial(data, read, root, directions)
    else:
        robust, alone, freedom = _sandwich(data, read, root)
        estimable = ((directions @ alone.T) ** 2).sum(axis=1) < 0.01
        variances = np.where(estimable, np.vecdot(directions @ robust, directions).clip(0), np.nan)
        whitened = whitened._replace(robust=None if len(alone) else robust)
    values = np.where(lengths > 0, lengths * np.sqrt(variances), np.nan)
    return StandardErrors(values, method, freedom, whitened if small else None)


def _of_hazards(data: PreparedData, fit: CandidateFit, inference: Inference) -> StandardErrors:
    """The partial likelihood's own hold while no subject has more than one event."""
    rows, roles, shown = data.training_rows(), data.roles, Shown.of(fit.encoding)
    clusters, method = None, "classical"
    subjects = None if roles.groups in (None, roles.strata) else rows.clusters
    if subjects is not None and np.bincount(subjects, rows.y).max() > 1:
        clusters, method = subjects, f"robust to likeness within each {roles.groups}"
    if clusters is None and roles.weights and _are_sampling_weights(data):
        clusters = np.arange(len(rows.y))
        method = f"robust, with {roles.weights} as sampling weights"
    errors = np.append(inference.standard_errors / np.sqrt(data.mean_weight), np.nan)
    if clusters is None and not shown.blocks:
        return StandardErrors(errors, method, np.inf)
    terms = np.flatnonzero(np.isfinite(errors))
    root = np.zeros((len(errors), len(terms)))
    root[terms] = covariance_root(data, fit, terms, clusters)
    values = np.hypot.reduce(shown.apply(root), axis=1)
    return StandardErrors(np.where(np.isfinite(errors), values, np.nan), method, np.inf)


def _classical(data: PreparedData, inference: Inference) -> StandardErrors:
    """The engine's, which saw weights of mean 1, and each copy of a counted row as one row."""
    assert inference.intercept_standard_error is not None
    errors = np.append(inference.standard_errors, inference.intercept_standard_error)
    freedom = inference.degrees_of_freedom
    if not data.target.objective.has_dispersion:
        return StandardErrors(errors / np.sqrt(data.mean_weight), "classical", freedom)
    counted = freedom + data.rows * (data.mean_count - 1)
    return StandardErrors(errors * np.sqrt(freedom / (counted or 1)), "classical", counted)


def _robust_method(data: PreparedData, read: _Rows) -> str | None:
    """In words; None where the classical errors hold."""
    roles, loss = data.roles, data.target.objective
    if roles.groups:
        return f"robust to likeness within each {roles.groups}"
    if roles.time:
        return f"robust to correlation along {roles.time}"
    if roles.weights and _are_sampling_weights(data):
        return f"robust, with {roles.weights} as sampling weights"
    if loss.has_dispersion or data.target.classes:
        return None
    pearson = read(data.held)[1]
    freedom = len(pearson) * data.mean_count - len(read.terms) - 1
    dispersion = data.mean_weight * (pearson @ pearson) / max(freedom, 1)
    if dispersion <= 1 + max(0.1, 2 * np.sqrt(2 / max(freedom, 1))):
        return None
    return (
        f"robust to overdispersion: the counts vary {dispersion:.3g} times as much as "
        f"{loss.title} expects"
    )


def _are_sampling_weights(data: PreparedData) -> bool:
    """By their name; or, for classes, because they can be neither counts nor near 1."""
    mean = data.mean_weight / data.mean_count
    weights = data.held.weights * data.mean_weight
    fractional = not np.allclose(weights, weights.round(), rtol=1e-9, atol=0)
    unlike_counts = bool(data.target.classes) and fractional and not 1 / 3 < mean < 3
    return unlike_counts or bool(_SURVEY_WEIGHT.search(data.roles.weights or ""))


def _sandwich(data: PreparedData, read: _Rows, root: Floats) -> tuple[Floats, Floats, float]:
    """Σ over groups, or else rows, of the squared change from leaving each out.

    Also the directions that one group alone determines, and the degrees of freedom.
    """
    clusters, alone = data.held.clusters, np.zeros((0, len(root)))
    if clusters is None:
        squares = data.blocks.reduce(partial(_row_squares, read, root), operator.add)
        return squares / data.mean_count, alone, np.inf
    if data.is_streamed or len(np.unique(clusters)) > _MOST_JACKKNIFED:
        sums = _cluster_sums(data, read, root, 1)[0]
    else:
        X, pearson, own = read(data.held)
        found = [_left_out(X[own == k] @ root, pearson[own == k]) for k in np.unique(own)]  # type: ignore[arg-type]
        sums, alone = np.array([change for change, _ in found]), np.vstack([a for _, a in found])
    return sums.T @ sums * (1 - 1 / len(sums)), alone, len(sums) - 1


def _left_out(Z: Floats, pearson: Floats) -> tuple[Floats, Floats]:
    """(I − ZᵀZ)⁻¹Zᵀe for one group's rows; and the directions that no other rows determine."""
    left, values, right = np.linalg.svd(Z, full_matrices=False)
    room = 1 - values**2
    return (pearson @ left * values / np.where(room > _ALONE, room, np.inf)) @ right, right[
        room <= _ALONE
    ]


def _row_changes(read: _Rows, root: Floats, rows: TableRows) -> tuple[Floats, Indices | None]:
    """The change from leaving out each row: z·e / (1 − leverage)."""
    X, pearson, clusters = read(rows)
    Z = X @ root
    return Z * (pearson / np.maximum(1 - np.vecdot(Z, Z), 1e-6))[:, None], clusters


def _row_squares(read: _Rows, root: Floats, rows: TableRows) -> Floats:
    changes = _row_changes(read, root, rows)[0]
    return changes.T @ changes


def _cluster_sums(
    data: PreparedData, read: _Rows, root: Floats, pooled: int
) -> tuple[Floats, Indices]:
    """Those changes, summed over each run of `pooled` clusters, in order."""

    def merge(
        left: tuple[Floats, Indices], right: tuple[Floats, Indices]
    ) -> tuple[Floats, Indices]:
        return _summed(np.vstack([left[0], right[0]]), np.append(left[1], right[1]))

    return data.blocks.reduce(partial(_block_sums, read, root, pooled), merge)


def _block_sums(read: _Rows, root: Floats, pooled: int, rows: TableRows) -> tuple[Floats, Indices]:
    changes, clusters = _row_changes(read, root, rows)
    assert clusters is not None
    return _summed(changes, clusters // pooled)


def _summed(values: Floats, clusters: Indices) -> tuple[Floats, Indices]:
    distinct, places = np.unique(clusters, return_inverse=True)
    sums = np.zeros((len(distinct), values.shape[1]))
    np.add.at(sums, places, values)
    return sums, distinct


def _serial(
    data: PreparedData, read: _Rows, root: Floats, directions: Floats
) -> tuple[Floats, float]:
    """From the residuals' spectrum; or, with several rows at a time, from that of their sums."""
    X, pearson, times = read(data.held)
    assert times is not None
    if not data.is_streamed and len(np.unique(times)) > 0.9 * len(times) > len(root):
        order = np.argsort(times, kind="stable")
        found, freedom = serial_variances(X[order] @ root, pearson[order], directions)
        return found, min(freedom, len(times) - len(root))
    sums = _cluster_sums(data, read, root, 1 + int(times.max()) // _MOST_STEPS)[0]
    level, variances, freedom = np.full((len(sums), 1), len(sums) ** -0.5), [], len(sums) - 1.0
    for series in directions @ sums.T:
        found, own = serial_variances(level, series - series.mean(), np.ones((1, 1)))
        variances.append(len(sums) * found[0])
        freedom = min(freedom, own)
    return np.array(variances), freedom


def _triangle(read: _Rows, rows: TableRows) -> Floats:
    return _stacked(read(rows)[0])


def _stacked(*parts: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))
