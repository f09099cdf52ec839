"""Whether a model will hold on new data: folds, held-out error, verdicts and bounds."""

from typing import TYPE_CHECKING

from riata.support.lazy import lazy_exports

if TYPE_CHECKING:
    from riata.generalization.accumulator import Accumulator as Accumulator
    from riata.generalization.bounds import BoundSimulation as BoundSimulation
    from riata.generalization.bounds import failure_bound as failure_bound
    from riata.generalization.bounds import sample_size as sample_size
    from riata.generalization.bounds import simulate_bound as simulate_bound
    from riata.generalization.cross_validation import CrossValidation as CrossValidation
    from riata.generalization.cross_validation import cross_validate as cross_validate
    from riata.generalization.distributions import Distribution as Distribution
    from riata.generalization.distributions import Points as Points
    from riata.generalization.error_rate import Accuracy as Accuracy
    from riata.generalization.error_rate import accuracy as accuracy
    from riata.generalization.resampling import BiasVariance as BiasVariance
    from riata.generalization.resampling import LearningCurve as LearningCurve
    from riata.generalization.resampling import bias_variance as bias_variance
    from riata.generalization.resampling import learning_curve as learning_curve

_HOMES = {
    "Accumulator": "accumulator",
    "Accuracy": "error_rate",
    "BiasVariance": "resampling",
    "BoundSimulation": "bounds",
    "CrossValidation": "cross_validation",
    "Distribution": "distributions",
    "LearningCurve": "resampling",
    "Points": "distributions",
    "accuracy": "error_rate",
    "bias_variance": "resampling",
    "cross_validate": "cross_validation",
    "failure_bound": "bounds",
    "learning_curve": "resampling",
    "sample_size": "bounds",
    "simulate_bound": "bounds",
}

__all__ = sorted(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
