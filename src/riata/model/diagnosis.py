"""The rivals that a model must stand up to, and the verdict in words."""

import os
import shlex
from dataclasses import dataclass, replace
from typing import Any

from riata.generalization.heldout import Validation
from riata.generalization.verdict import Judgement, Rival, judge
from riata.model.assessment import Assessment
from riata.model.learner import Candidate
from riata.model.options import Options, flag
from riata.model.record import Diagnosis, RivalError
from riata.model.search import HIGHEST_AUTO_DEGREE, Search, is_tuned
from riata.model.text import counted, figure
from riata.support.errors import InputError

_UNFIXED: dict[str, Any] = {"lam": None, "radius": None}
_CUBIC = 3


@dataclass(frozen=True)
class Challenger:
    """The model that results from changing some options."""

    name: str
    changes: dict[str, Any]
    richer: bool
    candidates: list[Candidate]
    validation: Validation[Candidate]


def challengers(
    search: Search, options: Options, chosen: Candidate, lam: float
) -> list[Challenger]:
    """The simpler and the richer rivals of the `chosen` model, the least elaborate first."""
    found: list[Challenger] = []
    if not search.data.plan.outer or not chosen.expansion.width:
        return found

    def enter(name: str, richer: bool, **changes: Any) -> Challenger | None:
        changes |= {"stability": None, "rule": "min"}
        try:
            label = f"Comparing with {name}"
            result = search.validate(replace(options, **changes), plan, label)
        except InputError:  # A rival that is too large to hold, or has no finite fit, cannot win.
            return None
        return Challenger(name, changes, richer, *result)

    plan, degree = search.data.plan.shortened(), chosen.degree
    kind = "degree" if options.basis == "polynomial" else f"a {options.basis} basis of"
    if len(search.degrees(options)) == 1:
        for lower in _lower_degrees(degree, options):
            found += filter(None, [enter(f"{kind} {lower}", False, degree=lower)])
    if not is_tuned(options):
        penalty = "auto" if chosen.penalty == "none" else chosen.penalty
        if tuned := enter("a tuned penalty", False, penalty=penalty, **_UNFIXED):
            final = tuned.validation.final
            lighter = final.candidate.lams is not None and final.candidate.lams[final.rung] < lam
            found.append(replace(tuned, richer=bool(lighter)))
    for name, changes in _richer(search, options, chosen, kind):
        rival = enter(name, True, **changes)
        if rival and rival.validation.final.candidate.degree > degree:
            found.append(rival)
    return found


def _lower_degrees(degree: int, options: Options) -> list[int]:
    if callable(options.basis):
        return []
    sizes = {*range(1, 7), 8, 10, degree // 2, degree - 1}
    if options.basis != "polynomial":
        sizes = {3, 5, degree // 2}
    return sorted(size for size in sizes if 0 < size < degree)


def _richer(
    search: Search, options: Options, chosen: Candidate, kind: str
) -> list[tuple[str, dict[str, Any]]]:
    degree, distinct = chosen.degree, int(search.data.survey.distinct.max(initial=0))
    automatic = len(search.degrees(options)) > 1
    if callable(options.basis) or degree + 1 >= distinct:
        return []
    if options.basis != "polynomial":
        return [] if automatic else [(f"{kind} {2 * degree}", {"degree": 2 * degree})]
    if not search.one_predictor:
        penalty = "lasso" if options.penalty in ("auto", "none") else options.penalty
        changes = {"degree": _CUBIC, "penalty": penalty, **_UNFIXED}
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
    assessment: Assessment, rivals: list[Challenger], source: object, options: Options
) -> Diagnosis:
    """Judge the model against the mean and its rivals."""
    data = assessment.data
    rows = int(data.fold_rows[data.plan.tested].sum())
    if not rows:
        return Diagnosis("no signal", "One row leaves nothing to test the model on.", None, [])
    field = [Rival(assessment.baseline_errors, richer=False)]
    field += [Rival(rival.validation.fold_errors, rival.richer) for rival in rivals]
    names = ["predicting the mean", *(rival.name for rival in rivals)]
    errors = [
        RivalError(name, assessment.pooled(rival.fold_errors))
        for name, rival in zip(names, field, strict=True)
    ]
    ours, weights = assessment.fold_errors, assessment.fold_weights
    found = judge(ours, field, weights, rows=rows, independent=data.independent)
    changes = None
    if found.winner:
        changes = rivals[found.winner - 1].changes
    elif found.winner == 0 and not is_tuned(options):
        changes = {"penalty": "auto", "l1_ratio": None, **_UNFIXED}
    remedy = changes and _command(source, data.target.name, replace(options, **changes))
    evidence = _evidence(found, assessment.pooled(ours), errors, len(ours), rows)
    return Diagnosis(found.label, evidence, remedy or None, errors)


def _evidence(
    found: Judgement, ours: float, rivals: list[RivalError], folds: int, rows: int
) -> str:
    mean = rivals[0].heldout_error
    if found.winner is not None:
        winner = rivals[found.winner]
        fault = "is too rigid for the data" if found.label == "underfit" else "follows noise"
        return (
            f"The model {fault}: {winner.name} cuts the held-out error from {figure(ours)} to "
            f"{figure(winner.heldout_error)}, and is better in {found.folds_won} of {folds} folds."
        )
    if found.label == "no signal":
        return (
            f"With {counted(rows, 'held-out row')}, the model cannot be told from predicting the "
            f"mean: its error is {figure(ours)}, against {figure(mean)}. More rows or other "
            "predictors may help."
        )
    others = ", and no rival that was tried does clearly better" if len(rivals) > 1 else ""
    gain = min(99.9, 100 * (1 - ours / mean))
    return f"The held-out error is {gain:.3g}% below that of predicting the mean{others}."


def _command(source: object, target: str, options: Options) -> str:
    """The command line, or for data that has no path the Python call, with these options."""
    given = options.given()
    table = options.holdout_table
    has_paths = all(
        isinstance(s, str | os.PathLike) for s in (source, "" if table is None else table)
    )
    if not has_paths or callable(options.basis):
        if table is not None and not isinstance(table, str | os.PathLike):
            given["holdout"] = _Name("holdout")
        if callable(options.basis):
            given["basis"] = _Name("basis")
        first = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "data"
        keywords = "".join(f", {name}={value!r}" for name, value in given.items())
        return f"riata.fit({first}, {target!r}{keywords})"
    assert isinstance(source, str | os.PathLike)
    path = os.fspath(source)
    words = ["riata", "fit", f"./{path}" if path.startswith("-") and path != "-" else path]
    for name, value in {"target": target, **given}.items():
        text = value if name == "target" else _as_argument(value, name)
        if value is True:
            words.append(flag(name))
        else:
            words += [f"{flag(name)}={text}"] if str(text).startswith("-") else [flag(name), text]
    return shlex.join(words)


def _as_argument(value: object, name: str) -> str:
    if name in ("ignore", "unpenalized", "positive") and isinstance(value, str):
        value = [value]
    if not isinstance(value, list | tuple):
        return str(value)
    quoted = ('"' + v.replace('"', '""') + '"' if "," in v or '"' in v else v for v in value)
    return ",".join(quoted)


class _Name(str):
    """Appears in a call as a bare name, for the user to supply."""

    def __repr__(self) -> str:
        return str(self)
