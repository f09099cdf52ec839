"""What a model says of itself, where a careless reading of the figures would mislead."""

import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from situations import table

import riata
from riata.support.text import figure


def normal(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, columns)), rng


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("value", [0.1, 7.0, 1e9 / 3])
def test_a_constant_target_has_no_signal(value, loss):
    model = riata.fit(table(normal(300, 3)[0], np.full(300, value)), "y", loss=loss, folds=4)
    assert (model.verdict, model.record.performance.r_squared) == ("no signal", None)
    assert "same in every row" in str(model)


@pytest.mark.parametrize("penalty", ["auto", "none"])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_an_exact_polynomial_gets_its_own_degree(degree, penalty):
    x = np.arange(1.0, 41)
    assert riata.fit(table(x, 3 + 2 * (x - 7) ** degree), "y", penalty).degree == degree


def test_the_weakest_penalty_winning_is_noted():
    X, rng = normal(100, 3)
    exact, noisy = (riata.fit(table(X, X[:, 0] + s * rng.normal(size=100)), "y") for s in (0, 3))
    assert exact.heldout_error < 1e-12
    assert ["weakest penalty" in str(model) for model in (exact, noisy)] == [True, False]


def test_a_weak_signal_is_called_weak():
    X, rng = normal(2000, 2)
    model = riata.fit(table(X, 0.3 * X[:, 0] + rng.normal(size=2000)), "y")
    assert model.verdict == "good"
    assert "signal is weak" in model.record.diagnosis.evidence


def test_the_remedy_overwrites_nothing_and_shared_files_name_no_folder(tmp_path):
    folder, x = tmp_path / "private", np.linspace(-1, 1, 40)
    folder.mkdir()
    data, saved, page = folder / "data.csv", folder / "m.json", folder / "r.html"
    table(x, x**2).write_csv(data)
    model = riata.fit(data, "y", "none", degree=1, holdout=data, save=saved, report=page)
    assert str(data) in model.remedy
    assert model.to_dict()["remedy"] == model.remedy
    assert "--save" not in model.remedy
    assert "--report" not in model.remedy
    for text in (saved.read_text(), page.read_text()):
        assert "riata fit data.csv" in text
        assert "private" not in text


def test_only_overdispersed_counts_get_robust_standard_errors():
    X, rng = normal(400, 2)
    means = np.exp(1.5 + 0.4 * X[:, 0])
    plain, spread = rng.poisson(means), rng.negative_binomial(1, 1 / (1 + means))
    fits = [riata.fit(table(X, y), "y", "none", loss="poisson", folds=3) for y in (plain, spread)]
    robust = sm.GLM(spread, sm.add_constant(X), sm.families.Poisson()).fit(cov_type="HC0").bse
    assert fits[0].record.estimate.standard_error_method == "classical"
    assert list(fits[1].standard_errors.values()) == pytest.approx(robust[1:], rel=0.05)


def test_numeric_identifiers_are_set_aside():
    X, rng = normal(60, 2)
    codes = {name: rng.permutation(60) * 7 for name in ("ID", "order_id", "shopId", "paid")}
    frame = table(X, X[:, 0]).with_columns(pl.DataFrame(codes), pipe_id=rng.random(60))
    assert set(riata.fit(frame, "y").coefficients) == {"x0", "x1", "paid", "pipe_id"}


def test_figures_are_labelled_and_alike():
    assert [figure(value, 5) for value in (-2982.94, 103899.2)] == ["-2,982.9", "103,899"]
    X, rng = normal(60, 2)
    logged = riata.fit(table(X, np.exp(X[:, 0] + rng.normal(size=60))), "y", log_target=True)
    assert re.search(r"MSE \(log scale\).*RMSE \(original units\)", " ".join(str(logged).split()))
    wild = riata.fit(table(X[:30, 0], X[:30, 1]), "y", "none", degree=20)
    assert "R² below -99" in str(wild)


@pytest.mark.parametrize(
    "damage",
    [
        lambda part: part["confusion"].pop(),
        lambda part: part["confusion"][0].pop(),
        lambda part: part.update(confusion=[[1]]),
        lambda part: part["rocs"][0]["true_positive_rates"].pop(),
        lambda part: part["calibration"]["rows"].pop(),
        lambda part: part["calibration"].update(predicted=[], observed=[], rows=[]),
    ],
)
def test_damaged_class_results_are_refused(damage, tmp_path):
    X, path = normal(40, 2)[0], tmp_path / "m.json"
    riata.fit(table(X, X[:, 0] > 0), "y", "ridge", 0.1, folds=3, save=path)
    document = json.loads(path.read_text())
    damage(document["diagnostics"]["classes"])
    path.write_text(json.dumps(document))
    with pytest.raises(riata.InputError, match="damaged"):
        riata.load(path)


def test_predicting_loads_no_compiler(tmp_path):
    X = normal(40, 2)[0]
    table(X, X[:, 0]).write_csv(tmp_path / "d.csv")
    riata.fit(tmp_path / "d.csv", "y", save=tmp_path / "m.json")
    script = (
        "import sys; from riata.cli import main;"
        "assert main(['predict', 'm.json', 'd.csv']) == 0;"
        "assert main(['bound', '--models', '9', '--epsilon', '0.1', '--n', '50']) == 0;"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


def test_no_fold_is_tested_with_a_model_that_could_not_be_tuned():
    X, rng = normal(300, 2)
    frame = table(X, X[:, 0] + 0.1 * rng.normal(size=300)).with_columns(year=np.arange(300) // 100)
    assert riata.fit(frame, "y", time="year", ignore="year").heldout_error < 0.015
    with pytest.raises(riata.InputError, match="from 3 to 30"):
        riata.fit(frame, "y", folds=2)


def test_stability_does_not_favour_noise_under_the_default_rule():
    X, rng = normal(400, 12)
    model = riata.fit(table(X, X[:, :6].sum(axis=1) + rng.normal(size=400)), "y", stability=30)
    shares = np.array(list(model.stability.values()))
    assert shares[:6].min() == 1
    assert shares[6:].mean() < 0.3


def test_a_column_in_use_is_not_suggested_for_a_missing_one():
    values, _ = normal(40, 3)
    rows = pl.DataFrame(values, schema=["age", "wage", "y"])
    model, without = riata.fit(rows, "y", "ridge", 0.1), rows.drop("wage")
    for call in (
        lambda: model.predict(without),
        lambda: model.evaluate(without),
        lambda: riata.fit(without, "age", weights="wage"),
        lambda: riata.fit(without, "y", ignore=["age", "wage"]),
    ):
        with pytest.raises(riata.InputError, match=r"no column 'wage'\. The columns are 'age'"):
            call()
    with pytest.raises(riata.InputError, match=r"Did you mean 'wages'\?"):
        model.predict(rows.rename({"wage": "wages"}))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [({"log_target": True}, "without --log-target"), ({"loss": "poisson"}, "with --loss squared")],
)
def test_a_refused_target_has_a_remedy_that_suits_evaluate(options, remedy):
    rows = pl.DataFrame({"x": np.arange(30.0) % 7, "y": np.arange(30) % 7 + np.arange(30) % 2 + 1})
    model = riata.fit(rows, "y", "ridge", 0.1, **options)
    with pytest.raises(riata.InputError, match=f"Correct that row, or fit {remedy}"):
        model.evaluate(rows.with_columns(y=pl.col("y") - 2))
