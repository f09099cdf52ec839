"""Pictures of fits and of the theory behind them.

Each function draws on `ax` and returns it. Only when no `ax` is given is pyplot used, to make one.
`effects`, which needs several, does the same with a `figure`.
"""

from riata.plots.choices import error_by_degree, error_by_shape
from riata.plots.column_effects import effect, effects
from riata.plots.curves import bias_variance, bound, fits, learning_curve, samples
from riata.plots.diagnostics import calibration, coefficients, predicted_vs_actual, residuals, roc
from riata.plots.explanations import waterfall
from riata.plots.geometry import contours, descent, error_surface, penalties, weight_decay
from riata.plots.paths import cross_validation, path
from riata.plots.risk_groups import lift, survival_by_risk

__all__ = [
    "bias_variance",
    "bound",
    "calibration",
    "coefficients",
    "contours",
    "cross_validation",
    "descent",
    "effect",
    "effects",
    "error_by_degree",
    "error_by_shape",
    "error_surface",
    "fits",
    "learning_curve",
    "lift",
    "path",
    "penalties",
    "predicted_vs_actual",
    "residuals",
    "roc",
    "samples",
    "survival_by_risk",
    "waterfall",
    "weight_decay",
]
