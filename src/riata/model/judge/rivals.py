"""The rivals that a model must stand up to."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata.generalization.scores.verdict import WORTH_HAVING
from riata.generalization.tuning.nested import Validation
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.read.first_pass import WIDEST_MOMENTS
from riata.model.select.learner import Candidate
from riata.model.select.linear import LinearChoice
from riata.model.select.linear_score import LinearScore
from riata.model.select.search import HIGHEST_AUTO_DEGREE, Search, is_tuned
from riata.model.select.smooth.automatic import ShapeChoice, choose_shape
from riata.model.select.smooth.shapes import LINE
from riata.support.arrays import Floats
from riata.support.errors import InputError

UNFIXED: dict[str, Any] = {"lam": None, "radius": None}
_WITHOUT_EXTRAS = {"stability": None, "rule": "min", "selection_intervals": False}
_CUBIC = 3
UNPENALIZED_ALONE = "using the unpenalized columns alone"
_EVERYTHING_SHRUNK = 1e200
TUNED_PENALTY = "a tuned penalty"
_AUTOMATIC: dict[str, Any] = UNFIXED | {"penalty": "auto", "basis": "auto", "rule": "min"}
_AUTOMATIC |= dict.fromkeys(["degree", "l1_ratio", "stability"])
_AUTOMATIC |= {"metric": "loss", "selection_intervals": False}
# As a rival, the automatic model is tried on at most this many rows.
_AUTOMATIC_ROWS = 10_000
# A rival that has to be held as rows is not worth more than about a gigabyte.
_MOST_RIVAL_VALUES = 100_000_000
# A cubic of more coefficients is fitted only if it promises a fifth of the gain that it must show.
_MOST_UNSCREENED, _LEAST_PROMISE = 500, 0.02


@dataclass(frozen=True)
class RivalModel:
    """The model that results from changing some options."""

    name: str
    changes: dict[str, Any]
    richer: bool
    candidates: list[Candidate]
    fold_errors: Floats
    eligible: bool = True
    shapes: ShapeChoice | None = None  # of the automatic model, if it was tried on all its rows


def fit_rivals(search: Search, linear: LinearChoice, options: FitOptions) -> list[RivalModel]:
    """The simpler and the richer rivals of a linear model, the least elaborate first."""
    candidates, chosen, lam = linear.candidates, linear.chosen, float(linear.final.lams[0])
    found: list[RivalModel] = []
    plan, degree = search.data.plan.shortened(), chosen.degree
    if not plan.outer or not chosen.expansion.width:
        return found

    validations: dict[str, Validation[Candidate]] = {}

    def enter(name: str, richer: bool, **changes: Any) -> RivalModel | None:
        rough, changes = "degree" in changes, changes | _WITHOUT_EXTRAS
        try:
            if replace(options, **changes).is_automatic:
                changes |= {"degree": "auto" if search.one_predictor else 1}
            rival, label = replace(options, **changes), f"Comparing with {name}"
            tried, validations[name] = search.validate(
                rival, plan.hurried() if rough else plan, label, rough
            )
        except InputError:  # A rival that is too large to hold, or has no finite fit, cannot win.
            return None
        return RivalModel(name, changes, richer, tried, validations[name].fold_errors)

    if search.data.constraints.free.any() and chosen.penalty != "none":
        alone = {"penalty": "lasso", "lam": _EVERYTHING_SHRUNK, "radius": None, "l1_ratio": None}
        found += filter(None, [enter(UNPENALIZED_ALONE, False, **alone)])
    kind = "degree" if options.named_basis == "polynomial" else f"a {options.named_basis} basis of"
    if len(search.degrees(options)) == 1:
        for lower in _lower_degrees(degree, options):
            found += filter(None, [enter(f"{kind} {lower}", False, degree=lower)])
    if not is_tuned(options):
        penalty = "auto" if chosen.penalty == "none" else chosen.penalty
        if tuned := enter(TUNED_PENALTY, False, penalty=penalty, **UNFIXED):
            final, candidates = validations[TUNED_PENALTY].final, tuned.candidates
            lighter = (
                final.candidate.lams is not None and final.candidate.lams[final.lam_index] < lam
            )
            found.append(replace(tuned, richer=bool(lighter)))

    def error(fold_errors: Floats) -> float:
        return float(search.data.fold_weights[plan.tested] @ fold_errors)

    automatic = replace(options, **_AUTOMATIC)
    shapes = None
    if automatic.is_automatic and not options.is_automatic:
        shapes = choose_shape(search.data, automatic, _AUTOMATIC_ROWS)
    richer = []
    for name, changes in (
        _richer(search, options, linear, kind) if search.one_predictor or not shapes else ()
    ):
        if (rival := enter(name, True, **changes)) and validations[
            name
        ].final.candidate.degree > degree:
            richer.append(rival)
    if shapes and shapes.final != LINE:
        errors = shapes.nested_errors()
        whole = shapes.plan == search.data.plan and len(shapes.fitter.rows.y) >= search.data.rows
        every_row = len(shapes.fitter.rows.y) == len(search.data.held.y)
        if not whole:
            # It was tested on fewer rows, so it is known only by its gain over a line there.
            line = search.board.validate(
                search.candidates(replace(automatic, degree=1), True), plan.hurried(), "min", ""
            )
            errors = line.fold_errors * errors.mean() / (shapes.errors[LINE].mean() or 1)
        richer.append(
            RivalModel(
                "the automatic model",
                _AUTOMATIC,
                True,
                [],
                errors,
                shapes=shapes if every_row else None,
            )
        )
    if not richer:
        return found
    # A richer rival must owe its gain to its shape, and not to its penalty or a lucky tuning.
    best = min(
        (search.board.validate([c], plan, "min", "").fold_errors for c in candidates), key=error
    )
    return found + [
        replace(r, eligible=WORTH_HAVING * error(r.fold_errors) < error(best)) for r in richer
    ]


def _cubic_gain(data: PreparedData, linear: LinearChoice) -> float:
    """About what share of the classes' deviance each number's square and cube would remove.

    For a function u, it is the score statistic (Σ pull·u)² / Σ (pull·u)², less the 1 of chance.
    """
    rows, target = data.training_rows(), data.target
    scores = LinearScore.of(linear.final).scores(rows).T
    deviance = float(target.deviance(rows.y, scores) @ rows.weights)
    pulls, gain = target.objective.pull(target.encode(rows.y).T, scores.copy()) * rows.weights, 0.0
    for x, number in zip(rows.predictors.numbers.T, data.usable.variables.numbers, strict=True):
        unit = np.nan_to_num((x - number.mean) / (number.high - number.low or 1))
        functions = np.linalg.qr(np.vander(unit, _CUBIC + 1, increasing=True))[0][:, 2:]
        gain += np.sum((pulls @ functions) ** 2 / (pulls**2 @ functions**2 + 1e-300) - 1)
    return gain / (deviance or 1)


def _lower_degrees(degree: int, options: FitOptions) -> list[int]:
    if callable(options.named_basis):
        return []
    sizes = {*range(1, 7), 8, 10, degree // 2, degree - 1}
    if options.named_basis != "polynomial":
        sizes = {3, 5, degree // 2}
    return sorted(size for size in sizes if 0 < size < degree)


def _richer(
    search: Search, options: FitOptions, linear: LinearChoice, kind: str
) -> list[tuple[str, dict[str, Any]]]:
    degree, distinct = linear.chosen.degree, int(search.data.usable.distinct.max(initial=0))
    automatic = len(search.degrees(options)) > 1
    if callable(options.named_basis) or degree + 1 >= distinct:
        return []
    if options.named_basis != "polynomial":
        return [] if automatic else [(f"{kind} {2 * degree}", {"degree": 2 * degree})]
    if not search.one_predictor:
        penalty = "lasso" if options.penalty in ("auto", "none") else options.penalty
        changes = {"degree": _CUBIC, "penalty": penalty, **UNFIXED}
        terms = _CUBIC * len(search.data.usable.variables.numbers)
        if terms > WIDEST_MOMENTS and terms * search.data.rows > _MOST_RIVAL_VALUES:
            return []
        dear = terms * search.data.target.outputs > _MOST_UNSCREENED and search.data.target.classes
        if dear and _cubic_gain(search.data, linear) < _LEAST_PROMISE:
            return []
        return [] if automatic or degree >= _CUBIC else [("a cubic in each number", changes)]
    if automatic:  # Lower degrees have had their chance.
        return []
    rivals = [(f"degree {d}", {"degree": d}) for d in (degree + 1, degree + 2) if d < distinct]
    return (
        [*rivals, ("a tuned degree", {"degree": "auto"})]
        if degree < HIGHEST_AUTO_DEGREE - 2
        else rivals
    )
