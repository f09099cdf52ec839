"""What a reader of the fitted model should be told about it."""

from riata.features import OrthogonalPolynomial
from riata.model.options import FitOptions
from riata.model.prepare.data import PreparedData
from riata.model.schema.labels import label_text
from riata.model.select.learner import Candidate
from riata.model.select.linear import LinearChoice
from riata.support.text import listed


def table_notes(data: PreparedData, options: FitOptions) -> list[str]:
    """On the target and the rows."""
    target, notes = data.target, []
    if target.classes and options.loss == "auto":
        notes.append(
            f"{target.name} has {len(target.classes)} classes ({listed(target.labels)}), so the "
            f"loss is {target.loss}. --loss overrides this."
        )
    if (
        len(target.classes) == 2
        and options.positive_class is None
        and isinstance(target.classes[0], str)
    ):
        notes.append(
            f"The model is of {target.labels[1]}, against {target.labels[0]}. --positive-class "
            "chooses the other."
        )
    if target.follow_up:
        notes.append(
            f"A row ended in the event if {target.follow_up.event} is "
            f"{label_text(target.follow_up.label)}, and is otherwise censored."
            + " --positive-class chooses another value."
            * (options.positive_class is None)
        )
    if data.is_streamed:
        notes.append(
            "The table was streamed. The fit and its errors are from every row; the verdict and "
            f"the pictures, from an even sample of {len(data.held.y):,}."
        )
    return notes


def linear_notes(linear: LinearChoice) -> list[str]:
    """On the terms and the tuning."""
    data, chosen, final, notes = linear.data, linear.chosen, linear.final, []
    if not chosen.expansion.width:
        notes.append("No column can serve as a predictor, so the model is the target's mean.")
    numbers = zip(data.usable.variables.numbers, chosen.expansion.curves, strict=True)
    short = [
        number.name
        for number, curve in numbers
        if curve and isinstance(curve.basis, OrthogonalPolynomial) and curve.size < chosen.degree
    ]
    if short:
        notes.append(
            f"Degree {chosen.degree} is not unique in {listed(short)}, which has too few distinct "
            "values. This is the polynomial of lowest degree that fits as well."
        )
    if final.solution is not None and not final.solution.unique:
        notes.append(
            "Some terms are combinations of others, so the coefficients are not unique and have "
            "no standard errors. These are the ones of least norm."
        )
    if 0 < (best := linear.validation.final).lam_index == best.candidate.lam_count - 1:
        notes.append(_weakest_penalty_note(data, chosen))
    if chosen.penalty == "none" and linear.tuned_degree:
        notes.append(_tuned_degree_note(chosen))
    return notes


def _weakest_penalty_note(data: PreparedData, chosen: Candidate) -> str:
    """For a model whose lam is the last of its grid."""
    found = "The weakest penalty that was tried did best"
    if data.target.objective.quadratic and chosen.expansion.width < data.rows:
        return (
            f"{found}, so hardly any is needed. --penalty none, at a stated --degree, adds "
            "standard errors."
        )
    return f"{found}. A smaller --lambda would fit the training rows more closely still."


def _tuned_degree_note(chosen: Candidate) -> str:
    return (
        "There are no standard errors, because these rows also chose the degree, and intervals "
        "would then miss far too often. If theory gives the degree, state it: --degree "
        f"{chosen.degree}."
    )
