"""A model as one SELECT. It is written for PostgreSQL, and SQLGlot carries it to each dialect.

Nested selects name each step once: the inputs, their places in any pairs' tables, the scores and
the means. A cell that cannot be read gives NULL, and no CASE hides that behind an ELSE.
"""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import sqlglot
from sqlglot import exp

from riata.features.knots import Axis
from riata.model.schema.labels import Label
from riata.model.schema.variables import MONTH_ROUNDING
from riata.model.use.export.cells import TRUTHS, Cell, Slots
from riata.model.use.export.recipe import NumberPart, PairPart, Piece, Recipe
from riata.support.errors import InputError

MAX_SELECTED = 1600  # PostgreSQL selects up to 1,664 columns, and SQLite 2,000.
# SQLite parses 100 open brackets and 1,000 terms in a row, so longer runs are cut into these.
_NESTED, _SUMMED = 8, 40
# PostgreSQL raises an error where a result underflows. These powers of e are 1e-304 and 1e-130.
_LEAST_POWER, _LEAST_BUMP = -700, -300
# The usual gaps among numbers held as text. DuckDB would turn each longer list into a join.
_GAP_WORDS = ["", "na", "n/a", "nan", "null"]

_SECONDS = {
    "sqlite": "(STRFTIME('%s', {0}) + (STRFTIME('%f', {0}) - STRFTIME('%S', {0})))",
    "other": "CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION)",
}
# Each cycle's step, from 0.
_STEPS = {
    "sqlite": {
        "month": "STRFTIME('%m', {0}) - 1",
        "weekday": "(STRFTIME('%w', {0}) + 6) % 7",
        "hour": "STRFTIME('%H', {0}) + 0",
    },
    "other": {
        "month": "EXTRACT(MONTH FROM {0}) - 1",
        "weekday": "EXTRACT(ISODOW FROM {0}) - 1",
        "hour": "EXTRACT(HOUR FROM {0})",
    },
}

Step = dict[str, str]  # Each column that a select gives, with its expression.


def select_statement(recipe: Recipe, dialect: str, table: str, keep: Sequence[str]) -> str:
    inputs, outputs = _inputs(recipe, _Reader(dialect)), _outputs(recipe)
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
    source, carried = f"{_table(table)} AS t", {k: _column(name) for k, name in kept.items()}
    for number, step in enumerate(steps):
        source = f"({_select(carried | step or {'one': '1'}, source)}{fence}) AS step{number + 1}"
        carried = {name: name for name in kept}
    final = {name: alias for alias, name in kept.items()} | outputs
    statement = _select({_name(name): value for name, value in final.items()}, source)
    if "\0" in statement:
        raise InputError("This model cannot be exported as SQL: a name or level holds a NUL.")
    tree = sqlglot.parse_one(statement, read="postgres")
    return tree.sql(dialect, copy=False, pretty=True, max_text_width=100) + "\n"


def _select(step: Step, source: str) -> str:
    columns = (name if name == value else f"{value} AS {name}" for name, value in step.items())
    return f"SELECT {', '.join(columns)} FROM {source}"


