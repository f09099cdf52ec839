"""Whether a model will hold on new data: folds, held-out error, verdicts and bounds."""

from riata.generalization.accumulator import Accumulator
from riata.generalization.bounds import BoundSimulation, failure_bound, sample_size, simulate_bound
from riata.generalization.cross_validation import CrossValidation, cross_validate
from riata.generalization.distributions import Distribution, Points
from riata.generalization.error_rate import Accuracy, accuracy
from riata.generalization.resampling import (
    BiasVariance,
    LearningCurve,
    bias_variance,
    learning_curve,
)

__all__ = [
    "Accumulator",
    "Accuracy",
    "BiasVariance",
    "BoundSimulation",
    "CrossValidation",
    "Distribution",
    "LearningCurve",
    "Points",
    "accuracy",
    "bias_variance",
    "cross_validate",
    "failure_bound",
    "learning_curve",
    "sample_size",
    "simulate_bound",
]
