"""A drop-in for `sklearn.linear_model`: the same models, solved exactly by Riata's engine."""

from riata.sklearn.elastic_net import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    enet_path,
    lasso_path,
)
from riata.sklearn.least_angle import Lars, LassoLars, lars_path
from riata.sklearn.likelihood import LogisticRegression, LogisticRegressionCV, PoissonRegressor
from riata.sklearn.native import RiataClassifier, RiataRegressor
from riata.sklearn.ridge import LinearRegression, Ridge, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lars",
    "Lasso",
    "LassoCV",
    "LassoLars",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "PoissonRegressor",
    "RiataClassifier",
    "RiataRegressor",
    "Ridge",
    "RidgeCV",
    "enet_path",
    "lars_path",
    "lasso_path",
]
