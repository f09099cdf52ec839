"""A model on one terminal screen."""

import math
import textwrap

from riata.model.record import Coefficient, Estimate, Record
from riata.model.text import counted, figure, listed
from riata.support.terminal import printable

_WIDTH = 80
_NAME_WIDTH = 38
# With the rest of the summary, these fill a screen of 24 lines.
_TERMS_SHOWN = 10
_CLASSES_SHOWN = 4


def summary_lines(record: Record) -> list[str]:
    """The verdict, the model, its errors and its leading terms."""
    diagnosis, estimate = record.diagnosis, record.estimate
    verdict = printable(f"Verdict: {diagnosis.verdict}. {diagnosis.evidence}")
    lines = textwrap.wrap(verdict, _WIDTH, break_on_hyphens=False)
    if diagnosis.remedy:
        lines.append(f"Try: {diagnosis.remedy}")
    lines += ["", *textwrap.wrap(printable(_heading(record)), _WIDTH), *_errors(record)]
    state = "certified optimal" if estimate.converged else "NOT converged"
    lines.append(f"Certificate: violation {estimate.violation:.1e}, {state}")
    return [*lines, "", *_terms(estimate)]


def _heading(record: Record) -> str:
    target, estimate = record.target, record.estimate
    name = f"log({target.name})" if target.log else target.name
    if target.loss == "logistic":
        name += f" = {target.labels[1]}"
    method = "no penalty" if estimate.penalty == "none" else estimate.penalty
    parts: list[str] = [method] if target.loss == "squared" else [target.loss, method]
    if estimate.radius is not None:
        parts.append(f"radius {figure(estimate.radius)}")
    if estimate.penalty != "none":
        parts.append(f"lambda {figure(estimate.lam)}{' (tuned)' if estimate.tuned else ''}")
    if estimate.basis != "polynomial":
        parts.append(f"{estimate.basis} basis of {estimate.degree}")
    elif estimate.degree > 1:
        parts.append(f"degree {estimate.degree}")
    return f"Model of {name} on {counted(record.performance.rows, 'row')}: {', '.join(parts)}"


def _errors(record: Record) -> list[str]:
    scores, squared = record.performance, record.target.loss == "squared"
    lines = [
        f"{'MSE' if squared else 'Deviance'}: training {figure(scores.train_error)}, held-out "
        f"{figure(scores.heldout_error)}, predicting the mean {figure(scores.baseline_error)}"
    ]
    if scores.heldout_error is None:
        return lines
    figures = [f"{'R²' if squared else 'deviance explained'} {figure(scores.r_squared, 3)}"]
    if squared:
        own = scores.original_scale_error
        figures.append(f"RMSE {figure(math.sqrt(scores.heldout_error if own is None else own))}")
    if scores.auc is not None:
        figures.append(f"AUC {scores.auc:.3f}")
    lines += textwrap.wrap(printable(f"Held out ({scores.validation}): {', '.join(figures)}"), 80)
    if (hits := scores.accuracy) is not None:
        what = "Accuracy" if hits.tolerance is None else f"Within ±{figure(hits.tolerance)}"
        least = math.floor(1000 * min(hits.at_least, 1)) / 1000
        lines.append(f"{what}: {hits.share:.1%} (at least {least:.1%}, with 95% confidence)")
    return lines


def _terms(estimate: Estimate) -> list[str]:
    # Unpenalized powers are fitted in another basis, so they have no effects of their own.
    powers = estimate.penalty == "none" and estimate.basis == "polynomial" and estimate.degree > 1
    everything = powers or len(estimate.coefficients) <= _TERMS_SHOWN
    names = list(estimate.coefficients if everything else estimate.effects)[:_TERMS_SHOWN]
    classes = list(estimate.intercept) if isinstance(estimate.intercept, dict) else []
    shown = classes[:_CLASSES_SHOWN]

    def values(coefficient: Coefficient) -> list[str]:
        if isinstance(coefficient, dict):
            return [figure(coefficient.get(label), 5) for label in shown]
        return [figure(coefficient, 5)]

    table = [["Term", *([_cut(label, 12) for label in shown] or ["Coefficient"])]]
    table.append(["(intercept)", *values(estimate.intercept)])
    table += [[_cut(name, _NAME_WIDTH), *values(estimate.coefficients[name])] for name in names]
    extra: dict[str, list[str]] = {}
    if (errors := estimate.standard_errors) is not None:
        sizes = [estimate.intercept_standard_error, *map(errors.get, names)]
        extra["Std. error"] = [figure(size) for size in sizes]
    if not classes and not powers:
        extra["Per SD"] = ["", *(figure(estimate.effects.get(name, 0.0), 3) for name in names)]
    if (shares := estimate.stability) is not None:
        extra["Selected"] = ["", *(f"{shares.get(name, 0):.0%}" for name in names)]
    for heading, cells in extra.items():
        for row, cell in zip(table, [heading, *cells], strict=True):
            row.append(cell)

    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    ]
    return lines + _left_out(estimate, len(names), everything, classes[_CLASSES_SHOWN:])


def _left_out(estimate: Estimate, shown: int, in_order: bool, classes: list[str]) -> list[str]:
    total, nonzero = len(estimate.coefficients), len(estimate.effects)
    lines = [f"Classes not shown: {listed(classes, 3)}."] if classes else []
    if total > shown and in_order:
        lines.append(f"These are the first {shown} of {total:,} terms.")
    elif total > shown:
        largest = f"; these are the {shown} largest" if nonzero > shown else ""
        lines.append(f"{nonzero:,} of {total:,} terms are nonzero{largest}.")
    return lines


def _cut(text: str, width: int) -> str:
    text = printable(text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"
