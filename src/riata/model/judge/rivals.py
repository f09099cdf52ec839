"""The rivals that a model must stand up to."""

from dataclasses import dataclass, replace
from typing import Any

from riata.generalization.scores.verdict import WORTH_HAVING
from riata.generalization.tuning.nested import Validation
from riata.model.options import FitOptions
from riata.model.read.first_pass import WIDEST_MOMENTS
from riata.model.select.learner import Candidate
from riata.model.select.search import HIGHEST_AUTO_DEGREE, Search, is_tuned
from riata.support.errors import InputError

UNFIXED: dict[str, Any] = {"lam": None, "radius": None}
_CUBIC = 3
UNPENALIZED_ALONE = "using the unpenalized columns alone"
_EVERYTHING_SHRUNK = 1e200
# A rival that has to be held as rows is not worth more than about a gigabyte.
_MOST_RIVAL_VALUES = 100_000_000


@dataclass(frozen=True)
class RivalModel:
    """The model that results from changing some options."""

    name: str
    changes: dict[str, Any]
    richer: bool
    candidates: list[Candidate]
    validation: Validation[Candidate]
    eligible: bool = True


def fit_rivals(
    search: Search, options: FitOptions, candidates: list[Candidate], chosen: Candidate, lam: float
) -> list[RivalModel]:
    """The simpler and the richer rivals of the `chosen` model, the least elaborate first."""
    found: list[RivalModel] = []
    plan, degree = search.data.plan.shortened(), chosen.degree
    if not plan.outer or not chosen.expansion.width:
        return found

    def enter(name: str, richer: bool, **changes: Any) -> RivalModel | None:
        changes |= {"stability": None, "rule": "min"}
        try:
            rival, label = replace(options, **changes), f"Comparing with {name}"
            rough = "degree" in changes
            result = search.validate(rival, plan.hurried() if rough else plan, label, rough)
        except InputError:  # A rival that is too large to hold, or has no finite fit, cannot win.
            return None
        return RivalModel(name, changes, richer, *result)

    if search.data.constraints.free.any() and chosen.penalty != "none":
        alone = {"penalty": "lasso", "lam": _EVERYTHING_SHRUNK, "radius": None, "l1_ratio": None}
        found += filter(None, [enter(UNPENALIZED_ALONE, False, **alone)])
    kind = "degree" if options.basis == "polynomial" else f"a {options.basis} basis of"
    if len(search.degrees(options)) == 1:
        for lower in _lower_degrees(degree, options):
            found += filter(None, [enter(f"{kind} {lower}", False, degree=lower)])
    if not is_tuned(options):
        penalty = "auto" if chosen.penalty == "none" else chosen.penalty
        if tuned := enter("a tuned penalty", False, penalty=penalty, **UNFIXED):
            final, candidates = tuned.validation.final, tuned.candidates
            lighter = (
                final.candidate.lams is not None and final.candidate.lams[final.lam_index] < lam
            )
            found.append(replace(tuned, richer=bool(lighter)))

    def error(validation: Validation[Candidate]) -> float:
        return float(search.data.fold_weights[plan.tested] @ validation.fold_errors)

    # A richer rival must owe its gain to its shape, and not to its penalty or a lucky tuning.
    best = min(error(search.board.validate([each], plan, "min", "")) for each in candidates)
    for name, changes in _richer(search, options, chosen, kind):
        rival = enter(name, True, **changes)
        if rival and rival.validation.final.candidate.degree > degree:
            found.append(replace(rival, eligible=WORTH_HAVING * error(rival.validation) < best))
    return found


def _lower_degrees(degree: int, options: FitOptions) -> list[int]:
    if callable(options.basis):
        return []
    sizes = {*range(1, 7), 8, 10, degree // 2, degree - 1}
    if options.basis != "polynomial":
        sizes = {3, 5, degree // 2}
    return sorted(size for size in sizes if 0 < size < degree)


def _richer(
    search: Search, options: FitOptions, chosen: Candidate, kind: str
) -> list[tuple[str, dict[str, Any]]]:
    degree, distinct = chosen.degree, int(search.data.usable.distinct.max(initial=0))
    automatic = len(search.degrees(options)) > 1
    if callable(options.basis) or degree + 1 >= distinct:
        return []
    if options.basis != "polynomial":
        return [] if automatic else [(f"{kind} {2 * degree}", {"degree": 2 * degree})]
    if not search.one_predictor:
        penalty = "lasso" if options.penalty in ("auto", "none") else options.penalty
        changes = {"degree": _CUBIC, "penalty": penalty, **UNFIXED}
        terms = _CUBIC * len(search.data.usable.variables.numbers)
        if terms > WIDEST_MOMENTS and terms * search.data.rows > _MOST_RIVAL_VALUES:
            return []
        return [] if automatic or degree >= _CUBIC else [("a cubic in each number", changes)]
    if automatic:  # Lower degrees have had their chance, unless none could follow the curve.
        splines = {"basis": "spline", "degree": 30, "penalty": "ridge", "l1_ratio": None}
        return [("a spline", splines | UNFIXED)] if search.data.rows >= 100 else []
    rivals = [(f"degree {d}", {"degree": d}) for d in (degree + 1, degree + 2) if d < distinct]
    return (
        [*rivals, ("a tuned degree", {"degree": "auto"})]
        if degree < HIGHEST_AUTO_DEGREE - 2
        else rivals
    )
