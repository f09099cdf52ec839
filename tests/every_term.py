"""A table with every kind of column, models with every kind of term, and awkward new rows."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

import riata

ODD_NAME = "we\"ird'; DROP TABLE t; -- \\ %s {x} é"
TOWNS = ["Oak", "O'Hara", 'a"b\\', "Zürich", "x'); --\n/*", "=1+1"]


def table(rows, seed):
    rng = np.random.default_rng(seed)
    size, age = (
        rng.uniform(20, 200, rows),
        rng.exponential(10, rows) + 90 * (rng.random(rows) < 0.03),
    )
    town = rng.choice([*TOWNS, None], rows, p=[0.15] * 6 + [0.1])
    town[:2] = "Rare", "Rarer"
    unit, rooms = rng.choice(["mM", "MM", "uM"], rows), rng.integers(1, 5, rows).astype(float)
    hours, lift = rng.integers(0, 3 * 8760, rows), rng.random(rows) < 0.4
    times = [datetime(2020, 1, 1) + timedelta(hours=int(h), seconds=7.25) for h in hours]
    cycles = np.array([(t.month > 6) + (t.weekday() > 4) + (t.hour > 17) for t in times])
    odd, years = rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    score = np.sin(size / 25) + np.log1p(age) / 2 + (town == "Oak") * (1 + size / 80) + lift / 2
    score += cycles / 2 + hours / 30_000 + (unit == "mM") / 2 + (rooms == 3) / 2 + odd * size / 150
    score -= score.mean()
    noisy = score + rng.normal(0, 0.2, rows)
    age[rng.random(rows) < 0.1] = np.nan
    columns = {"size": size, "age": age, "town": town.tolist(), "unit": unit, "rooms": rooms}
    columns |= {"when": times, "lift": lift, ODD_NAME: odd, "years": years}
    targets = {
        "amount": noisy,
        "price": 20 * np.exp(noisy / 2),
        "claims": rng.poisson(years * np.exp(score / 2)),
        "sold": np.where(score + rng.logistic(size=rows) / 2 > 0, "y'es", "no"),
        "share": (1 / (1 + np.exp(-noisy))).round(1),
        "grade": np.array(["A", "B'", "C"])[np.digitize(noisy, [-0.5, 0.5])],
    }
    return pl.DataFrame(columns | targets, nan_to_null=True)


TARGETS = ["amount", "price", "claims", "sold", "share", "grade"]
RIDGE = {"penalty": "ridge", "lam": 0.01}
MODELS = {
    "curves and pairs": (
        "amount",
        {"interactions": ["size:town", f"size:{ODD_NAME}", "unit:rooms"]},
    ),
    "log link": ("price", {"interactions": "size:town"}),
    "line": ("amount", {"penalty": "lasso", "lam": 0.01, "offset": "years"}),
    "powers": ("price", {**RIDGE, "degree": 4, "log_target": True}),
    "orthogonal": ("amount", {"penalty": "none", "degree": 11}),
    "splines": ("amount", {**RIDGE, "basis": "spline", "degree": 8}),
    "bumps": ("amount", {**RIDGE, "basis": "gaussian", "degree": 6}),
    "exposure": ("claims", {**RIDGE, "exposure": "years"}),
    "shares": ("share", {**RIDGE, "loss": "logistic"}),
    "quantile": ("amount", {**RIDGE, "loss": "quantile:0.8"}),
    "two classes": ("sold", {**RIDGE, "threshold": 0.3}),
    "three classes": ("grade", {**RIDGE, "degree": 2}),
    "constant": ("amount", {"penalty": "lasso", "lam": 100}),
}


@cache
def fitted(name):
    target, options = MODELS[name]
    others = [each for each in TARGETS if each != target]
    settled = {"categorical": "rooms", "time": "none", "groups": "none", "folds": 3}
    return riata.fit(table(900, 0), target, ignore=others, **settled, **options)


def new_rows():
    """With gaps everywhere, unseen and respelt levels, and values outside the training range."""
    rows, rng = table(300, 1), np.random.default_rng(2)

    def some(name, *values):
        cells = rows[name].to_list()
        for value in values:
            for row in rng.choice(len(cells), 6):
                cells[row] = value
        return pl.Series(name, cells, dtype=rows[name].dtype)

    return rows.with_columns(
        some("size", None, 5.0, 230.0),
        some("age", 0.0, 55.0, 70.0),
        some("town", "Yew", "OAK", " oak ", "Oak.", "zürich", "ZÜRICH", "", "Rare"),
        some("unit", "mm", "nM", None),
        some("rooms", 9.0, None),
        some("when", None, datetime(2023, 3, 5, 23, 59, 59), datetime(2019, 12, 1)),
        some("lift", None),
        some(ODD_NAME, None),
    )
