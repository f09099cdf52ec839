"""The translations in docs/from-glmnet.md, against glmnet itself and its stored answers.

glmnet.txt is the output of glmnet.R under glmnet 5.0.
"""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import riata

HERE = Path(__file__).parent
X, y = load_diabetes(return_X_y=True, scaled=False)
X, y = X[:123, [0, 1, 2, 3, 6, 8]], y[:123]
WEIGHTS, FOLDS = 1.0 + np.arange(len(y)) % 3, 1 + np.arange(len(y)) % 5
CLASSES = np.digitize(y, [100, 170])


def run_glmnet(folder):
    rscript = os.environ.get("RIATA_RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        pytest.skip("R is absent: put Rscript on PATH, or set RIATA_RSCRIPT")
    table, header = np.column_stack([X, y, WEIGHTS, FOLDS, CLASSES]), "a,b,c,d,e,f,y,w,fold,class"
    np.savetxt(folder / "data.csv", table, delimiter=",", header=header, comments="")
    command = [rscript, HERE / "glmnet.R", folder / "data.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "no package called" in done.stderr:
        pytest.skip("R has no glmnet package")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["stored", "live"])
def glmnet(request, tmp_path_factory):
    if request.param == "stored":
        text = (HERE / "glmnet.txt").read_text()
    else:
        text = run_glmnet(tmp_path_factory.mktemp("glmnet"))
    return {name: np.array(row, float) for name, *row in map(str.split, text.splitlines())}


def gaussian(lam, alpha, weights=None):
    spread = np.sqrt(np.cov(y, aweights=weights, bias=True))
    l1, l2 = lam * alpha, lam * (1 - alpha) / spread
    return {"lam": l1 + l2, "l1_ratio": l1 / (l1 + l2), "weights": weights}


FACTORS = np.array([0, 1, 2, 1, 5, 0.5])
CALLS = {
    "lasso": {"lam": 3},
    "raw": {"lam": 3, "standardize": False},
    "ridge": gaussian(30, 0),
    "elastic-net": gaussian(8, 0.4, WEIGHTS),
    "family-object": {"lam": 0.5, "l1_ratio": 0.4},
    "factors": {"lam": 3, "penalty_weights": FACTORS / FACTORS.mean()},
    "limits": {"lam": 1, "bounds": (0, 4)},
    "no-intercept": {
        "lam": 3,
        "intercept": False,
        "standardize": False,
        "penalty_weights": X.std(axis=0),
    },
    "binomial": {"y": y > 140, "lam": 0.03, "l1_ratio": 0.5, "loss": "logistic"},
    "multinomial": {"y": CLASSES, "lam": 0.03, "l1_ratio": 0.5, "loss": "multinomial"},
    "poisson": {"lam": 2, "l1_ratio": 0.5, "loss": "poisson", "offset": np.log(WEIGHTS)},
    "mgaussian": {"y": np.column_stack([y, 100 * CLASSES + X[:, 0]]), "lam": 8, "joint": True},
    "grouped": {"y": CLASSES, "lam": 0.06, "loss": "multinomial", "joint": True},
    "relaxed": {"lam": 40 * 0.6**3, "relax": 0.25},
}


@pytest.mark.parametrize("name", CALLS)
def test_fits(glmnet, name):
    fit = riata.solve(X, **{"y": y} | CALLS[name])
    terms = np.vstack([fit.intercept, fit.coef.reshape(X.shape[1], -1)])
    if name in (
        "multinomial",
        "grouped",
    ):  # A shift common to the intercepts changes no probability.
        terms[0] -= terms[0].mean()
    assert_allclose(terms.T.ravel(), glmnet[name], rtol=1e-6, atol=1e-9)


def test_default_grid(glmnet):
    assert_allclose(riata.path(X, y).lams[:20], glmnet["grid"], rtol=1e-8)


def test_cross_validation(glmnet):
    cv = riata.cross_validate(X, y, FOLDS, 40 * 0.6 ** np.arange(12), weights=WEIGHTS)
    ours = [*cv.error, *cv.standard_error, cv.lam_min, cv.lam_1se]
    assert_allclose(ours, glmnet["cross-validation"], rtol=1e-7)


def test_a_paths_figures_and_relaxed_cross_validation(glmnet):
    cv = riata.cross_validate(X, y, FOLDS, 40 * 0.6 ** np.arange(12), relax=True)
    path = cv.by_relax[1].path
    assert_allclose([*path.df, *path.deviance_explained], glmnet["figures"], atol=1e-8)
    assert_allclose(cv.by_relax[0.5].error, glmnet["relaxed-cv"], rtol=1e-7)


def test_other_measures(glmnet):
    lams, options = 0.2 * 0.6 ** np.arange(12), {"loss": "logistic"}
    mae, error_rate, auc = (
        riata.cross_validate(X, y > 140, FOLDS, lams, metric=metric, **options).error
        for metric in ("mae", "error_rate", "auc")
    )
    ours = [2 * mae, error_rate, 1 - auc]
    assert_allclose(ours, [glmnet["mae"], glmnet["class"], glmnet["auc"]], rtol=1e-5)
