"""What a reader of the fitted model should be told about it."""

import numpy as np

from riata.features import OrthogonalPolynomial
from riata.model.judge.heldout import LinearScore
from riata.model.options import FitOptions
from riata.model.prediction import noise_scale
from riata.model.prepare.data import PreparedData
from riata.model.select.learner import Candidate, CandidateFit
from riata.support.text import listed

# Counts are called overdispersed above this ratio of variance to mean, if chance cannot explain it.
_OVERDISPERSED = 1.2


def fit_notes(
    data: PreparedData, chosen: Candidate, final: CandidateFit, options: FitOptions
) -> list[str]:
    """On the target, the rows and the terms."""
    target, notes = data.target, []
    if target.classes and options.loss == "auto":
        notes.append(
            f"{target.name} has {len(target.classes)} classes ({listed(target.labels)}), so the "
            f"loss is {target.loss}. --loss overrides this."
        )
    if data.is_streamed:
        notes.append(
            "The table was streamed. The fit and its errors are from every row; the verdict and "
            f"the pictures, from an even sample of {len(data.held.y):,}."
        )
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
    return notes


def weakest_penalty_note(data: PreparedData, chosen: Candidate) -> str:
    """For a model whose lam is the last of its grid."""
    found = "The weakest penalty that was tried did best"
    if data.target.objective.quadratic and chosen.expansion.width < data.rows:
        return f"{found}, so hardly any is needed. --penalty none adds standard errors."
    return f"{found}. A smaller --lambda would fit the training rows more closely still."


def standard_error_notes(data: PreparedData, final: CandidateFit, options: FitOptions) -> list[str]:
    """On whichever assumptions of the standard errors the data are known to break."""
    notes = []
    if options.groups is not None:
        notes.append(
            "The standard errors treat rows as independent. If the rows of one "
            f"{options.groups} are alike, they may be far too small."
        )
    rows = data.training_rows()
    freedom = len(rows.y) - len(final.terms) - 1
    if not (data.target.objective.has_dispersion or data.target.classes) and freedom > 0:
        means = data.target.means(LinearScore.of(final).scores(rows))[:, 0]
        pearson = (rows.y - means) / noise_scale(data.target.objective, means)
        dispersion = float(rows.weights @ pearson**2) / freedom
        if dispersion > max(_OVERDISPERSED, 1 + 3 * np.sqrt(2 / freedom)):
            notes.append(
                f"The counts vary {dispersion:.1f} times as much as Poisson standard errors "
                f"assume. Multiply each by {np.sqrt(dispersion):.2f} to allow for that."
            )
    return notes
