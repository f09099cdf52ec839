import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from riata import ConvergenceWarning, InputError, descend, weight_decay

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 5))
Y = X @ [3, -2, 0, 0, 1] + 0.1 * RANDOM.normal(size=40)


def test_each_entry_is_one_more_step():
    run = descend(X, Y, lam=0.3, start=np.ones(5), step=0.05, epochs=4)
    coef = np.ones(5)
    for kept, objective in zip(run.coefs, run.objectives, strict=True):
        coef = coef - 0.05 * (X.T @ (X @ coef - Y) / 40 + 0.3 * coef)
        assert_allclose(kept, coef, rtol=1e-13)
        assert objective == pytest.approx(np.mean((Y - X @ coef) ** 2) / 2 + 0.15 * coef @ coef)
    assert len(run.coefs) == 4
    assert_allclose(run.predict(X), X @ coef)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_default_step_descends_to_the_optimum(l1_ratio):
    run = descend(X, Y, lam=0.4, l1_ratio=l1_ratio)
    assert np.all(np.diff(run.objectives) < 1e-14)
    slope = X.T @ (Y - X @ run.coef) / 40 - 0.4 * (1 - l1_ratio) * run.coef
    active = run.coef != 0
    assert_allclose(slope[active], 0.4 * l1_ratio * np.sign(run.coef[active]), atol=1e-12)
    assert np.all(np.abs(slope[~active]) <= 0.4 * l1_ratio)
    assert l1_ratio < 1 or active.sum() == 3


def test_shuffling_is_seeded_and_visits_every_row():
    runs = [descend(X, Y, stochastic=True, epochs=100, seed=seed) for seed in (1, 1, 2)]
    assert_array_equal(runs[0].coefs, runs[1].coefs)
    assert not np.array_equal(runs[0].coefs, runs[2].coefs)
    assert_allclose(runs[2].coef, np.linalg.lstsq(X, Y)[0], atol=0.01)
    one_pass = descend(np.eye(6), np.arange(6), stochastic=True, step=1, epochs=1)
    assert one_pass.coef.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_long_run_is_the_same_as_its_parts():
    options = {"stochastic": True, "shuffle": False, "step": 1e-7}
    whole = descend(X, Y, epochs=30_000, **options)
    rest = descend(
        scipy.sparse.csr_array(X), Y, start=whole.coefs[14_999], epochs=15_000, **options
    )
    assert_array_equal(rest.coefs, whole.coefs[15_000:])


@pytest.mark.parametrize("epochs", [10, 5000])
def test_divergence_is_reported_with_its_finite_history(epochs):
    with pytest.warns(ConvergenceWarning, match="diverged with step=5"):
        run = descend(X, Y, step=5, epochs=epochs)
    assert len(run.coefs) >= 10
    assert np.isfinite(run.objectives).all()


def test_weight_decay_is_descent_on_the_penalty_alone():
    decay = weight_decay(-2, 0.3, 9)
    options = {"start": [-2], "step": 0.3, "epochs": 9}
    assert_allclose(decay.l1[1:], descend([0], [0], 1, 1, **options).coefs[:, 0])
    assert_allclose(decay.l2[1:], descend([0], [0], 2, 0, **options).coefs[:, 0])


@pytest.mark.parametrize(
    "options",
    [{"lam": -1}, {"l1_ratio": 2}, {"step": 0}, {"epochs": 0}, {"epochs": 10**12}, {"start": [1]}],
)
def test_refusals(options):
    with pytest.raises(InputError, match=next(iter(options))):
        descend(X, Y, **options)
