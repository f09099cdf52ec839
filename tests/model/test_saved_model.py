"""The model file, and predictions from it."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from situations import table

import riata

SAVED = Path(__file__).parent / "saved"


def houses():
    rng = np.random.default_rng(0)
    size, age = rng.uniform(50, 150, 60).round(), rng.uniform(0, 40, 60).round()
    town = rng.choice(["Ash", "Elm", "Oak"], 60)
    price = size**2 / 50 - age + 30 * (town == "Oak") + rng.normal(0, 3, 60)
    age[:5] = np.nan
    return pd.DataFrame({"size": size, "age": age, "town": town, "price": price.round(1)})


@pytest.fixture(scope="module")
def model():
    return riata.fit(houses(), "price", "none", degree=2)


def test_a_reloaded_model_is_whole_and_predicts_identically(model, tmp_path):
    model.save(tmp_path / "m.json")
    loaded = riata.load(tmp_path / "m.json")
    assert loaded.record == model.record
    assert str(loaded) == str(model)
    assert loaded.predict(houses(), 0.9).equals(model.predict(houses(), 0.9))


def test_version_1_still_loads():
    new = pl.DataFrame({"size": [100.0], "age": [10.0], "town": ["Oak"]})
    model = riata.load(SAVED / "version-1.json")
    terms = {"size": 100, "size^2": 100**2, "age": 10, "age^2": 10**2, "town=Oak": 1}
    by_hand = model.intercept + sum(model.coefficients[name] * x for name, x in terms.items())
    assert model.predict(new)[0, "prediction"] == pytest.approx(by_hand)
    assert by_hand == pytest.approx(100**2 / 50 - 10 + 30, abs=3)


def test_every_row_is_scored_in_order_with_its_flags(model, tmp_path):
    (path := tmp_path / "new.csv").write_text(
        "ID,Town ,extra,AGE,size\n"
        "007,oak,x,10,100\n008,Yew,x,10,100\n009,,x,,100\n010,Ash,x,99,999\n"
    )
    scored = model.predict(path, keep="ID")
    assert scored.columns == ["ID", "prediction", "flags"]
    assert scored["ID"].to_list() == ["007", "008", "009", "010"]
    assert scored["flags"].to_list() == [
        "",
        "unseen: town",
        "filled: age; filled: town",
        "extrapolated: size, age",
    ]
    everywhere = model.predict(houses().assign(size=100.0, age=10.0))
    assert scored[1, "prediction"] == pytest.approx(everywhere.prediction.mean())


def test_only_columns_in_use_are_needed():
    X = np.random.default_rng(1).standard_normal((80, 5))
    model = riata.fit(table(X, 3 * X[:, 2]), "y", "lasso", 1.0)
    assert model.predict(pl.DataFrame({"x2": X[:, 2]})).equals(model.predict(table(X, X[:, 0])))
    with pytest.raises(riata.InputError, match="x2"):
        model.predict(pl.DataFrame({"x1": X[:, 2]}))


def test_pandas_keeps_its_index(model):
    assert model.predict(houses()[::-7]).index.equals(houses()[::-7].index)


def test_a_level_that_the_rows_cannot_support_is_refused():
    model = riata.fit(houses(), "price", "ridge", 0.01, degree=2)
    with pytest.raises(riata.InputError, match=r"60 held-out rows.*0\.983"):
        model.predict(houses(), interval=0.99)


def test_a_basis_function_must_be_supplied_again(tmp_path):
    def wave(x):
        return np.column_stack([np.sin(x), np.cos(x)])

    x = np.linspace(0, 9, 50)
    frame, path = table(x, 2 * np.sin(x) + 1), tmp_path / "m.json"
    model = riata.fit(frame, "y", "none", basis=wave, save=path)
    assert model.coefficients == pytest.approx({"wave1(x0)": 2, "wave2(x0)": 0}, abs=1e-12)
    assert riata.load(path, basis=wave).predict(frame).equals(model.predict(frame))
    with pytest.raises(riata.InputError, match="holds no code"):
        riata.load(path)
    with pytest.raises(riata.InputError, match="other values"):
        riata.load(path, basis=lambda x: wave(2 * x))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a Riata model"),
        ("a,b\n1,2\n", "not a Riata model"),
        ('{"format": "riata-model", "version": 3}', "version 3.*Upgrade"),
        ('{"format": "riata-model", "version": 1}', "damaged"),
        ('{"format": "riata-model", "version": 1, "tar', "damaged"),
        ('{"format": "riata-model", "x": ' + "[" * 100_000, "damaged"),
    ],
    ids=range(6),
)
def test_other_files_get_a_clear_error(text, message, tmp_path):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(riata.InputError, match=message):
        riata.load(tmp_path / "m.json")


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(min(2, len(node))):
            yield from places(node[key], (*path, key))


ODD = [
    None,
    True,
    -1,
    0,
    10**9,
    10**30,
    1e308,
    -1e308,
    "",
    "x",
    "date",
    [],
    [[]],
    [1.0],
    {},
    "drop",
]


def damage(document, rng):
    """Change one value, most often in the parts that predictions depend on."""
    document = copy.deepcopy(document)
    paths = [
        p
        for p in places(document)
        if p and (p[0] in ("formula", "columns", "target") or rng.random() < 0.3)
    ]
    *way, last = paths[rng.integers(len(paths))]
    node = document
    for key in way:
        node = node[key]
    if (value := ODD[rng.integers(len(ODD))]) == "drop":
        del node[last]
    else:
        node[last] = value
    return document


@pytest.mark.parametrize(
    "options",
    [
        {"target": "price", "penalty": "none", "degree": 2},
        {"target": "price", "penalty": "ridge", "degree": 2, "log_target": True},
        {"target": "price", "penalty": "ridge", "basis": "spline"},
        {"target": "price", "penalty": "ridge", "basis": "gaussian"},
        {"target": "town", "penalty": "ridge", "lam": 0.1},
    ],
)
def test_a_damaged_file_works_or_gets_an_input_error(options, tmp_path):
    path, rng, frame = tmp_path / "m.json", np.random.default_rng(2), houses()
    riata.fit(frame, folds=3, save=path, **options)
    document, refused = json.loads(path.read_text()), 0
    for _ in range(120):
        path.write_text(json.dumps(damage(document, rng)))
        try:
            model = riata.load(path)
            json.dumps(model.to_dict(), allow_nan=False)
            assert model.verdict in str(model)
            assert len(model.predict(frame, 0.5 if options["target"] == "price" else None)) == 60
        except riata.InputError:
            refused += 1
    assert refused > 60
