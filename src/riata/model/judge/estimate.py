"""The fitted terms, as the record holds them."""

from typing import TYPE_CHECKING

import msgspec
import numpy as np

from riata.features.knots import Knots
from riata.model.judge import chart_data
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.record import Coefficient, Estimate
from riata.model.select.linear import LinearChoice
from riata.model.select.linear_score import LinearScore
from riata.model.select.named_terms import Shown, distinct_names, expanded_names, term_names
from riata.model.select.search import is_tuned
from riata.model.select.smooth.final import CertifiedFit
from riata.support.arrays import Floats

if TYPE_CHECKING:
    from riata.model.judge.standard_errors import StandardErrors

_TOLERANCE = 1e-6  # The certificate's default everywhere.


def linear_estimate(
    linear: LinearChoice, errors: "StandardErrors | None", options: FitOptions
) -> Estimate:
    data, chosen, final = linear.data, linear.chosen, linear.final
    target, names = data.target, term_names(data.usable.variables, final.encoding)
    fitted = np.zeros((len(names) + 1, target.outputs))
    fitted[final.terms], fitted[-1] = final.coefs[:, 0], final.intercepts[0]
    shown = Shown.of(final.encoding)

    def coefficient(row: list[float]) -> Coefficient:
        return row[0] if len(row) == 1 else dict(zip(target.labels, row, strict=True))

    values = list(map(coefficient, (shown.apply(fitted) + 0.0).tolist()))
    effects = chart_data.largest_effects(final)[:, 0]
    order = np.argsort(-np.abs(effects), kind="stable")[: np.count_nonzero(effects)]
    known = {} if errors is None else dict(zip([*names, None], errors.values.tolist(), strict=True))
    known = {name: error for name, error in known.items() if np.isfinite(error)}
    intercept_error = known.pop(None, None)
    shares, intervals = linear.stability, None
    if options.selection_intervals:
        from riata.model.judge.term_intervals import term_intervals

        intervals = term_intervals(linear, options)
    function = options.named_basis if callable(options.named_basis) else None
    sizes = (curve.size for curve in chosen.expansion.curves if curve is not None)
    return msgspec.convert(
        {
            "penalty": chosen.penalty,
            "lam": min(float(final.lams[0]), 1e300),
            "l1_ratio": chosen.l1_ratio,
            "radius": chosen.radius,
            "tuned": is_tuned(options),
            "basis": "function" if function else options.named_basis,
            "degree": max(sizes, default=1) if function else chosen.degree,
            "violation": 0.0 if final.solution is None else min(final.solution.violation, 1e300),
            "converged": final.solution is None or bool(final.solution.converged),
            "intercept": values[-1],
            "coefficients": dict(zip(names, values, strict=False)),
            "effects": {names[final.terms[t]]: float(effects[t]) for t in order.tolist()},
            "intercept_standard_error": intercept_error,
            "standard_errors": known or None,
            "standard_error_method": errors.method if errors and known else None,
            "degrees_of_freedom": float(errors.degrees_of_freedom)
            if errors and errors.degrees_of_freedom < np.inf
            else None,
            "relax": chosen.relax,
            "metric": options.metric,
            "selection_intervals": intervals,
            "stability": shares and {name: shares[name] for name in names if name in shares},
        },
        Estimate,
    )


def smooth_estimate(data: PreparedData, score: LinearScore, fit: CertifiedFit) -> Estimate:
    """The terms are the tables' values, but a straight table gives its slope, as in a line."""
    variables, expansion, labels = data.usable.variables, score.expansion, data.target.labels
    names, rows = expanded_names(variables, expansion), dict(enumerate(score.coefs))
    intercept, starts = score.intercept.copy(), expansion.number_starts.tolist()
    for j, (number, curve) in enumerate(zip(variables.numbers, expansion.curves, strict=True)):
        if curve is not None and isinstance(curve.basis, Knots) and curve.size == 2:
            (low, high), first = curve.basis.knots, rows[starts[j]]
            rows[starts[j]], names[starts[j]] = (
                (rows.pop(starts[j] + 1) - first) / (high - low),
                number.name,
            )
            intercept += first - low * rows[starts[j]]
    for unseen in expansion.slot_starts[1:] - 1:
        del rows[unseen]

    def coefficient(row: Floats) -> Coefficient:
        return row.item() + 0.0 if len(row) == 1 else dict(zip(labels, row.tolist(), strict=True))

    coefficients = dict(
        zip(distinct_names(names[t] for t in rows), map(coefficient, rows.values()), strict=True)
    )
    return Estimate(
        penalty="ridge",
        lam=min(fit.lam, 1e300),
        l1_ratio=0.0,
        radius=None,
        tuned=True,
        basis="smooth",
        degree=1,
        violation=min(fit.violation, 1e300),
        converged=fit.violation <= _TOLERANCE,
        intercept=coefficient(intercept),
        coefficients=coefficients,
        effects={},
    )
