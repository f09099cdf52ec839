"""Cross-validation against fitting each fold by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import riata
from riata.generalization.folds.assignment import shuffled_folds, stratified_folds
from riata.generalization.tuning import fold_fits

LAMS = np.array([0.02, 0.5, 0.1])


def problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * rng.uniform(0.5, 3, p) + rng.normal(size=p)
    return X, X[:, 0] - X[:, 1] + rng.normal(size=n), rng.uniform(0.2, 2, n)


@pytest.mark.parametrize("shape", [(40, 4), (24, 60), (30, 1200)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize(
    "splitter", [KFold(4), TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)]
)
def test_equals_refitting_each_fold(shape, storage, l1_ratio, splitter):
    X, y, w = problem(*shape)
    result = riata.cross_validate(
        storage(X), y, splitter, LAMS, keep_predictions=True, weights=w, l1_ratio=l1_ratio
    )
    errors, shares, predictions = [], [], np.full((len(y), 3), np.nan)
    for train, test in splitter.split(X):
        predictions[test] = riata.path(
            X[train], y[train], LAMS, weights=w[train], l1_ratio=l1_ratio
        ).predict(X[test])
        errors.append(np.average((predictions[test] - y[test, None]) ** 2, axis=0, weights=w[test]))
        shares.append(w[test].sum())
    error = np.average(errors, axis=0, weights=shares)
    variance = np.average((errors - error) ** 2, axis=0, weights=shares) / (len(shares) - 1)
    assert_allclose(result.error, error, rtol=1e-9)
    assert_allclose(result.standard_error, np.sqrt(variance), rtol=1e-8)
    assert_allclose(result.predictions, predictions, atol=1e-9)
    assert_array_equal(result.lams, LAMS)


@pytest.mark.parametrize("loss", ["logistic", "multinomial", "poisson"])
def test_error_is_the_mean_held_out_deviance(loss):
    from scipy.special import xlogy

    X, signal, _ = problem(90, 4)
    y = np.digitize(signal, np.quantile(signal, [0.5] if loss == "logistic" else [0.3, 0.6]))
    folds, offset = np.arange(90) % 3, np.linspace(-0.5, 0.5, 90)
    result = riata.cross_validate(
        X, y, folds, LAMS, keep_predictions=True, loss=loss, offset=offset
    )
    held = folds == 1
    path = riata.path(X[~held], y[~held], LAMS, loss=loss, offset=offset[~held])
    assert_allclose(result.predictions[held], path.predict(X[held], offset[held]), atol=1e-5)
    means, column = result.predictions, y[:, None]
    if loss == "poisson":
        deviance = 2 * (xlogy(column, column / means) - column + means)
    else:
        own = (
            np.where(column, means, 1 - means) if loss == "logistic" else means[np.arange(90), :, y]
        )
        deviance = -2 * np.log(own)
    assert_allclose(result.error, deviance.mean(axis=0))


@pytest.mark.parametrize("shape", [(25, 4), (12, 30), (10, 9)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("free", [False, True])
def test_leave_one_out_zeroes_one_weight_and_keeps_the_rest(shape, intercept, free):
    X, y, w = problem(*shape)
    X[:, 2] = np.arange(len(y)) == 3  # Row 3 alone determines this coefficient.
    Y, lams = np.column_stack([y, y**2]), np.array([0.3, 1e-4] if free else [0.3, 1e-4, 0])
    v = np.where(np.isin(np.arange(shape[1]), [0, 2]) & free, 0, 1.0)
    options = {"l1_ratio": 0, "intercept": intercept}
    result = riata.cross_validate(
        X, Y, "loo", lams, keep_predictions=True, weights=w, penalty_weights=v, **options
    )

    w = w / w.sum()
    Z = X / np.sqrt(w @ (X - intercept * (w @ X)) ** 2)
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        path = riata.path(
            Z[rest],
            Y[rest],
            lams / (1 - w[row]),
            weights=w[rest],
            penalty_weights=v,
            standardize=False,
            **options,
        )
        assert_allclose(result.predictions[row], path.predict(Z[[row]])[0], rtol=1e-6, atol=1e-7)
    errors = ((result.predictions - Y[:, None]) ** 2).mean(axis=2)
    assert_allclose(result.error, w @ errors)
    assert_allclose(result.standard_error, np.sqrt(w @ (errors - w @ errors) ** 2 / (len(y) - 1)))


def test_leave_one_out_for_the_lasso_refits():
    X, y, _ = problem(15, 3)
    assert_allclose(
        riata.cross_validate(X, y, "loo", LAMS).error,
        riata.cross_validate(X, y, KFold(15), LAMS).error,
    )


def test_both_rules():
    result = riata.cross_validate(*problem(80, 30)[:2])
    best = result.error.argmin()
    within = result.error <= result.error[best] + result.standard_error[best]
    assert result.lam_min == result.lams[best] == result.best.lam
    assert result.lam_1se == result.lams[within].max() > result.lam_min


def test_a_default_grid_is_extended_while_its_last_value_wins():
    X, _, _ = problem(60, 5)
    y = X @ np.arange(1, 6) + 1e-7 * np.sin(np.arange(60))
    result = riata.cross_validate(X, y, keep_predictions=True)
    assert len(result.lams) == len(result.path) == len(result.error) > 100
    assert result.lam_min < 1e-6 * result.lams[0]
    # Errors this small cannot be had from moments, which would cancel.
    assert_allclose(result.error, ((result.predictions - y[:, None]) ** 2).mean(axis=0), rtol=1e-6)


def test_offsets_and_columns_constant_in_a_fold_lose_no_digits():
    X, y, _ = problem(50, 4)
    X = np.round(X * 256) / 256
    X[:, 3] = np.where(np.arange(50) == 0, 0.7, 0.1)
    plain = riata.cross_validate(X, y, 5, [0.1, 0])
    moved = riata.cross_validate(X + [1e9, 0, -1e9, 0], y, 5, [0.1, 0])  # noqa: RUF005
    assert_allclose(moved.error, plain.error, rtol=1e-11)
    assert plain.error.max() < 3


def test_shuffled_folds_are_balanced_and_depend_only_on_position():
    whole = shuffled_folds(50_003, 7, seed=1)
    assert np.ptp(np.bincount(whole)) <= 1
    for start, stop in [(0, 10), (5, 6), (28_000, 29_001), (40, 40)]:
        assert_array_equal(shuffled_folds(stop - start, 7, 1, first_row=start), whole[start:stop])
    assert np.mean(whole == shuffled_folds(50_003, 7, seed=2)) == pytest.approx(1 / 7, abs=0.01)


def test_stratified_folds_share_out_every_class():
    labels = np.repeat([2, 0, 1], [3, 41, 17])
    folds = stratified_folds(labels, 5, seed=0)
    for rows in (labels == 0, labels == 1, labels == 2, labels >= 0):
        assert np.ptp(np.bincount(folds[rows], minlength=5)) <= 1


@pytest.mark.parametrize("at_once", [0, 2**25])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("trouble", ["none", "columns", "target", "weight"])
def test_folds_by_subtraction_equal_refitting(monkeypatch, at_once, intercept, l1_ratio, trouble):
    monkeypatch.setattr(fold_fits, "_FEW_MOMENT_VALUES", 0)
    monkeypatch.setattr(fold_fits, "_FOLD_VALUES", at_once)
    X, y, w = problem(200, 40)
    ids = np.arange(200) % 5
    w[7] = 0
    if trouble == "columns":
        X[:, 0] += 1e9 * intercept
        X[:, 2] = np.arange(200) == 3  # constant without that row
        X[8, 1], X[13, 4] = 1e7, -1e3
        X[:, 5] = 4.0
    y[0] += 1e8 * (trouble == "target")
    w[ids == 1] *= 1e9 if trouble == "weight" else 1
    options = {"l1_ratio": l1_ratio, "intercept": intercept}
    result = riata.cross_validate(X, y, ids, LAMS, keep_predictions=True, weights=w, **options)
    X[:, 0] -= 1e9 * intercept * (trouble == "columns")  # `predict` would round at that offset.
    for fold in range(5):
        train = ids != fold
        expected = riata.path(X[train], y[train], LAMS, weights=w[train], **options)
        assert_allclose(
            result.predictions[~train], expected.predict(X[~train]), rtol=1e-7, atol=1e-6
        )
