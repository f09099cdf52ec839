import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

from riata import Distribution, InputError, bias_variance, learning_curve

LINE = Distribution(lambda x: 3 * x, 0.5, low=-1, high=1)


def fit_mean(x, y):
    return lambda new: np.full(new.shape[0], y.mean())


def test_any_slice_of_a_sample_has_the_stated_distribution():
    x, y = LINE.sample(20_000, 1)
    for part in (slice(0, 3000), slice(-3000, None)):
        assert kstest(x[part], "uniform", (-1, 2)).pvalue > 0.01
        assert kstest((y - 3 * x)[part], "norm", (0, 0.5)).pvalue > 0.01
    assert abs(np.corrcoef(x, y - 3 * x)[0, 1]) < 0.03


def test_seeds():
    train, holdout = LINE.split(10, 10, seed=4)
    assert_array_equal(train, LINE.sample(10, 4))
    assert not np.isin(holdout.x, train.x).any()
    assert not np.isin(LINE.sample(10).x, LINE.sample(10).x).any()


def test_several_columns_and_constants():
    X, y = Distribution(lambda X: X @ [1, 2], columns=2).sample(5, 0)
    assert_allclose(y, X[:, 0] + 2 * X[:, 1])
    assert Distribution(lambda x: 2).sample(3).y.tolist() == [2, 2, 2]


def test_bias_and_variance_of_the_mean():
    # var f = 3, so the mean of n points has bias² 3 and variance (3 + 0.25)/n.
    parts = bias_variance(fit_mean, LINE, 10, repeats=2000)
    assert parts.bias_squared == pytest.approx(3, rel=0.002)
    assert parts.variance == pytest.approx(0.325, rel=0.1)
    assert parts.error == pytest.approx(np.mean((parts.predictions - parts.truth) ** 2) + 0.25)


def test_learning_curve_of_the_mean():
    curve = learning_curve(fit_mean, LINE, [2, 5, 50], repeats=1500)
    assert_allclose(curve.train_error, 3.25 * (1 - 1 / curve.sizes), rtol=0.1)
    assert_allclose(curve.holdout_error, 3.25 * (1 + 1 / curve.sizes), rtol=0.05)
    assert curve.noise == 0.25


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.coo_array])
def test_held_out_rows_of_a_table_are_never_trained_on(kind):
    def memorize(X, y):
        return lambda new: np.isin(new @ np.ones(1), X @ np.ones(1))

    curve = learning_curve(memorize, (kind(np.arange(50.0)[:, None]), np.ones(50)), repeats=3)
    assert curve.sizes[-1] == 40
    assert (curve.train_errors == 0).all()
    assert (curve.holdout_errors == 1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Distribution(np.sin, -1), "noise"),
        (lambda: Distribution(np.sin, 1, 2, 1), "low below high"),
        (lambda: Distribution(lambda x: x[:2]).sample(5), "one value for each"),
        (lambda: LINE.sample(0), "at least 1"),
        (lambda: learning_curve(fit_mean, (np.ones(10), np.ones(10)), [9]), "only 8 rows"),
        (lambda: learning_curve(fit_mean, (np.ones(10), np.ones(9))), "one y for each"),
        (lambda: bias_variance(fit_mean, LINE, 5, repeats=1), "at least 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()
