"""One function for each command. Each yields its standard output, and imports what it needs."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from riata.cli.console import note, watching
from riata.support.errors import InputError
from riata.support.files import atomic_write, check_output
from riata.support.text import shortened, text_table

if TYPE_CHECKING:
    from riata.model import Model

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
    return _written(model, lambda own: own.predict_csv(data, on_note=note, **keywords), out, data)


def explain(
    *,
    model: str,
    data: str,
    out: str | None = None,
    row: int | None = None,
    plot: str | None = None,
    **keywords: Any,
) -> Iterator[bytes]:
    from riata.support.checks import whole_number

    place, keywords["on_note"] = None if row is None else whole_number(row, "--row", 1) - 1, note
    if plot is None:
        return _written(model, lambda own: own.explain_csv(data, place, **keywords), out, data)
    if out is not None or "keep" in keywords:
        raise InputError("--plot writes a picture in place of CSV, so leave out --out and --keep.")
    from riata.cli.pictures import picture

    def draw(own: "Model") -> Iterator[bytes]:
        return picture(partial(own.waterfall, data, place or 0, **keywords), plot)

    return _written(model, draw, plot, data)


def evaluate(*, models: list[str], data: str, as_json: bool, **keywords: Any) -> Iterator[str]:
    from riata.model import load

    first, others = load(models[0]), {name: load(name) for name in models[1:]}
    with watching():
        found = first.evaluate(data, others, **keywords)
    for text in found.notes:
        note(text)
    yield _json(found.to_dict()) if as_json else found.summary(notes=False) + "\n"


def export(*, model: str, out: str | None = None, **keywords: Any) -> Iterator[bytes]:
    return _written(model, lambda own: [own.export(**keywords).encode()], out)


def invert(*, model: str, data: str, out: str | None = None, **keywords: Any) -> Iterator[bytes]:
    from riata.model.use.batches import as_csv

    keywords["on_note"] = note
    return _written(model, lambda own: as_csv([own.invert(data, **keywords)]), out, data)


def _written(
    model: str, pieces: "Callable[[Model], Iterable[bytes]]", out: str | None, *inputs: str
) -> Iterator[bytes]:
    """What the saved model gives: to the file `out`, whole or not at all, or to standard output."""
    from riata.model import load

    if out is None or out == "-":
        yield from pieces(load(model))
        return
    check_output(out, [model, *inputs])
    with watching(), atomic_write(out) as file:
        file.writelines(pieces(load(model)))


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