class _Reader:
    """From cells to values. The engines differ most here: SQLite has no types to cast to."""

    def __init__(self, dialect: str) -> None:
        self._engine = dialect if dialect == "sqlite" else "other"

    def is_gap(self, cell: Cell) -> str:
        lists = (", ".join(map(_literal, words)) for words in (_GAP_WORDS, cell.gap_words) if words)
        tests = [f"{_column(cell.column)} IS NULL", *(f"{_folded(cell)} IN ({w})" for w in lists)]
        return " OR ".join(tests)

    def unless_gap(self, cell: Cell, gap: str, value: str) -> str:
        cases = [(self.is_gap(cell), gap)]
        if cell.gap_numbers:
            cases.append(
                (f"{self.number(cell)} IN ({', '.join(map(_real, cell.gap_numbers))})", gap)
            )
        return _case(cases, value)

    def number(self, cell: Cell, unit: str | None = None) -> str:
        column = _column(cell.column)
        if unit is not None:
            days = f"{_SECONDS[self._engine].format(self._time(cell))} / {_real(86_400)}"
            return days if unit == "days" else f"1970 + {days} / {_real(365.2425)}"
        if cell.kind == "boolean":
            return _lookup(_folded(cell), TRUTHS)
        number = f"CAST({column} AS DOUBLE PRECISION)"
        if self._engine != "sqlite":
            return number
        # SQLite casts "1,200" to 1 and "many" to 0. Only a whole match equals its own cast.
        return _case([(f"TYPEOF({column}) <> 'text' OR {number} = {column}", number)])

    def slot(self, cell: Cell, slots: Slots) -> str:
        if slots.cycle is None:
            text = f"CAST({_column(cell.column)} AS TEXT)"
            loose = _lookup(_folded(cell), slots.folded, str(slots.unseen))
            found = _lookup(text, slots.exact, loose)
            return _case([(f"{_column(cell.column)} IS NULL", str(slots.missing))], found)
        if cell.kind == "date":
            step = _STEPS[self._engine][slots.cycle].format(self._time(cell))
        else:
            year = self.number(cell)
            month = f"FLOOR(({year} - FLOOR({year})) * 12 + {_real(MONTH_ROUNDING)})"
            step = f"CAST({month} AS INTEGER) % 12"
        return self.unless_gap(cell, str(slots.missing), _indexed(step, map(str, slots.steps)))

    def _time(self, cell: Cell) -> str:
        """A time with a zone counts as it is written, which is on the local clock."""
        time = _column(cell.column)
        if cell.offsets:
            time = f"SUBSTRING(CAST({time} AS TEXT), 1, 19)"
        return time if self._engine == "sqlite" else f"CAST({time} AS TIMESTAMP)"


