"""`riata.fit` against independent computations and exact values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from reference import reference_file
from situations import linear, table

import riata
from riata.generalization.folds.assignment import shuffled_folds

WORKED = json.loads((Path(__file__).parents[1] / "data" / "worked_examples.json").read_text())
EXAMPLES, COSINE = WORKED["examples"], WORKED["samples"]["0"]


def untidy(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    size, age = rng.normal(100, 20, rows), rng.integers(0, 60, rows).astype(float)
    town = rng.choice(["Ash", "Elm", "Oak", "None"], rows)
    garage = rng.random(rows) < 0.4
    price = 2 * size - age + 30 * (town == "Oak") + 10 * garage + rng.normal(0, 5, rows)
    age[rng.random(rows) < 0.1] = np.nan
    return pd.DataFrame({"size": size, "age": age, "town": town, "garage": garage, "price": price})


def values(model):
    return np.array(list(model.coefficients.values()))


def test_least_squares_with_categories_and_gaps_matches_statsmodels():
    frame = untidy()
    model = riata.fit(frame, "price", "none")
    filled = frame.assign(gap=frame.age.isna() * 1.0, age=frame.age.fillna(frame.age.mean()))
    truth = smf.ols("price ~ size + age + gap + town + garage", filled).fit()
    names = {"size": "size", "age": "age", "age (missing)": "gap", "garage": "garage[T.True]"}
    names |= {f"town={town}": f"town[T.{town}]" for town in ("Elm", "None", "Oak")}
    assert model.coefficients == pytest.approx({a: truth.params[b] for a, b in names.items()})
    assert model.standard_errors == pytest.approx({a: truth.bse[b] for a, b in names.items()})
    assert model.intercept == pytest.approx(truth.params["Intercept"])
    assert model.train_error == pytest.approx(truth.ssr / len(frame))
    assert model.predict(frame).prediction.to_numpy() == pytest.approx(truth.fittedvalues)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("shape", [(80, 6), (40, 150)])
def test_nested_error_equals_the_same_procedure_written_out(penalty, shape):
    frame = linear(np.random.default_rng(1), *shape)
    X, y = frame.drop("y").to_numpy(), frame["y"].to_numpy()
    model = riata.fit(frame, "y", penalty, folds=4, seed=3)
    lams = model.record.diagnostics.tuning[0].lams
    folds, predictions = shuffled_folds(len(y), 4, 3), np.empty(len(y))
    ratio = float(penalty == "lasso")
    for fold in range(4):
        train = folds != fold
        tuned = riata.cross_validate(X[train], y[train], folds[train], lams, l1_ratio=ratio)
        found = riata.solve(X[train], y[train], tuned.lam_min, l1_ratio=ratio)
        predictions[~train] = found.predict(X[~train])
    assert model.heldout_error == pytest.approx(np.mean((y - predictions) ** 2))
    assert model.lam == riata.cross_validate(X, y, folds, lams, l1_ratio=ratio).lam_min
    assert values(model) == pytest.approx(riata.solve(X, y, model.lam, l1_ratio=ratio).coef)
    assert model.standard_errors is None


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_each_fold_fills_gaps_and_meets_new_levels_on_its_own(loss):
    frame = untidy(rows=80)
    frame.loc[7, "town"] = "Yew"
    model = riata.fit(frame, "price", "ridge", 0.1, folds=4, loss=loss)
    folds, y, predictions = shuffled_folds(80, 4, 0), frame.price.to_numpy(), np.empty(80)
    for fold in range(4):
        train = folds != fold
        towns = pd.get_dummies(frame.town, dtype=float)[sorted(set(frame.town[train]))]
        towns.loc[towns.sum(axis=1) == 0] = towns[train].mean().to_numpy()
        age = frame.age.fillna(frame.age[train].mean())
        X = np.column_stack([frame["size"], age, frame.garage, frame.age.isna(), towns]) * 1.0
        found = riata.solve(X[train], y[train], 0.1, l1_ratio=0, loss=loss)
        predictions[~train] = found.predict(X[~train])
    squares, deviances = (y - predictions) ** 2, 2 * (y * np.log(y / predictions) - y + predictions)
    assert model.heldout_error == pytest.approx(
        np.mean(squares if loss == "squared" else deviances)
    )


@pytest.mark.parametrize("degree", [1, 3, 5, 20])
def test_cosine_polynomials_are_exact_even_after_saving(degree, tmp_path):
    exact = EXAMPLES[f"polynomial_degree_{degree}"]
    train = pl.DataFrame({"x": COSINE["x"], "y": COSINE["y"]})
    held = pl.DataFrame({"x": COSINE["x_holdout"], "y": COSINE["y_holdout"]})
    riata.fit(train, "y", "none", degree=degree, holdout=held, save=tmp_path / "m.json")
    model = riata.load(tmp_path / "m.json")
    assert model.train_error == pytest.approx(exact["train_mse"], rel=1e-9)
    assert model.heldout_error == pytest.approx(exact["holdout_mse"], rel=1e-8)
    assert values(model) == pytest.approx(exact["coef"], rel=1e-7)
    assert model.intercept == pytest.approx(exact["intercept"], rel=1e-7)
    predictions = model.predict(held)["prediction"].to_numpy()
    assert predictions == pytest.approx(exact["holdout_predictions"], rel=1e-8)


def test_a_degree_past_the_points_interpolates_and_says_so():
    model = riata.fit(pl.DataFrame({"x": COSINE["x"], "y": COSINE["y"]}), "y", "none", degree=30)
    assert model.train_error < 1e-20
    assert "not unique" in " ".join(model.notes)
    assert model.verdict == "overfit"


def test_the_falling_ball_gives_g_with_its_standard_error():
    example = EXAMPLES["falling_ball"]
    frame = pl.DataFrame({name: example[name] for name in "ts"})
    model, exact = riata.fit(frame, "s", "none", degree=2), example["w0_w1_w2"]
    assert 2 * model.coefficients["t^2"] == pytest.approx(exact["g"])
    errors = [model.record.estimate.intercept_standard_error, *model.standard_errors.values()]
    assert errors == pytest.approx(exact["standard_errors"])


@pytest.mark.parametrize("offset", [0, 2000, 1.7e9])
def test_automatic_degree_finds_a_parabola_wherever_it_lies(offset):
    rng = np.random.default_rng(2)
    x = rng.uniform(-10, 10, 150)
    model = riata.fit(table(x + offset, x**2 + rng.standard_normal(150)), "y")
    assert model.degree == 2
    assert model.heldout_error < 1.4
    (_, slope), (name, bend) = model.coefficients.items()
    origin = float(name.split(" - ")[1].removesuffix(")^2")) if offset else 0
    by_hand = model.intercept + slope * (offset + 3) + bend * (offset + 3 - origin) ** 2
    assert by_hand == pytest.approx(model.predict(table([offset + 3.0], [0]))[0, 0], abs=1e-5)


@pytest.mark.parametrize("basis", ["gaussian", "spline"])
def test_local_bases_follow_a_wave(basis, tmp_path):
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 20, 400)
    frame = table(x, np.sin(x) + 0.1 * rng.standard_normal(400))
    model = riata.fit(frame, "y", "ridge", basis=basis, folds=4, save=tmp_path / "m.json")
    assert model.heldout_error < 0.014
    assert riata.load(tmp_path / "m.json").predict(frame).equals(model.predict(frame))


def test_weights_equal_repeated_rows():
    frame = untidy(rows=120).assign(w=lambda f: f.index % 3)
    weighted = riata.fit(frame, "price", "lasso", 0.5, weights="w")
    repeated = riata.fit(frame.loc[frame.index.repeat(frame.w)], "price", "lasso", 0.5, ignore="w")
    assert weighted.coefficients == pytest.approx(repeated.coefficients)
    assert weighted.train_error == pytest.approx(repeated.train_error)


def test_units_and_offsets_change_only_their_own_coefficients():
    frame = untidy()
    plain = riata.fit(frame, "price")
    moved = riata.fit(frame.assign(size=frame["size"] * 1e-9, age=frame.age + 1e9), "price")
    expected = plain.coefficients | {"size": plain.coefficients["size"] * 1e9}
    assert moved.coefficients == pytest.approx(expected, rel=1e-5)
    assert moved.heldout_error == pytest.approx(plain.heldout_error, rel=1e-5)


def test_unpenalized_positive_radius_and_elastic_net_reach_the_engine():
    frame = linear(np.random.default_rng(4), 100, 6, 3).with_columns(-pl.col("x1"))
    X, y = frame.drop("y").to_numpy(), frame["y"].to_numpy()
    model = riata.fit(frame, "y", "lasso", 0.1, unpenalized=["x5"], positive=["x1"])
    lower = np.where(np.arange(6) == 1, 0, -np.inf)
    truth = riata.solve(X, y, 0.1, penalty_weights=np.arange(6) != 5, bounds=(lower, None))
    assert values(model) == pytest.approx(truth.coef)
    assert model.coefficients["x1"] == 0 != model.coefficients["x5"]
    assert values(riata.fit(frame, "y", "none", positive=True)).min() == 0
    assert np.abs(values(riata.fit(frame, "y", radius=0.5))) @ X.std(axis=0) == pytest.approx(0.5)
    net = riata.fit(frame, "y", "elastic-net", 0.1)
    assert values(net) == pytest.approx(riata.solve(X, y, 0.1, l1_ratio=1 / (1 + 1 / y.std())).coef)
    assert riata.fit(frame, "y", "lasso", rule="1se").lam > riata.fit(frame, "y", "lasso").lam


def test_log_target_predicts_in_the_original_units():
    frame = linear(np.random.default_rng(5), 100, 3, 3)
    plain = riata.fit(frame, "y")
    logged = riata.fit(frame.with_columns(pl.col("y").exp()), "y", log_target=True)
    assert logged.heldout_error == pytest.approx(plain.heldout_error)
    expected = np.exp(plain.predict(frame, 0.8).drop("flags").to_numpy())
    assert logged.predict(frame, 0.8).drop("flags").to_numpy() == pytest.approx(expected)


def test_notes_name_what_was_dropped_filled_copied_or_leaked():
    frame = untidy().assign(
        name=[f"house {i}" for i in range(300)],
        country="UK",
        copy=lambda f: f["size"],
        tax=lambda f: f.price * 0.01,
        street=["High"] * 150 + ["Low"] * 144 + list("abcdef"),
    )
    frame.loc[:1, "price"] = np.nan
    notes = "\n".join(riata.fit(frame, "price").notes)
    for expected in ("(identifier): name", "(constant): country", "copy = size", "tax all but"):
        assert expected in notes
    assert "2 rows with no price" in notes
    assert "indicator: age" in notes
    assert "street (6)" in notes


def test_dates_give_a_trend_and_their_cycles():
    days = pd.date_range("2020-01-01", periods=1100)
    sales = 0.01 * np.arange(1100) + 5 * (days.day_of_week == 5) + 3 * (days.month == 12)
    model = riata.fit(pd.DataFrame({"day": days, "sales": sales}), "sales", "lasso", degree=1)
    assert model.coefficients["day (years)"] == pytest.approx(3.652425, rel=1e-3)
    assert model.coefficients["day (weekday)=Sat"] == pytest.approx(5, rel=1e-3)
    assert model.coefficients["day (month)=Dec"] == pytest.approx(3, rel=1e-3)
    assert model.verdict == "good"


def test_svmlight_gives_the_dense_result(tmp_path):
    rng = np.random.default_rng(6)
    X = rng.integers(1, 4, (120, 15)) * (rng.random((120, 15)) < 0.3)
    y = X[:, 0] - X[:, 3] + rng.standard_normal(120)
    lines = (
        " ".join([str(value), *(f"{j + 1}:{row[j]}" for j in np.flatnonzero(row))])
        for row, value in zip(X, y, strict=True)
    )
    (path := tmp_path / "a.svmlight").write_text("\n".join(lines))
    sparse, dense = riata.fit(path, "y", "lasso", 0.05), riata.fit(table(X, y), "y", "lasso", 0.05)
    assert values(sparse) == pytest.approx(values(dense), abs=1e-6)
    assert sparse.heldout_error == pytest.approx(dense.heldout_error)
    assert sparse.predict(path)[:, 0].to_numpy() == pytest.approx(dense.predict(table(X, y))[:, 0])


def test_stability_separates_true_terms_from_noise():
    frame = linear(np.random.default_rng(7), 200, 30, 3, 0.7)
    shares = np.array(list(riata.fit(frame, "y", rule="1se", stability=50).stability.values()))
    assert shares[:3].min() == 1
    assert shares[3:].mean() < 0.25


@pytest.mark.parametrize(
    ("x", "y", "intercept"),
    [
        ([1], [3], 3),
        ([1, 2, 3], [5, 5, 5], 5),
        ([1, 1, 1, 1], [1, 2, 3, 6], 3),
        ([0, 1], [2, 2], 2),
    ],
)
def test_degenerate_tables_give_the_mean(x, y, intercept, tmp_path):
    riata.fit(table(x, y), "y", save=tmp_path / "m.json")
    model = riata.load(tmp_path / "m.json")
    assert (model.intercept, model.verdict) == (pytest.approx(intercept), "no signal")
    assert model.predict(table([7, 8], [0, 0]))["prediction"].to_list() == [model.intercept] * 2
    json.dumps(model.to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "prise"}, "Did you mean 'price'"),
        ({"lam": -1}, "--lambda is -1"),
        ({"lam": float("nan")}, "--lambda is nan"),
        ({"degree": 101}, "from 1 to 100"),
        ({"degree": "high"}, "--degree is 'high'"),
        ({"penalty": "none", "lam": 1}, "takes no --lambda"),
        ({"holdout": 1.5}, "between 0 and 1"),
        ({"ignore": "price"}, "is the target"),
        ({"weights": "age"}, "'age' is empty on"),
        ({"weights": "town"}, "needs a number column"),
        ({"groups": "garage"}, "2 distinct values"),
        ({"positive": ["town"]}, "a category"),
        ({"target": "town", "loss": "squared"}, "needs numbers"),
        ({"target": "age", "log_target": True}, "no logarithm"),
        ({"stability": 10, "penalty": "ridge"}, "--penalty lasso"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit(untidy(), **{"target": "price"} | options)


def test_too_many_levels_are_refused():
    codes = np.repeat(np.arange(5001), 5)
    with pytest.raises(riata.InputError, match=r"5,001 levels.*limit is 5,000"):
        riata.fit(table(codes, codes % 7), "y", categorical=["x0"])


@pytest.mark.parametrize("seed", range(25))
def test_any_small_untidy_table_fits_saves_and_predicts(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([2, 3, 5, 9, 25, 60]))

    def gappy(column):
        return pl.Series(column).scatter(np.flatnonzero(rng.random(rows) < rng.random()), None)

    makers = [
        lambda: rng.standard_normal(rows) * 10.0 ** rng.integers(-30, 30),
        lambda: rng.integers(0, 3, rows) + 1e9,
        lambda: rng.choice(list("abc"), rows),
        lambda: rng.random(rows) < 0.2,
        lambda: np.full(rows, 0.1),
    ]
    columns = {f"c{j}": gappy(makers[rng.integers(5)]()) for j in range(rng.integers(1, 6))}
    frame = pl.DataFrame(columns | {"y": rng.standard_normal(rows) ** 2})
    options = {
        "penalty": str(rng.choice(["auto", "none", "elastic-net"])),
        "degree": int(rng.integers(1, 4)),
        "holdout": 0.3 if rng.random() < 0.3 else None,
    }
    model = riata.fit(frame, "y", folds=3, save=tmp_path / "m.json", **options)
    predictions = riata.load(tmp_path / "m.json").predict(frame)["prediction"]
    assert ((predictions - frame["y"]) ** 2).mean() == pytest.approx(model.train_error, abs=1e-6)
    assert model.train_error <= frame["y"].var(ddof=0) * (1 + 1e-9)


def test_ames_keeps_none_as_a_level_and_is_certified():
    model = riata.fit(reference_file("tables/ames.csv"), "Sale_Price", log_target=True, folds=5)
    assert "Mas_Vnr_Type=None" in model.coefficients
    assert model.violation < 1e-6
    assert model.record.performance.r_squared > 0.85


@pytest.mark.parametrize(
    "name",
    ["Cereals.csv", "gdp_per_capita.csv", "Auto.data", "ENB2012_data.xlsx", "tensile_pl.csv"],
)
def test_wild_files_fit_and_predict_every_row(name):
    known = json.loads(reference_file("wild/wild.json").read_bytes())[name]
    model = riata.fit(path := reference_file(f"wild/{name}"), known["target"])
    assert model.to_dict()["rows"] == known["rows"] - known["target_missing"]
    assert model.predict(path).height == known["rows"]
