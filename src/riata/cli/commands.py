"""One function for each command. Each yields its standard output, and imports what it needs."""

import json
from collections.abc import Iterator
from typing import Any

from riata.cli.console import note, watching
from riata.support.files import atomic_write, check_output
from riata.support.text import shortened, text_table

# An inspected table shows this many columns; --json has them all.
_COLUMNS_SHOWN, _NAME_WIDTH = 200, 60


def fit(*, as_json: bool, **keywords: Any) -> Iterator[str]:
    from riata.model import fit
    from riata.support.compiled import announce_compilation

    notice = "Compiling the solvers for this machine. It happens once, and takes some seconds."
    with announce_compilation(lambda: note(notice)), watching():
        model = fit(**keywords)
    for text in model.notes:
        note(text)
    yield _json(model.to_dict()) if as_json else model.summary(notes=False) + "\n"


def predict(*, model: str, data: str, out: str | None = None, **keywords: Any) -> Iterator[bytes]:
    from riata.model import load

    if out is None or out == "-":
        yield from load(model).predict_csv(data, on_note=note, **keywords)
        return
    check_output(out, [model, data])
    with watching(), atomic_write(out) as file:
        file.writelines(load(model).predict_csv(data, on_note=note, **keywords))


def inspect(*, data: str, as_json: bool, ignore: Any = (), **keywords: Any) -> Iterator[str]:
    from riata.support.forks import check_polars_runs
    from riata.support.text import counted, figure
    from riata.tables import ReadOptions, describe, open_batches

    check_polars_runs()
    with watching():
        description = describe(open_batches(data, ReadOptions(**keywords), ignore=ignore))
    for text in description["notes"]:
        note(text)
    if as_json:
        yield _json(description)
        return
    columns = description["columns"]
    yield f"{counted(description['rows'], 'row')}, {counted(len(columns), 'column')}\n"
    table = [("Column", "Kind", "Missing", "Mean", "")]
    for column in columns[:_COLUMNS_SHOWN]:
        mean = "" if column["mean"] is None else figure(column["mean"], 6)
        name, missing = shortened(column["name"], _NAME_WIDTH), f"{column['missing']:,}"
        table.append((name, column["kind"], missing, mean, column["how_read"]))
    yield from (f"{line}\n" for line in text_table(table, left=(0, 1, 4)))
    if len(columns) > _COLUMNS_SHOWN:
        yield f"and {len(columns) - _COLUMNS_SHOWN:,} more, which --json lists\n"


def example(*, name: str) -> Iterator[str]:
    from riata.teaching.examples import example_csv

    yield example_csv(name)


def bound(
    *,
    models: float,
    epsilon: float,
    as_json: bool,
    n: Any = None,
    delta: float | None = None,
) -> Iterator[str]:
    from riata.teaching.bounds import failure_bound, sample_size

    rows = n if delta is None else sample_size(models, epsilon, delta)
    chance = failure_bound(models, epsilon, rows)
    if as_json:
        given = {"models": models, "epsilon": epsilon, "delta": delta}
        yield _json(given | {"n": int(rows), "failure_bound": min(chance, 1e308)})
        return
    if delta is not None:
        yield f"{rows} rows are enough.\n"
    yield (
        f"With {int(rows)} rows, the chance that a model with an error rate above {epsilon:g} "
        f"makes no\ntraining error is at most {chance:.6g}"
        f"{', which promises nothing' if chance >= 1 else ''}.\n"
        "This assumes independent rows from the distribution of interest, and models that\n"
        "were fixed before the rows were seen.\n"
    )


def _json(value: object) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"
