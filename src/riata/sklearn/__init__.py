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
from riata.sklearn.native import RiataClassifier, RiataRegressor
from riata.sklearn.ridge import LinearRegression, Ridge, RidgeCV
from riata.sklearn.robust import HuberRegressor, QuantileRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "HuberRegressor",
    "Lars",
    "Lasso",
    "LassoCV",
    "LassoLars",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "QuantileRegressor",
    "RiataClassifier",
    "RiataRegressor",
    "Ridge",
    "RidgeCV",
    "TweedieRegressor",
    "enet_path",
    "lars_path",
    "lasso_path",
]
