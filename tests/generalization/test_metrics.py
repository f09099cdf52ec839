"""Cross-validation by a measure other than the loss."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import riata

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 5)).round()
SCORE = X[:, 0] - X[:, 1] + RNG.normal(size=120)
WEIGHTS, FOLDS, LAMS = RNG.choice([0, 1, 2.5], 120), np.arange(120) % 3, [9, 0.15, 0.01]
TARGETS = {
    "squared": SCORE,
    "poisson": RNG.poisson(np.exp(SCORE / 2)),
    "logistic": (SCORE > 0.3) * 1,
    "multinomial": np.digitize(SCORE, [-1, 0.6]),
}


def expected_error(metric, y, predicted, weights):
    if metric == "auc":
        return 1 - metrics.roc_auc_score(y, predicted, sample_weight=weights, multi_class="ovr")
    if metric == "mae":
        return metrics.mean_absolute_error(y, predicted, sample_weight=weights)
    labels = predicted > 0.5 if predicted.ndim == 1 else predicted.argmax(axis=1)
    return metrics.zero_one_loss(y, labels, sample_weight=weights)


@pytest.mark.parametrize(
    ("loss", "metric"),
    [("squared", "mae"), ("poisson", "mae"), ("logistic", "mae")]
    + [(loss, metric) for loss in ("logistic", "multinomial") for metric in ("error_rate", "auc")],
)
def test_each_folds_error_is_scikit_learns(loss, metric):
    y, options = TARGETS[loss], {"loss": loss, "weights": WEIGHTS, "metric": metric}
    found = riata.cross_validate(X, y, FOLDS, LAMS, keep_predictions=True, **options)
    for fold, k in np.ndindex(3, 3):
        own = fold == FOLDS
        expected = expected_error(metric, y[own], found.predictions[own, k], WEIGHTS[own])
        assert_allclose(found.fold_errors[fold, k], expected, atol=1e-12)
    assert found.index_min > 0
    if loss == "logistic":
        lazy = riata.cross_validate(da.from_array(X, (70, 5)), y, FOLDS, LAMS, **options)
        assert_allclose(lazy.error, found.error, atol=1e-6)


def test_concordance_counts_the_pairs_in_each_fold():
    times, events = np.exp(-SCORE), WEIGHTS > 0
    y = np.column_stack([times, events])
    found = riata.cross_validate(
        X, y, FOLDS, LAMS, keep_predictions=True, loss="cox", metric="concordance"
    )
    for fold, k in np.ndindex(3, 3):
        own = fold == FOLDS
        risks, pairs = (
            found.predictions[own, k],
            (times[own, None] < times[own]) & events[own, None],
        )
        right = (np.sign(risks[:, None] - risks) + 1) / 2
        assert_allclose(found.fold_errors[fold, k], 1 - right[pairs].mean())


def test_a_fold_of_one_class_is_left_out_of_the_auc():
    y = TARGETS["logistic"]
    folds = np.where((y == 0) & (FOLDS == 0), 3, np.arange(120) % 2)
    found = riata.cross_validate(X, y, folds, LAMS, loss="logistic", metric="auc")
    assert found.fold_errors.shape == (2, 3)
    assert found.error[0] == 0.5
    with pytest.raises(riata.InputError, match="no fold has such a pair"):
        riata.cross_validate(X[:12], y[:12], "loo", [0.1], loss="logistic", metric="auc")


def test_refusals():
    for metric, message in [("auc", "cannot be combined with squared"), ("r2", "no metric 'r2'")]:
        with pytest.raises(riata.InputError, match=message):
            riata.cross_validate(X, SCORE, metric=metric)
    with pytest.raises(riata.InputError, match="only moments"):
        riata.Accumulator().add(X, SCORE).cross_validate(metric="mae")
