"""The estimators among scikit-learn's own checks and tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import riata.sklearn
from riata.sklearn import LassoCV, LogisticRegressionCV, RiataClassifier, RiataRegressor, RidgeCV

CLASSES = [getattr(riata.sklearn, name) for name in riata.sklearn.__all__ if name[0].isupper()]
# As in scikit-learn, the default alpha of these leaves little or nothing of the signal.
HEAVY = {f"{name}Regressor": {"alpha": 0.05} for name in ("Gamma", "Tweedie", "Quantile")}
ESTIMATORS = [
    kind(**HEAVY.get(kind.__name__, {})) for kind in CLASSES if kind is not RiataClassifier
]
ESTIMATORS += [RiataClassifier(cv=3, lams=[0.1, 0.01]), RiataRegressor(0.01, loss="poisson")]
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def data_for(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((80, 4)), columns=list("abcd"))
    y = 30 + 5 * X["a"] - 5 * X["c"] + rng.standard_normal(80) * 2
    if not get_tags(estimator).target_tags.single_output:
        y = np.column_stack([y, -y])
    return X, np.where(y > 30, "high", "low") if is_classifier(estimator) else y


@every_estimator
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@every_estimator
def test_pipeline_search_and_pickle(estimator):
    X, y = data_for(estimator)
    option = "fit_intercept" if hasattr(estimator, "fit_intercept") else "intercept"
    pipeline = make_pipeline(StandardScaler(), estimator)
    grid = {f"{pipeline.steps[-1][0]}__{option}": [False, True]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise")
    with parallel_config("loky", inner_max_num_threads=1):
        search.fit(X, y)
    assert search.best_score_ > 0.7
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@every_estimator
def test_feature_selection(estimator):
    selector = SelectFromModel(estimator, threshold="mean").fit(*data_for(estimator))
    assert list(selector.get_feature_names_out()) == ["a", "c"]


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV, LogisticRegressionCV, RiataRegressor])
def test_groups_reach_the_splitter_or_are_refused(kind):
    X, y = data_for(estimator := kind(cv=GroupKFold(3)))
    groups = np.arange(len(y)) % 7
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        estimator.fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        routed = clone(estimator).fit(X, y, groups=groups)
    explicit = kind(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_allclose(routed.coef_, explicit.coef_)


@pytest.mark.parametrize(
    "dtype", ["int64", "float32", "Float64", pd.SparseDtype(float, 0), "object"]
)
def test_frames_of_any_numeric_type(dtype):
    X, y = data_for(estimator := RidgeCV())
    X = (10 * X).round()
    expected = clone(estimator).fit(X.to_numpy(), y.to_numpy()).predict(X.to_numpy())
    X = X.astype(dtype)
    assert_allclose(estimator.fit(X, y).predict(X), expected, rtol=1e-5)
    assert list(estimator.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(X[list("dcba")])
    assert not hasattr(estimator.fit(X.to_numpy(float), y), "feature_names_in_")
