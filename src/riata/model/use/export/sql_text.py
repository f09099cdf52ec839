"""Small pieces of SQL. SQLGlot quotes every name and label."""

import csv
from collections.abc import Iterable, Mapping

from sqlglot import exp

from riata.model.schema.labels import Label
from riata.support.errors import InputError


def case(cases: Iterable[tuple[str, str]], otherwise: str | None = None, of: str = "") -> str:
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in cases)
    if not whens:
        return otherwise or "NULL"
    return f"CASE {of} {whens}{'' if otherwise is None else f' ELSE {otherwise}'} END"


def indexed(index: str, values: Iterable[str]) -> str:
    return case(((str(place), value) for place, value in enumerate(values)), of=index)


def lookup(text: str, values: Mapping[str, int], otherwise: str | None = None) -> str:
    return case(((literal(key), str(value)) for key, value in values.items()), otherwise, text)


def less(x: str, amount: float) -> str:
    return f"{x} {'+' if amount < 0 else '-'} {real(abs(amount))}"


def real(value: float) -> str:
    """With an exponent, or DuckDB would take it for a decimal, and SQLite for a whole number."""
    text = repr(float(value))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"


def literal(value: Label) -> str:
    return real(value) if isinstance(value, float) else exp.convert(value).sql("postgres")


def quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("postgres")


def table_column(name: str) -> str:
    """With its table, or SQLite would take the name of a column that is not there for text."""
    return f"t.{quoted(name)}"


def table_name(name: str) -> str:
    """Dots part a schema from its table, unless double quotes protect them."""
    parts = next(csv.reader([name], delimiter=".")) if name.isprintable() else [name]
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise InputError(f"--table is {name!r}. Give a name such as houses, or sales.houses.")
    return ".".join(map(quoted, parts))
