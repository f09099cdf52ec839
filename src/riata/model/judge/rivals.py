"""The rivals that a model must stand up to, and the verdict in words."""

from dataclasses import dataclass, replace
from typing import Any

from riata.generalization.scores.verdict import WORTH_HAVING, Judgement, Rival, compare
from riata.generalization.tuning.nested import Validation
from riata.model.judge.heldout import HeldOutResults
from riata.model.judge.remedy import command_for
from riata.model.options import FitOptions
from riata.model.read.first_pass import WIDEST_MOMENTS
from riata.model.schema.record import Diagnosis, RivalError
from riata.model.select.learner import Candidate
from riata.model.select.search import HIGHEST_AUTO_DEGREE, Search, is_tuned
from riata.support.errors import InputError
from riata.support.text import counted, figure

_UNFIXED: dict[str, Any] = {"lam": None, "radius": None}
_CUBIC = 3
# A good model that removes less than this share of the error is said to have a weak signal.
_WEAK = 0.25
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

    kind = "degree" if options.basis == "polynomial" else f"a {options.basis} basis of"
    if len(search.degrees(options)) == 1:
        for lower in _lower_degrees(degree, options):
            found += filter(None, [enter(f"{kind} {lower}", False, degree=lower)])
    if not is_tuned(options):
        penalty = "auto" if chosen.penalty == "none" else chosen.penalty
        if tuned := enter("a tuned penalty", False, penalty=penalty, **_UNFIXED):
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
        changes = {"degree": _CUBIC, "penalty": penalty, **_UNFIXED}
        terms = _CUBIC * len(search.data.usable.variables.numbers)
        if terms > WIDEST_MOMENTS and terms * search.data.rows > _MOST_RIVAL_VALUES:
            return []
        return [] if automatic or degree >= _CUBIC else [("a cubic in each number", changes)]
    if automatic:  # Lower degrees have had their chance, unless none could follow the curve.
        splines = {"basis": "spline", "degree": 30, "penalty": "ridge", "l1_ratio": None}
        return [("a spline", splines | _UNFIXED)] if search.data.rows >= 100 else []
    rivals = [(f"degree {d}", {"degree": d}) for d in (degree + 1, degree + 2) if d < distinct]
    return (
        [*rivals, ("a tuned degree", {"degree": "auto"})]
        if degree < HIGHEST_AUTO_DEGREE - 2
        else rivals
    )


def diagnose(
    results: HeldOutResults, rivals: list[RivalModel], options: FitOptions
) -> tuple[Diagnosis, str | None]:
    """Judge the model against the mean and its rivals. Also the remedy with its paths in full."""
    data = results.data
    rows = int(data.fold_rows[data.plan.tested].sum())
    if not rows:
        return Diagnosis(
            "no signal", "One row leaves nothing to test the model on.", None, []
        ), None
    field = [Rival(results.baseline_errors, richer=False)]
    field += [Rival(r.validation.fold_errors, r.richer, r.eligible) for r in rivals]
    names = [data.target.baseline, *(rival.name for rival in rivals)]
    errors = [
        RivalError(name, results.pooled(rival.fold_errors))
        for name, rival in zip(names, field, strict=True)
    ]
    ours, weights = results.fold_errors, results.fold_weights
    found = compare(ours, field, weights, rows=rows, independent=data.independent)
    changes = None
    if found.winner:
        changes = rivals[found.winner - 1].changes
    elif found.winner == 0 and not is_tuned(options):
        changes = {"penalty": "auto", "l1_ratio": None, **_UNFIXED}
    shared = remedy = None
    if changes:
        better = data.origin, data.target.name, replace(options, **changes)
        shared, remedy = command_for(*better, shareable=True), command_for(*better)
    evidence = _evidence(found, results.pooled(ours), errors, len(ours), rows)
    return Diagnosis(found.label, evidence, shared, errors), remedy


def _evidence(
    found: Judgement, ours: float, rivals: list[RivalError], folds: int, rows: int
) -> str:
    plain, mean = rivals[0].name, rivals[0].heldout_error
    if not mean:
        return "The target is the same in every row, so there is nothing to explain."
    if found.winner is not None:
        winner = rivals[found.winner]
        fault = "is too rigid for the data" if found.label == "underfit" else "follows noise"
        return (
            f"The model {fault}: {winner.name} cuts the held-out error from {figure(ours)} to "
            f"{figure(winner.heldout_error)}, and is better in {found.folds_won} of {folds} folds."
        )
    if found.label == "no signal":
        return (
            f"With {counted(rows, 'held-out row')}, the model cannot be told from {plain}: "
            f"its error is {figure(ours)}, against {figure(mean)}. More rows or other "
            "predictors may help."
        )
    others = ", and no rival that was tried does clearly better" if len(rivals) > 1 else ""
    gain = 1 - ours / mean
    size = "over 99.9%" if gain > 0.999 else f"{100 * gain:.3g}%"
    if gain < _WEAK:
        return (
            f"The model suits the data, but the signal is weak: the held-out error is only {size} "
            f"below that of {plain}, so predictions are rough."
        )
    return f"The held-out error is {size} below that of {plain}{others}."