def _inputs(recipe: Recipe, read: _Reader) -> Step:
    """x0, x1, … count through the numbers and then the categories."""
    step = {}
    for k, part in enumerate(recipe.numbers):
        step[f"x{k}"] = read.unless_gap(
            part.cell, _real(part.mean), read.number(part.cell, part.unit)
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
                step[f"cell{k}{side}"] = _indexed(x, map(str, axis.cells))
                continue
            below = [f"{x} < {_real(knot)}" for knot in knots]
            cells = [(test, str(cell)) for cell, test in enumerate(below[1:-1])]
            step[f"cell{k}{side}"] = _case(cells, str(len(knots) - 2))
            shares = [f"({_less(x, a)}) / {_real(b - a)}" for a, b in pairwise(knots)]
            cases = [*zip(below, ["0", *shares], strict=True), (f"{x} IS NOT NULL", "1")]
            step[f"along{k}{side}"] = _case(cases)
    return step


def _scores(recipe: Recipe) -> Step:
    step = {}
    for output, intercept in enumerate(recipe.intercept):
        terms = [_real(intercept)]
        for k, number in enumerate(recipe.numbers):
            terms += _curve(number, f"x{k}", output)
            if number.if_missing:
                terms.append(f"{_real(number.if_missing[output])} * gap{k}")
        for k, category in enumerate(recipe.categories, len(recipe.numbers)):
            terms.append(_indexed(f"x{k}", (_real(row[output]) for row in category.effects)))
        terms += [_pair(pair, k, output) for k, pair in enumerate(recipe.pairs)]
        if recipe.exposure:
            terms.append(_case([("known > 0", "LN(known)"), ("known = 0", _real(-1e300))]))
        elif recipe.offset is not None:
            terms.append("known")
        step[f"score{output}"] = f"CAST({_sum(terms)} AS DOUBLE PRECISION)"
    return step


def _curve(part: NumberPart, x: str, output: int) -> list[str]:
    terms = []
    for bump in part.bumps:
        distance = f"(({_less(x, bump.centre)}) / {_real(bump.width)})"
        far = f"ABS{distance} > {_real((-2 * _LEAST_BUMP) ** 0.5)}"
        value = f"{_real(bump.heights[output])} * EXP({distance} * {distance} / -2)"
        terms.append(_case([(far, "0")], value))
    cases = [
        (
            f"{x} IS NOT NULL" if p.end is None else f"{x} < {_real(p.end)}",
            _polynomial(p, x, output),
        )
        for p in part.pieces
    ]
    return terms + ([_case(cases)] if len(cases) > 1 else [value for _, value in cases])


def _polynomial(piece: Piece, x: str, output: int) -> str:
    coefs, runs = piece.coefs[output], []
    factors = [
        (f"({_less(x, node)})" if node else x) + (f" * {_real(step)}" if step != 1 else "")
        for node, step in zip(piece.nodes, piece.steps, strict=True)
    ]
    for start in range(0, len(coefs), _NESTED):
        *outer, inner = range(start, min(start + _NESTED, len(coefs)))
        value = _real(coefs[inner])
        for k in reversed(outer):
            value = f"{factors[k]} * {value if k == outer[-1] else f'({value})'}"
            value = f"{_real(coefs[k])} + {value}" if coefs[k] else value
        earlier = [f"({factor})" for factor in factors[:start]]
        runs.append(" * ".join([*earlier, f"({value})"]) if start else value)
    return " + ".join(runs)


def _pair(pair: PairPart, k: int, output: int) -> str:
    def between(axis: Axis, side: str, values: list[str]) -> str:
        along = f"along{k}{side}"
        if axis.knots:
            values = [f"({a} * (1 - {along}) + {b} * {along})" for a, b in pairwise(values)]
        return _indexed(f"cell{k}{side}", values)

    rows = [between(pair.second, "b", [_real(cell[output]) for cell in row]) for row in pair.values]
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
    cases = [(f"mean {sign} {_real(end)}", _real(end)) for sign, end in bounds]
    return steps + [{"mean": _case(cases, "mean")}] * bool(cases)


def _outputs(recipe: Recipe) -> Step:
    if not recipe.classes:
        return {"prediction": _exp("mean", 709) if recipe.logarithm else "mean"}
    classes, powers = recipe.classes, [f"power{k}" for k in range(len(recipe.classes))]
    shares = [f"{power} / ({' + '.join(powers)})" for power in powers]
    tests = [f"{power} = 1" for power in powers]
    if len(classes) == 2:
        tests = [f"{shares[1]} {sign} {_real(recipe.threshold)}" for sign in ("<=", ">")]
    order = sorted(range(len(classes)), key=classes.__getitem__)
    chosen = {"prediction": _case(zip(tests, map(_literal, classes), strict=True))}
    return chosen | {f"probability_{recipe.labels[k]}": shares[k] for k in order}


def _exp(x: str, largest: float) -> str:
    cases = [(f"{x} < {_LEAST_POWER}", "0")]
    cases += [(f"{x} > {_real(largest)}", _real(math.exp(largest)))] * (largest > 0)
    return _case(cases, f"EXP({x})")


def _sum(terms: list[str]) -> str:
    if len(terms) <= _SUMMED:
        return " + ".join(terms)
    return _sum([f"({_sum(terms[k : k + _SUMMED])})" for k in range(0, len(terms), _SUMMED)])


def _case(cases: Iterable[tuple[str, str]], otherwise: str | None = None, of: str = "") -> str:
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in cases)
    if not whens:
        return otherwise or "NULL"
    return f"CASE {of} {whens}{'' if otherwise is None else f' ELSE {otherwise}'} END"


def _indexed(index: str, values: Iterable[str]) -> str:
    return _case(((str(place), value) for place, value in enumerate(values)), of=index)


def _lookup(text: str, values: Mapping[str, int], otherwise: str | None = None) -> str:
    return _case(((_literal(key), str(value)) for key, value in values.items()), otherwise, text)


def _less(x: str, amount: float) -> str:
    return f"{x} {'+' if amount < 0 else '-'} {_real(abs(amount))}"


def _real(value: float) -> str:
    """With an exponent, or DuckDB would take it for a decimal, and SQLite for a whole number."""
    text = repr(float(value))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def _literal(value: Label) -> str:
    return _real(value) if isinstance(value, float) else exp.convert(value).sql("postgres")


def _name(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("postgres")


def _column(name: str) -> str:
    """With its table, or SQLite would take the name of a column that is not there for text."""
    return f"t.{_name(name)}"


def _folded(cell: Cell) -> str:
    return f"LOWER(TRIM(CAST({_column(cell.column)} AS TEXT)))"


def _table(name: str) -> str:
    """Dots part a schema from its table, unless double quotes protect them."""
    parts = next(csv.reader([name], delimiter=".")) if name.isprintable() else [name]
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise InputError(f"--table is {name!r}. Give a name such as houses, or sales.houses.")
    return ".".join(map(_name, parts))
