"""The rule among shapes: the simplest that is not clearly worse than the best wins."""

import numpy as np

from riata.generalization.tuning.error_curve import ErrorCurve
from riata.model.prepare.data import PreparedData
from riata.model.select.smooth.shapes import LINE, Form, Shape
from riata.support.arrays import Floats

# To be clear, a gain must be this share of the error...
_LEAST_GAIN = 0.005
# ...and to leave the line, this many rows' worth of it, up to a limit. Its coefficients are worth
# something, and the best of several shapes gains a few rows' worth by luck.
_ROWS_FOR_A_LINE, _MOST_FOR_A_LINE = 20, 0.2
# An error this many times the best is clear even if one fold accounts for it.
_FAR_WORSE = 1.5
# On noiseless data, this share of the variance is only the last trace of a penalty.
_TRACE = 1e-7


def simplest(
    errors: dict[Shape, Floats], weights: Floats, least: Form, data: PreparedData
) -> Shape:
    """`errors` are on folds with these `weights`. No form below the `least` is taken."""
    shapes = sorted(shape for shape in errors if shape.form >= least)
    if not len(weights) or not shapes:
        return shapes[0] if shapes else LINE
    errors = {shape: np.nan_to_num(errors[shape], nan=1e300) for shape in shapes}
    pooled = {shape: float(weights / weights.sum() @ errors[shape]) for shape in shapes}
    trace = _TRACE * data.target_spread**2 * data.target.objective.quadratic

    def is_clearly_worse(shape: Shape, others: list[Shape], gain: float, deviations: float) -> bool:
        best = min(others, key=pooled.__getitem__)
        excess = ErrorCurve.of((errors[shape] - errors[best])[:, None], weights)
        steady = excess.error[0] > deviations * np.nan_to_num(excess.standard_error[0])
        large = excess.error[0] > gain * pooled[shape] + trace
        return bool(large and (steady or pooled[shape] > _FAR_WORSE * pooled[best]))

    # One far row can send a product of effects wild, so a log link must show that it is needed:
    # beside the best sum of effects, or as a line beside the plain line.
    plain = [shape for shape in shapes if not shape.linked]
    best_plain, linked_line = (
        min(plain, key=pooled.__getitem__, default=None),
        Shape(Form.LINE, True),
    )
    if best_plain is not None and not is_clearly_worse(best_plain, shapes, _LEAST_GAIN, 2.0):
        straightens = {LINE, linked_line} <= {*shapes} and is_clearly_worse(
            LINE, [linked_line], _LEAST_GAIN, 2.0
        )
        shapes = shapes if straightens and min(pooled.values()) < pooled[best_plain] else plain
    for_a_line = np.clip(_ROWS_FOR_A_LINE / data.rows, _LEAST_GAIN, _MOST_FOR_A_LINE)
    for shape in shapes:
        bar = (for_a_line, 1.0) if shape.form == Form.LINE else (_LEAST_GAIN, 0.75)
        if not is_clearly_worse(shape, shapes, *bar):
            break
    return shape
