"""Random rewritings give the table or name an option; random damage never crashes.

Set RIATA_FUZZ_SEEDS to run more than the quick slice.
"""

import contextlib
import csv
import gzip
import io
import os
import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from riata.support.errors import InputError
from riata.tables import describe, read_table

SEEDS = range(int(os.environ.get("RIATA_FUZZ_SEEDS", 150)))
WORDS = ["red", "New York", "a, b", "None", "x;y", "Zoë", 'the "one"', "B2", "M", "Average"]


def random_table(rng):
    rows = rng.choice([3, 5, 12, 60])
    makers = {
        "size": lambda: round(rng.gauss(0, 10) * rng.choice([1, 1000]), 2),
        "count": lambda: float(rng.randrange(rng.choice([3, 5000]))),
        "kind": lambda: rng.choice(WORDS),
        "day": lambda: datetime(2020, 1, 1) + timedelta(rng.randrange(900)),
    }
    kinds = [rng.choice(list(makers)) for _ in range(rng.randint(1, 5))]
    table = {
        f"{kind}{rng.choice('_ ')}{j}": [
            None if i > 1 and rng.random() < 0.1 else makers[kind]() for i in range(rows)
        ]
        for j, kind in enumerate(kinds)
    }
    table["y"] = [round(rng.uniform(0, 99), 1) + 0.25 for _ in range(rows)]
    return dict(rng.sample(list(table.items()), len(table)))


def rewrite(table, rng):
    separator = rng.choice(",;\t|")
    decimal, other = rng.choice([".,", ",."])
    gap, grouping = rng.choice(["", "NA", "n/a", "?"]), rng.choice(["", "", other, "\u00a0"])
    form = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d/%m/%Y", "%m/%d/%Y"])
    money = rng.choice(["{}", "{}", "${}", "{} €"])

    def spell(value):
        if isinstance(value, float):
            digits = f"{value:,}".removesuffix(".0")
            return money.format(digits.translate({ord(","): grouping, ord("."): decimal}))
        return value.strftime(form) if isinstance(value, datetime) else value or gap

    rows = [list(table), *([spell(v) for v in row] for row in zip(*table.values(), strict=True))]
    padding = [""] * (len(table) - 1) * rng.randrange(2)
    if rng.random() < 0.3:
        rows.insert(rng.randint(1, len(rows)), [])
    if rng.random() < 0.2:
        rows.insert(1, ["kg" if name[0] in "scy" else "" for name in table])
    if rng.random() < 0.3:
        rows += [[], ["Source: our own survey", *padding]]
    if rng.random() < 0.3:
        rows = [["Results of the survey", *padding], *[[]] * rng.randrange(2), *rows]
    if rng.random() < 0.2:
        rows = [[*row, ""] for row in rows]
    text, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("seed", SEEDS)
def test_rewritings(read, seed):
    rng = random.Random(seed)
    table = random_table(rng)
    text = rewrite(table, rng)
    for schema in (None, read_table(table).columns):
        try:
            outcome = read(text, schema=schema).frame.to_dict(as_series=False)
        except InputError as error:
            outcome = table if "--date-order" in str(error) and "/20" in text else error
        assert outcome == table, text


@pytest.mark.parametrize("seed", SEEDS)
def test_damage(read, seed):
    rng = random.Random(seed)
    table = random_table(rng)
    text, binary = rewrite(table, rng).encode(), io.BytesIO()
    form = rng.randrange(8)
    if form < 2:
        (pl.DataFrame(table).write_parquet, pl.DataFrame(table).write_excel)[form](binary)
    sparse = b"1 1:2 3:4.5\n-1 qid:2 2:1 # note\n0\n" * 3
    data = bytearray({2: gzip.compress(text), 3: sparse}.get(form, binary.getvalue() or text))
    pieces = [
        b'"',
        b"\n",
        b"\r",
        b",",
        b";",
        b" ",
        b"\t",
        b"\0",
        b"\xff",
        b"#",
        b"-",
        b":",
        b"9" * 30,
    ]
    for _ in range(rng.choice([1, 3, 20])):
        place = rng.randrange(len(data) + 1)
        data[place : place + rng.choice([0, 1, 1, 9, 9999])] = rng.choice(pieces)
    for schema in (None, read_table(table).columns):
        with contextlib.suppress(InputError):
            result = read(bytes(data), schema=schema)
            assert describe(result)["rows"] == result.n_rows > 0
            assert result.row_name(result.n_rows - 1)
