"""An evaluation in words, from the figures that `--json` prints."""

import math
from collections.abc import Mapping
from typing import Any

from riata.model.display import wording
from riata.model.display.summary import wrapped
from riata.model.schema.record import Record
from riata.model.schema.target import Target
from riata.support.text import counted, figure, listed, shortened, text_table

_DRIFT_SHOWN, _NAME_WIDTH = 8, 26
Figures = Mapping[str, Any]


def refit_reason(cause: str | None, found: Figures, target: Target) -> str:
    name = wording.error_name(target).replace("Deviance", "deviance")
    name = found["measure"] if target.follow_up else name
    now, promised = (wording.error_figure(target, found[k]) for k in ("error", "promised_error"))
    against = f"{name} is {now}, against the {promised} promised"
    match cause:
        case "classes":
            reason = f"{target.name} has a class that the model never saw, and so never predicts."
        case "promise":
            return "The model had no held-out rows, so there is nothing to compare its error with."
        case "rows":
            return (
                f"The {against}, but {counted(found['rows'], 'row')} cannot settle the "
                "question. Evaluate again with more."
            )
        case "error":
            reason = f"The {against}, which is more than chance explains."
        case "bias":
            side = "low" if found["mean_prediction"] < found["mean_outcome"] else "high"
            reason = (
                f"The predictions run {side}: their {'geometric ' * target.log}mean is "
                f"{figure(found['mean_prediction'])}, against {figure(found['mean_outcome'])}."
            )
        case "coverage":
            reason = (
                f"The {against}, {'and' if found['refit'] == 'yes' else 'but'} its "
                f"{found['level']:.0%} intervals hold only {found['coverage']:.0%} of the outcomes."
            )
        case "chance":
            reason = f"The {against}, a rise that chance could explain."
        case _:
            reason = f"The {against}: no sign that the model has become worse."
    if drift := found["drift"]:
        names = listed([each.column for each in drift], 3)
        watch = ", so keep watching" * (found["refit"] == "no")
        reason += f" The rows have changed in {names}{watch}."
    return reason


def evaluation_lines(found: Figures, record: Record) -> list[str]:
    lines = wrapped(f"Refit? {found['refit'].capitalize()}. {found['reason']}")
    lines += ["", *text_table(_against_promise(found, record), left=(0, 3))]
    if (mean := found["mean_outcome"]) is not None:
        labels = record.target.labels
        what = f"Share of {labels[1]}" if labels else f"Mean {found['target']}"
        what = f"Geometric mean {found['target']}" if record.target.log else what
        what = "Events per row" if record.survival else what
        lines += wrapped(f"{what}: {figure(mean)}, predicted {figure(found['mean_prediction'])}")
    return [*lines, "", *_drift(found["drift"]), *_comparison(found)]


def _against_promise(found: Figures, record: Record) -> list[list[str]]:
    target, promised = record.target, record.performance

    def error(value: float | None) -> str:
        return wording.error_figure(target, value)

    ends = found["error_interval"]
    table = [
        [counted(found["rows"], "row"), "Now", "Promised", ""],
        [
            "Pairs ranked wrongly" if target.follow_up else wording.error_name(target),
            error(found["error"]),
            error(found["promised_error"]),
            f"95% interval {error(ends[0])} to {error(ends[1])}" if ends else "",
        ],
    ]
    if (explained := found["r_squared"]) is not None:
        shares = map(wording.share_explained, (explained, promised.r_squared))
        table.append([wording.share_explained_name(target), *shares, ""])
    for name, now, then, form in (
        ("Concordance", found["concordance"], promised.concordance, ".3f"),
        ("AUC", found["auc"], promised.auc, ".3f"),
        ("Accuracy", found["accuracy"], promised.accuracy and promised.accuracy.share, ".1%"),
        ("At or below the prediction", found["share_below"], promised.share_below, ".1%"),
        ("Within the intervals", found["coverage"], found["level"], ".1%"),
    ):
        if now is not None:
            table.append([name, format(now, form), "" if then is None else format(then, form), ""])
    return table


def _drift(drift: list[Figures] | None) -> list[str]:
    if drift is None:
        return ["Drift is not measured, as the model was saved by an earlier version."]
    if not drift:
        return ["No column that the model uses has clearly drifted."]
    table = [["Drifted", "Shift", ""]]
    for each in drift[:_DRIFT_SHOWN]:
        table.append(
            [shortened(each["column"], _NAME_WIDTH), f"{each['shift']:.0%}", each["phrase"]]
        )
    legend = "Shift: the share of rows that would have to change to match the training rows."
    if len(drift) > _DRIFT_SHOWN:
        legend += f" These are the {_DRIFT_SHOWN} largest of {len(drift)}."
    return text_table(table, left=(0, 2)) + wrapped(legend)


def _comparison(found: Figures) -> list[str]:
    """Squared errors are shown by their roots, as in the table above."""
    if not (others := found["comparison"]):
        return []
    first, measure = others[0]["error"] - others[0]["difference"], found["compared_by"]
    squared = measure.startswith("mean squared error")

    def shown(error: float) -> float:
        return math.sqrt(max(error, 0)) if squared else error

    def change(difference: float) -> str:
        return figure(shown(first + difference) - shown(first), 3)

    table = [["Model", "Error", "Difference", "95% interval", ""]]
    table.append(["(the first)", figure(shown(first)), "", "", ""])
    for each in others:
        name, error = shortened(each["model"], _NAME_WIDTH), figure(shown(each["error"]))
        span = " to ".join(map(change, each["interval"] or ()))
        table.append([name, error, change(each["difference"]), span, each["verdict"]])
    legend = f"Error: the {'root ' * squared}{measure}, on the same rows."
    return ["", *text_table(table, left=(0, 4)), legend]
