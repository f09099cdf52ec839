from riata.generalization.bounds import failure_bound, sample_size, simulate_bound
from riata.generalization.error_rate import Accuracy, accuracy

__all__ = ["Accuracy", "accuracy", "failure_bound", "sample_size", "simulate_bound"]
