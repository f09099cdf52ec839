"""Each method for groups on its own, judged by optimality conditions that are written apart."""

import numpy as np
import pytest
from group_optimality import group_violation
from scipy import sparse

import riata
from riata.solvers.quadratic.choice import QuadraticSolver
from riata.solvers.quadratic.groups import choice as group_choice
from riata.solvers.quadratic.groups.choice import GroupSolver
from riata.solvers.quadratic.groups.sweeps import runs as group_sweeps


def only(monkeypatch, method):
    """Force one method. Calling any other fails."""
    monkeypatch.setattr(group_choice, "_FEW_COLUMNS", 0)
    monkeypatch.setattr(GroupSolver, "_room", lambda *_: -1)
    monkeypatch.setattr(GroupSolver, "_prefers_rows", lambda *_: method == "group_rows")
    monkeypatch.setattr(
        group_choice, "sweep_cost", lambda *_: 0 if method == "group_sweeps" else np.inf
    )
    for other in {"group_newton", "group_rows", "group_sweeps", "group_gradients"} - {method}:
        monkeypatch.setattr(group_choice, other, None)


def untidy(rng, rows, columns, targets, common=0, density=1):
    """With unlike scales, a copy, and a constant column at the head of a group."""
    X = rng.normal(size=(rows, columns)) + common * rng.normal(size=(rows, 1))
    X *= rng.uniform(0.5, 2, columns) * (rng.random(X.shape) < density)
    X[:, 0], X[:, 40] = density == 1, X[:, 1]
    signal = X[:, :30] @ rng.normal(size=(30, targets))
    return X, np.squeeze(signal / signal.std() + rng.normal(size=(rows, targets)))


@pytest.mark.parametrize("seed", range(6))
def test_conjugate_gradients_solve_hundreds_of_active_columns(seed, monkeypatch):
    only(monkeypatch, "group_gradients")
    monkeypatch.setattr(group_sweeps, "_COMMON_FACTOR", 0)
    X, Y = untidy(np.random.default_rng(seed), 150, 700, 3, common=seed % 2)
    y, loss = [(Y[:, 0], "squared"), (Y, "squared"), (Y[:, 0] > 0, "logistic")][seed % 3]
    options = {"column_groups": np.arange(700) % 50, "joint": True, "loss": loss}
    for fit in riata.path(X, y, np.geomspace(0.1, 0.02, 8), **options)[::7]:
        assert group_violation(X, y, fit, **options) < 1e-6


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize(("targets", "size"), [(1, 4), (3, 1), (3, 4)])
@pytest.mark.parametrize(
    ("method", "density"), [("group_rows", 1), ("group_sweeps", 1), ("group_sweeps", 0.1)]
)
def test_one_method_follows_a_whole_wide_path(
    method, density, targets, size, l1_ratio, monkeypatch
):
    """With uneven groups and some rows of no weight."""
    only(monkeypatch, method)
    rng = np.random.default_rng(size)
    X, y = untidy(rng, 61, 900, targets, common=method == "group_rows", density=density)
    options = {
        "column_groups": rng.integers(900 // size, size=900) if size > 1 else None,
        "joint": True,
        "l1_ratio": l1_ratio,
        "weights": rng.integers(3, size=61),
        "standardize": False,
    }
    for fit in riata.path(X if density == 1 else sparse.csr_array(X), y, **options)[::11]:
        assert group_violation(X, y, fit, **options) < 1e-6


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("loss", "density"), [("logistic", 1), ("poisson", 0.1), ("multinomial", 0.1)]
)
def test_sweeps_take_every_newton_step(loss, density, intercept, monkeypatch):
    only(monkeypatch, "group_sweeps")
    monkeypatch.setattr(QuadraticSolver, "will_factor", lambda *_: False)
    rng = np.random.default_rng(0)
    X, Y = untidy(rng, 101, 600, 4, density=density)
    y = {"logistic": Y[:, 0] > 1, "poisson": np.round(Y[:, 0] ** 2), "multinomial": Y.argmax(1)}[
        loss
    ]
    options = {
        "column_groups": rng.integers(300, size=600),
        "joint": True,
        "loss": loss,
        "intercept": intercept,
    }
    options |= {"l1_ratio": 0.9, "weights": rng.integers(3, size=101)}
    for fit in riata.path(X if density == 1 else sparse.csr_array(X), y, **options)[::11]:
        assert group_violation(X, y, fit, **options) < 1e-6


@pytest.mark.parametrize("seed", range(16))
def test_wide_paths_are_exact_on_any_grid_and_in_any_units(seed):
    """Coarse and deep grids give far starts, on which one method must hand over to another."""
    rng = np.random.default_rng(seed)
    density, loss = (
        [1, 0.05][seed % 2],
        ["squared", "squared", "logistic", "poisson"][seed // 2 % 4],
    )
    X, y = untidy(rng, 120, 1000, 2 if seed % 8 in (2, 3) else 1, rng.integers(2), density)
    y = {
        "squared": y * 10.0 ** rng.integers(-30, 30),
        "logistic": y > 0,
        "poisson": np.round(y**2),
    }[loss]
    groups = rng.integers(200, size=1000)
    options = {
        "loss": loss,
        "column_groups": groups,
        "joint": True,
        "penalty_weights": rng.uniform(0.5, 2, 200)[groups]
        * (groups > 0 if seed > 7 and loss == "squared" else 1),
        "standardize": bool(rng.integers(2)),
        "intercept": bool(rng.integers(3)),
    }
    given = X if density == 1 else sparse.csc_array(X)
    top = riata.path(given, y, max_terms=20, **options).lams[0]
    lams = top * np.geomspace(0.9, rng.choice([3e-2, 1e-3]), rng.choice([2, 6, 20]))
    for fit in riata.path(given, y, lams, **options):
        assert group_violation(X, y, fit, **options) < 1.1e-6
