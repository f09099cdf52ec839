"""Any table, written in any supported style, reads back equal or is refused.

Set RIATA_FUZZ_SEEDS to run more than the quick slice.
"""

import csv
import gzip
import io
import os
import random
from datetime import datetime, timedelta

import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from riata.support.errors import InputError
from riata.tables import open_batches, read_table
from riata.tables.formats import files

SEEDS = range(int(os.environ.get("RIATA_FUZZ_SEEDS", 100)))
LEVELS = [
    ["AA", "Aa", "aa"],
    ["02139", "00501", "01002"],
    ["1. White", "2. Black", "3. Other"],
    ["18-24", "25-34", "65+"],
    ["none", "some", "Total", "Average"],
    ["Zürich", "São Paulo", "a, b", 'the "one"'],
]


def random_column(rng, kind):
    if kind == "level":
        levels = rng.choice(LEVELS)
        return lambda: rng.choice(levels)
    scale, start = 10 ** rng.randrange(5), datetime(rng.choice([1975, 2005]), 1, 1)
    return {
        "amount": lambda: round(rng.gauss(0, scale), 2),
        "share": lambda: round(rng.uniform(0, 90), 1),
        "mass": lambda: round(rng.uniform(1, 80), 2),
        "span": lambda: float(rng.randrange(200_000)),
        "when": lambda: start + timedelta(rng.randrange(5000)),
        "stamp": lambda: start + timedelta(hours=rng.randrange(50_000)),
    }[kind]


def random_table(rng):
    kinds = rng.choices(["level", "amount", "share", "mass", "span", "when", "stamp"], k=4)
    rows, table = rng.choice([8, 30, 120]), {}
    for j, kind in enumerate(kinds):
        make = random_column(rng, kind)
        table[f"{kind}_{j}"] = [
            None if i > 4 and rng.random() < 0.1 else make() for i in range(rows)
        ]
    return table | {"amount_y": [round(rng.uniform(0, 99)) + 0.25 for _ in range(rows)]}


def kind_of(name):
    return name.partition("_")[0]


def as_text(table, rng):
    mark, other = rng.choice([".,", ",."])
    marks = {ord("."): mark, ord(","): rng.choice(["", other])}
    day = rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%d.%m.%Y"])
    zone, gap = rng.choice(["", "Z", "+05:30", "-07:00"]), rng.choice(["", "NA", "#N/A"])
    spell = {
        "level": str,
        "amount": lambda value: f"{value:,.2f}".translate(marks),
        "share": lambda value: f"{value}%".translate(marks),
        "mass": lambda value: f"{value} kg".translate(marks),
        "span": lambda value: f"{value // 3600:.0f}:{value // 60 % 60:02.0f}:{value % 60:02.0f}",
        "when": lambda value: value.strftime(day),
        "stamp": lambda value: value.isoformat() + zone,
    }
    columns = [[gap if v is None else spell[kind_of(n)](v) for v in table[n]] for n in table]
    rows = [list(table), *zip(*columns, strict=True)]
    if rng.random() < 0.3:
        total = spell["amount"](sum(table["amount_y"]))
        rows.insert(rng.choice([1, len(rows)]), ["Grand Total", "", "", "", total])
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t|")).writerows(rows)
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(data) if rng.random() < 0.2 else data


def write_workbook(table, path):
    forms = {"share": "0.0%", "span": "[h]:mm:ss", "when": "d/m/yy", "stamp": "d/m/yy h:mm"}
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for j, (name, values) in enumerate(table.items()):
            divisor = {"share": 100, "span": 86_400}.get(kind_of(name))
            cells = [v / divisor if v and divisor else v for v in values]
            form = book.add_format({"num_format": forms.get(kind_of(name), "General")})
            sheet.write_column(0, j, [name, *cells], form)


def assert_equal(frame, table):
    assert frame.columns == list(table)
    for name, values in table.items():
        close = [pytest.approx(v, rel=1e-14) if isinstance(v, float) else v for v in values]
        assert frame[name].to_list() == close, name


@pytest.mark.parametrize("seed", SEEDS)
def test_text_whole_in_batches_and_to_score(write, monkeypatch, seed):
    rng = random.Random(seed)
    table = random_table(rng)
    path, other = write(as_text(table, rng)), write(as_text(table, rng), "new.csv")
    try:
        first = read_table(path)
        assert_equal(first.frame, table)
        assert_equal(read_table(path, schema=first.columns).frame, table)
        zoneless = [column for column in first.columns if not column.offsets]
        scored = read_table(other, schema=zoneless).frame
        assert_equal(scored, {column.name: table[column.name] for column in zoneless})
        monkeypatch.setattr(files, "CHUNK_BYTES", 2000)
        monkeypatch.setattr(files, "_TAIL_BYTES", 600)
        assert_equal(pl.concat(batch.frame for batch in open_batches(path)), table)
    except InputError as error:
        if "--date-order" not in str(error):
            raise


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_typed_sources(tmp_path, seed):
    table = random_table(random.Random(seed))
    pl.DataFrame(table).write_parquet(tmp_path / "t.parquet")
    write_workbook(table, tmp_path / "t.xlsx")
    pyreadstat.write_sav(pd.DataFrame(table), str(tmp_path / "t.sav"))
    for source in (table, pd.DataFrame(table), *tmp_path.iterdir()):
        assert_equal(read_table(source).frame, table)
