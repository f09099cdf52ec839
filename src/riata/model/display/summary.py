"""A model on one terminal screen."""

import textwrap

from riata.model.display import wording
from riata.model.schema.record import Coefficient, Estimate, Record
from riata.support.terminal import printable
from riata.support.text import counted, distinctly_shortened, figure, listed, shortened, text_table

_WIDTH = 80
_NAME_WIDTH, _EFFECT_WIDTH = 38, 26
# With the rest of the summary, these fill a screen of 24 lines.
_TERMS_SHOWN = 10
_CLASSES_SHOWN, _CLASS_WIDTH = 5, 10


def summary_lines(record: Record, remedy: str | None) -> list[str]:
    """The verdict, the model, its errors and its leading terms."""
    diagnosis, estimate = record.diagnosis, record.estimate
    lines = wrapped(f"Verdict: {diagnosis.verdict}. {diagnosis.evidence}")
    if remedy:
        lines.append(f"Try{', on the same input' * (record.reading.source == '-')}: {remedy}")
    state = "certified optimal" if estimate.converged else "NOT converged"
    certificate = f"Certificate: violation {estimate.violation:.1e}, {state}"
    lines += ["", *wrapped(_heading(record), *_errors(record), certificate)]
    return [*lines, "", *(_effects(record) if wording.ranks_effects(record) else _terms(record))]


def wrapped(*texts: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, break_on_hyphens=False)
    return [line for text in texts for line in wrapper.wrap(printable(text))]


def _heading(record: Record) -> str:
    target = record.target
    name = f"log({target.name})" if target.log else target.name
    if target.classes and target.outputs == 1:
        name += f" = {target.labels[1]}"
    rows = counted(record.performance.rows, "row")
    if record.survival:
        rows += f" with {counted(record.survival.events, 'event')}"
    return f"Model of {name} on {rows}: {wording.method(record)}"


def _errors(record: Record) -> list[str]:
    results, target = record.performance, record.target
    training = (
        f"{wording.error_name(target)}: training "
        f"{wording.error_figure(target, results.train_error)}"
    )
    if results.heldout_error is None:
        return [training]
    scores = ", ".join(f"{score.name} {score.value}" for score in wording.scores(record))
    lines = [
        f"{training}, held-out {wording.error_figure(target, results.heldout_error)}, "
        f"{target.baseline} {wording.error_figure(target, results.baseline_error)}",
        f"Held out ({results.validation}): {scores}",
    ]
    if hits := wording.hit_rate(record):
        lines.append(f"{hits.name}: {hits.value}. {hits.meaning}")
    others = filter(None, [wording.misses(record), *wording.decisions(record)])
    lines += [f"{score.name}: {score.value}" for score in others]
    return lines


def _effects(record: Record) -> list[str]:
    shown = record.effects[:_TERMS_SHOWN]
    names = distinctly_shortened([effect.name for effect in shown], _EFFECT_WIDTH)
    table = [["Effect", "Size", "How it acts"]]
    for name, effect in zip(names, shown, strict=True):
        whose = "" if effect.label is None else f"{shortened(effect.label, _CLASS_WIDTH)}: "
        table.append([name, figure(effect.size, 3), whose + effect.phrase])
    legend = f"Size: how far it moves {wording.effect_scale(record.target)} (a standard deviation)."
    if record.effect_count > len(shown):
        legend += f" These are the {len(shown)} largest of {record.effect_count:,}."
    return text_table(table, left=(0, 2)) + wrapped(legend)


def _terms(record: Record) -> list[str]:
    estimate = record.estimate
    powers = not wording.has_effects(estimate)
    everything = powers or len(estimate.coefficients) <= _TERMS_SHOWN
    names = list(estimate.coefficients if everything else estimate.effects)[:_TERMS_SHOWN]
    classes = list(estimate.intercept) if isinstance(estimate.intercept, dict) else []
    shown = classes[:_CLASSES_SHOWN]
    room = min(_NAME_WIDTH, _WIDTH - (_CLASS_WIDTH + 2) * len(shown))

    def values(coefficient: Coefficient) -> list[str]:
        if isinstance(coefficient, dict):
            return [figure(coefficient.get(label), 4) for label in shown]
        return [figure(coefficient, 5)]

    table = [["Term", *([shortened(label, _CLASS_WIDTH) for label in shown] or ["Coefficient"])]]
    table.append(["(intercept)", *values(estimate.intercept)])
    table += [
        [short, *values(estimate.coefficients[name])]
        for name, short in zip(names, distinctly_shortened(names, room), strict=True)
    ]
    extra: dict[str, list[str]] = {}
    if (errors := estimate.standard_errors) is not None:
        sizes = [estimate.intercept_standard_error, *map(errors.get, names)]
        extra["Std. error"] = [figure(size) for size in sizes]
    if ratio := wording.ratio_name(record.target, estimate):
        extra[ratio] = ["", *(figure(wording.ratio(estimate.coefficients[n])) for n in names)]
    if not classes and not powers:
        extra["Per SD"] = ["", *(figure(estimate.effects.get(name, 0.0), 3) for name in names)]
    if (shares := estimate.stability) is not None:
        extra["Selected"] = ["", *(f"{shares.get(name, 0):.0%}" for name in names)]
    if (intervals := estimate.selection_intervals) is not None:
        extra["95% interval"] = ["", *(wording.span(intervals.get(name)) for name in names)]
    for heading, cells in extra.items():
        for row, cell in zip(table, [heading, *cells], strict=True):
            row.append(cell)

    if not record.target.objective.has_intercept:
        del table[1]
    lines = text_table(table)
    if intervals is not None:
        lines.append("The intervals allow for selection, and are of the terms with no shrinkage.")
    if "Per SD" in extra and names:
        lines.append("Per SD: the coefficient times the term's standard deviation.")
    if errors is not None and estimate.standard_error_method not in (None, "classical"):
        lines += wrapped(f"Standard errors are {estimate.standard_error_method}.")
    return lines + _left_out(estimate, len(names), everything, classes[_CLASSES_SHOWN:])


def _left_out(estimate: Estimate, shown: int, in_order: bool, classes: list[str]) -> list[str]:
    total, nonzero = len(estimate.coefficients), len(estimate.effects)
    lines = wrapped(f"Not shown: {listed(classes, 3)}; --json has every class.") if classes else []
    if total > shown and in_order:
        lines.append(f"These are the first {shown} of {total:,} terms.")
    elif total == nonzero > shown:
        lines.append(f"These are the {shown} largest of {total:,} terms.")
    elif total > shown:
        largest = f"; these are the {shown} largest" if nonzero > shown else ""
        lines.append(f"{nonzero:,} of {total:,} terms are nonzero{largest}.")
    return lines
