"""A model as one SELECT. It is written for PostgreSQL, and SQLGlot carries it to each dialect.

Nested selects name each step once: the inputs, their places in any pairs' tables, the scores and
the means. A cell that cannot be read gives NULL, and no CASE hides that behind an ELSE.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import sqlglot

from riata.features.knots import Axis
from riata.model.use.export.recipe import NumberPart, PairPart, Piece, Recipe
from riata.model.use.export.sql_cells import CellReader
from riata.model.use.export.sql_text import (
    case,
    indexed,
    less,
    literal,
    quoted,
    real,
    table_column,
    table_name,
)
from riata.support.errors import InputError

MAX_SELECTED = 1600  # PostgreSQL selects up to 1,664 columns, and SQLite 2,000.
# SQLite parses 100 open brackets and 1,000 terms in a row, so longer runs are cut into these.
_NESTED, _SUMMED = 8, 40
# PostgreSQL raises an error where a result underflows. These powers of e are 1e-304 and 1e-130.
_LEAST_POWER, _LEAST_BUMP = -700, -300
Step = dict[str, str]  # Each column that a select gives, with its expression.


def select_statement(recipe: Recipe, dialect: str, table: str, keep: Sequence[str]) -> str:
    inputs, outputs = _inputs(recipe, CellReader(dialect)), _outputs(recipe)
    if clash := [name for name in keep if name in outputs]:
        raise InputError(
            f"--keep cannot carry {clash[0]!r}, as the output has a column of that name."
        )
    kept = {f"kept{k}": name for k, name in enumerate(dict.fromkeys(keep))}
    steps = [inputs]
    if places := _places(recipe):
        steps.append({name: name for name in inputs} | places)
    steps += [_scores(recipe), *_means(recipe)]
    if (widest := max(map(len, steps)) + len(kept)) > MAX_SELECTED:
        raise InputError(
            f"This model cannot be exported as SQL: it would select {widest:,} columns, and the "
            f"limit is {MAX_SELECTED:,}. Export it to python, or fit a lasso with fewer columns."
        )
    # Without it, the planner would copy each expression into every place that uses it.
    fence = {"sqlite": " LIMIT -1 OFFSET 0", "postgres": " OFFSET 0"}.get(dialect, "")
    source, carried = (
        f"{table_name(table)} AS t",
        {k: table_column(name) for k, name in kept.items()},
    )
    for number, step in enumerate(steps):
        source = f"({_select(carried | step or {'one': '1'}, source)}{fence}) AS step{number + 1}"
        carried = {name: name for name in kept}
    final = {name: alias for alias, name in kept.items()} | outputs
    statement = _select({quoted(name): value for name, value in final.items()}, source)
    if "\0" in statement:
        raise InputError("This model cannot be exported as SQL: a name or level holds a NUL.")
    tree = sqlglot.parse_one(statement, read="postgres")
    # SQLGlot would warn of EXTRACT from a time with a zone, but an epoch is the same in any zone.
    quiet = sqlglot.ErrorLevel.IGNORE
    text = tree.sql(dialect, copy=False, pretty=True, max_text_width=100, unsupported_level=quiet)
    return text + "\n"


def _select(step: Step, source: str) -> str:
    columns = (name if name == value else f"{value} AS {name}" for name, value in step.items())
    return f"SELECT {', '.join(columns)} FROM {source}"


def _inputs(recipe: Recipe, read: CellReader) -> Step:
    """x0, x1, … count through the numbers and then the categories."""
    step = {}
    for k, part in enumerate(recipe.numbers):
        step[f"x{k}"] = read.unless_gap(
            part.cell, real(part.mean), read.number(part.cell, part.unit)
        )
        if part.if_missing:
            step[f"gap{k}"] = read.unless_gap(part.cell, "1", "0")
    for k, category in enumerate(recipe.categories, len(recipe.numbers)):
        step[f"x{k}"] = read.slot(category.cell, category.slots)
    if recipe.offset is not None:
        step["known"] = read.unless_gap(recipe.offset, "NULL", read.number(recipe.offset))
    return step


def _places(recipe: Recipe) -> Step:
    """For each side of each pair: the cell at or below the row, and how far it is to the next."""
    step = {}
    for k, pair in enumerate(recipe.pairs):
        for side, axis in (("a", pair.first), ("b", pair.second)):
            x, knots = f"x{axis.input}", axis.knots
            if axis.cells:
                step[f"cell{k}{side}"] = indexed(x, map(str, axis.cells))
                continue
            below = [f"{x} < {real(knot)}" for knot in knots]
            cells = [(test, str(cell)) for cell, test in enumerate(below[1:-1])]
            step[f"cell{k}{side}"] = case(cells, str(len(knots) - 2))
            shares = [f"({less(x, a)}) / {real(b - a)}" for a, b in pairwise(knots)]
            cases = [*zip(below, ["0", *shares], strict=True), (f"{x} IS NOT NULL", "1")]
            step[f"along{k}{side}"] = case(cases)
    return step


def _scores(recipe: Recipe) -> Step:
    step = {}
    for output, intercept in enumerate(recipe.intercept):
        terms = [real(intercept)]
        for k, number in enumerate(recipe.numbers):
            terms += _curve(number, f"x{k}", output)
            if number.if_missing:
                terms.append(f"{real(number.if_missing[output])} * gap{k}")
        for k, category in enumerate(recipe.categories, len(recipe.numbers)):
            terms.append(indexed(f"x{k}", (real(row[output]) for row in category.effects)))
        terms += [_pair(pair, k, output) for k, pair in enumerate(recipe.pairs)]
        if recipe.exposure:
            terms.append(case([("known > 0", "LN(known)"), ("known = 0", real(-1e300))]))
        elif recipe.offset is not None:
            terms.append("known")
        step[f"score{output}"] = f"CAST({_sum(terms)} AS DOUBLE PRECISION)"
    return step


def _curve(part: NumberPart, x: str, output: int) -> list[str]:
    terms = []
    for bump in part.bumps:
        distance = f"(({less(x, bump.centre)}) / {real(bump.width)})"
        far = f"ABS{distance} > {real((-2 * _LEAST_BUMP) ** 0.5)}"
        value = f"{real(bump.heights[output])} * EXP({distance} * {distance} / -2)"
        terms.append(case([(far, "0")], value))
    cases = [
        (
            f"{x} IS NOT NULL" if p.end is None else f"{x} < {real(p.end)}",
            _polynomial(p, x, output),
        )
        for p in part.pieces
    ]
    return terms + ([case(cases)] if len(cases) > 1 else [value for _, value in cases])


def _polynomial(piece: Piece, x: str, output: int) -> str:
    coefs, runs = piece.coefs[output], []
    factors = [
        (f"({less(x, node)})" if node else x) + (f" * {real(step)}" if step != 1 else "")
        for node, step in zip(piece.nodes, piece.steps, strict=True)
    ]
    for start in range(0, len(coefs), _NESTED):
        *outer, inner = range(start, min(start + _NESTED, len(coefs)))
        value = real(coefs[inner])
        for k in reversed(outer):
            value = f"{factors[k]} * {value if k == outer[-1] else f'({value})'}"
            value = f"{real(coefs[k])} + {value}" if coefs[k] else value
        earlier = [f"({factor})" for factor in factors[:start]]
        runs.append(" * ".join([*earlier, f"({value})"]) if start else value)
    return " + ".join(runs)


def _pair(pair: PairPart, k: int, output: int) -> str:
    def between(axis: Axis, side: str, values: list[str]) -> str:
        along = f"along{k}{side}"
        if axis.knots:
            values = [f"({a} * (1 - {along}) + {b} * {along})" for a, b in pairwise(values)]
        return indexed(f"cell{k}{side}", values)

    rows = [between(pair.second, "b", [real(cell[output]) for cell in row]) for row in pair.values]
    return between(pair.first, "a", rows)


def _means(recipe: Recipe) -> list[Step]:
    """They end with `mean`, or with a power of e for each class, of which the largest is 1."""
    if recipe.link in ("logit", "softmax"):
        scores = [f"score{output}" for output in range(len(recipe.intercept))]
        scores = ["0", *scores] if recipe.link == "logit" else scores
        top = f"GREATEST({', '.join(scores)})"
        below = {f"below{k}": f"{score} - {top}" for k, score in enumerate(scores)}
        powers = {f"power{k}": _exp(name, 0) for k, name in enumerate(below)}
        return [below, powers] + [{"mean": "power1 / (power0 + power1)"}] * (not recipe.classes)
    steps = [{"mean": _exp("score0", recipe.largest_score) if recipe.link == "log" else "score0"}]
    bounds = [
        (sign, end) for sign, end in (("<", recipe.least), (">", recipe.most)) if end is not None
    ]
    cases = [(f"mean {sign} {real(end)}", real(end)) for sign, end in bounds]
    return steps + [{"mean": case(cases, "mean")}] * bool(cases)


def _outputs(recipe: Recipe) -> Step:
    if not recipe.classes:
        return {"prediction": _exp("mean", 709) if recipe.logarithm else "mean"}
    classes, powers = recipe.classes, [f"power{k}" for k in range(len(recipe.classes))]
    shares = [f"{power} / ({' + '.join(powers)})" for power in powers]
    tests = [f"{power} = 1" for power in powers]
    if len(classes) == 2:
        tests = [f"{shares[1]} {sign} {real(recipe.threshold)}" for sign in ("<=", ">")]
    chosen = {"prediction": case(zip(tests, map(literal, classes), strict=True))}
    return chosen | {name: shares[k] for name, k in recipe.probability_columns.items()}


def _exp(x: str, largest: float) -> str:
    cases = [(f"{x} < {_LEAST_POWER}", "0")]
    cases += [(f"{x} > {real(largest)}", real(math.exp(largest)))] * (largest > 0)
    return case(cases, f"EXP({x})")


def _sum(terms: list[str]) -> str:
    if len(terms) <= _SUMMED:
        return " + ".join(terms)
    return _sum([f"({_sum(terms[k : k + _SUMMED])})" for k in range(0, len(terms), _SUMMED)])
