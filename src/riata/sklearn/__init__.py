"""A drop-in for `sklearn.linear_model`: the same models, solved exactly by Riata's engine."""

from riata.sklearn.elastic_net import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    enet_path,
    lasso_path,
)
from riata.sklearn.families import GammaRegressor, PoissonRegressor, TweedieRegressor
from riata.sklearn.least_angle import Lars, LassoLars, lars_path
from riata.sklearn.likelihood import LogisticRegression, LogisticRegressionCV
from riata.sklearn.multi_task import (
    MultiTaskElasticNet,
    MultiTaskElasticNetCV,
    MultiTaskLasso,
    MultiTaskLassoCV,
)
from riata.sklearn.native import RiataClassifier, RiataRegressor
from riata.sklearn.ridge import LinearRegression, Ridge, RidgeCV
from riata.sklearn.ridge_classifier import RidgeClassifier, RidgeClassifierCV
from riata.sklearn.robust import HuberRegressor, QuantileRegressor
from riata.sklearn.tuned_least_angle import LarsCV, LassoLarsCV, LassoLarsIC

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "HuberRegressor",
    "Lars",
    "LarsCV",
    "Lasso",
    "LassoCV",
    "LassoLars",
    "LassoLarsCV",
    "LassoLarsIC",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MultiTaskElasticNet",
    "MultiTaskElasticNetCV",
    "MultiTaskLasso",
    "MultiTaskLassoCV",
    "PoissonRegressor",
    "QuantileRegressor",
    "RiataClassifier",
    "RiataRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "RidgeClassifierCV",
    "TweedieRegressor",
    "enet_path",
    "lars_path",
    "lasso_path",
]
