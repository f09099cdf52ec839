"""Cox regression through `fit`, against statsmodels and written-out definitions."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

import riata
from riata import InputError, plots
from riata.cli import main

PLAIN = {"event": "died", "penalty": "none", "degree": 1}


def patients(rows=400, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    age, dose = rng.normal(60, 10, rows), rng.normal(size=rows)
    site = rng.choice(["north", "south"], rows)
    hazard = np.exp(strength * (0.06 * (age - 60) - 0.5 * dose + (site == "south")))
    death, end = 100 * rng.exponential(1 / hazard), rng.uniform(0, 200, rows)
    days = np.ceil(np.minimum(death, end))
    columns = {"age": age, "dose": dose, "site": site, "days": days, "died": 1 * (death < end)}
    return pl.DataFrame(columns)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_estimates_and_errors_match_statsmodels_with_strata_and_late_entry(ties):
    frame = patients().with_columns(entry=(pl.col("days") / 3).floor() + 0.5)
    model = riata.fit(frame, "days", loss=f"cox:{ties}", strata="site", start="entry", **PLAIN)
    days, died, entry, site = (frame[c].to_numpy() for c in ("days", "died", "entry", "site"))
    truth = PHReg(days, frame["age", "dose"].to_numpy(), died, entry, site, ties=ties).fit()
    assert_allclose([*model.coefficients.values()], truth.params, rtol=1e-6)
    assert_allclose([*model.standard_errors.values()], truth.bse, rtol=1e-6)
    assert_allclose([*model.ratios.values()], np.exp(truth.params), rtol=1e-6)


def test_repeated_events_get_errors_that_are_robust_to_their_subject():
    frame = patients(300).with_columns(
        id=pl.int_range(300) // 3, days=pl.col("days") + pl.col("age") / 99
    )
    model = riata.fit(frame.drop("site"), "days", **PLAIN)
    days, died, X = (
        frame["days"].to_numpy(),
        frame["died"].to_numpy(),
        frame["age", "dose"].to_numpy(),
    )
    truth = PHReg(days, X, died).fit()
    risk, at_risk = np.exp(X @ truth.params), days[None] >= days[:, None]
    means = at_risk @ (risk[:, None] * X) / (totals := at_risk @ risk)[:, None]
    shares = died[:, None] * at_risk * risk / totals[:, None]
    scores = died[:, None] * (X - means) - shares.sum(0)[:, None] * X + shares.T @ means
    moves = scores.reshape(100, 3, 2).sum(axis=1) @ truth.cov_params()
    assert_allclose([*model.standard_errors.values()], np.linalg.norm(moves, axis=0), rtol=1e-6)


def test_a_polynomials_errors_are_those_of_its_powers():
    frame = patients()["dose", "days", "died"]
    model = riata.fit(frame, "days", **PLAIN | {"degree": 2})
    dose, days, died = frame.to_numpy().T
    truth = PHReg(days, np.c_[dose, dose**2], died, ties="efron").fit()
    assert_allclose([*model.standard_errors.values()], truth.bse, rtol=1e-6)


def test_matched_pairs_are_held_out_whole():
    frame = patients().with_columns(pair=pl.int_range(400) // 2)
    found = [riata.fit(frame, "days", strata="pair", seed=seed, **PLAIN) for seed in (0, 1)]
    first, second = (model.record.performance for model in found)
    assert "grouped by pair" in first.validation
    assert first.concordance == pytest.approx(second.concordance, abs=0.03)
    assert found[0].record.estimate.standard_error_method == "classical"


@pytest.mark.parametrize(("rows", "folds"), [(4, 10), (6, 10), (10, 10), (26, 26)])
def test_a_tiny_table_gets_folds_in_which_rows_can_be_compared(rows, folds):
    model = riata.fit(patients(rows, 3), "days", event="died", folds=folds)
    assert model.record.performance.validation.startswith("3 folds")
    assert "the same in every row" not in str(model)


def test_survival_is_breslows_estimate_and_survives_saving(tmp_path):
    frame = patients()
    riata.fit(frame, "days", loss="cox:breslow", strata="site", save=tmp_path / "m.json", **PLAIN)
    found = riata.load(tmp_path / "m.json").predict(frame.drop("days", "died"), times=[30, 90.5])
    risk, days, died = found["prediction"].to_numpy(), frame["days"].to_numpy(), frame["died"]
    assert np.log(risk).mean() == pytest.approx(0, abs=1e-9)
    for row in range(5):
        peers = (frame["site"] == frame[row, "site"]).to_numpy()
        events = np.sort(days[peers & (died == 1).to_numpy()])
        hazard = risk[row] * np.cumsum([1 / risk[peers & (days >= t)].sum() for t in events])
        assert found[row, "survival_90.5"] == pytest.approx(np.exp(-hazard[events <= 90.5][-1]))
        assert found[row, "median_time"] == [*events[hazard >= np.log(2)], None][0]


def test_heldout_concordance_is_honest_and_the_risk_groups_are_ordered():
    model, new = riata.fit(patients(), "days", event="died"), patients(3000, 1)
    truth = riata.losses.concordance(
        new["days", "died"].to_numpy(), model.predict(new)["prediction"]
    )
    assert model.verdict == "good"
    assert model.record.performance.concordance == pytest.approx(truth, abs=0.04)
    events = [group.events for group in model.record.survival.risk_groups]
    assert events == sorted(events)
    assert sum(events) == patients()["died"].sum()
    assert len(plots.survival_by_risk(model).lines) == 3
    assert riata.fit(patients(200, strength=0), "days", event="died").verdict == "no signal"


def test_the_automatic_model_finds_a_hazard_that_is_least_in_the_middle():
    rng = np.random.default_rng(0)
    dose, other = rng.uniform(-2, 2, (2, 800))
    death, end = rng.exponential(np.exp(-np.abs(dose))), rng.uniform(0, 2, 800)
    columns = {"dose": dose, "other": other, "t": np.minimum(death, end), "died": death < end}
    model = riata.fit(pl.DataFrame(columns), "t", event="died")
    grid = np.linspace(-1.8, 1.8, 19)
    found = model.predict(pl.DataFrame({"dose": grid, "other": 0 * grid}))["prediction"]
    assert_allclose(np.log(found), np.abs(grid) - 1, atol=0.3)
    assert model.violation < 1e-6


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([False, True], {}),
        ([1, 2], {}),
        (["alive", "dead"], {}),
        (["censored", "transplant"], {}),
        (["B", "A"], {"positive_class": "A"}),
        ([1, 0], {"positive_class": "0"}),
    ],
)
def test_the_event_is_found_however_it_is_coded(labels, options):
    frame = patients(100)
    coded = frame.with_columns(died=pl.Series(labels).gather(frame["died"]))
    expected = riata.fit(frame, "days", **PLAIN).coefficients
    assert riata.fit(coded, "days", **PLAIN, **options).coefficients == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"died": pl.lit(0)}, {}, "No row has an event"),
        ({"died": pl.int_range(50) % 3}, {}, "holds 0, 1.* 2. Say which"),
        ({"censored": pl.col("died")}, {"event": "censored"}, "Say which marks"),
        ({"days": 7 - pl.int_range(50)}, {}, "'days' is -1.0 on row 9"),
        ({"entry": pl.col("days")}, {"start": "entry"}, "row 1 .*not after its entry"),
        ({"log": pl.col("days").log()}, {}, "'log' is the time 'days' in another form"),
        ({}, {"loss": "poisson"}, "--event makes the loss cox"),
        ({}, {"event": None, "loss": "cox"}, "need --event"),
        ({}, {"metric": "auc"}, "cannot be combined with cox"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(InputError, match=message):
        riata.fit(patients(50).with_columns(**changes), "days", **{"event": "died"} | options)


def test_the_command_line_and_the_report(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(200).write_csv("p.csv")
    options = "--event died --metric concordance --save m.json --report r.html"
    assert main(f"fit p.csv --target days {options}".split()) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("Concordance", "Hazard ratio", "events"))
    assert "(intercept)" not in printed
    assert "Survival by risk group" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert main("predict m.json p.csv --times 30,60".split()) == 0  # noqa: SIM905
    assert capsys.readouterr().out.startswith("prediction,median_time,survival_30,survival_60,")
    assert main("predict m.json p.csv --times 9000".split()) != 0  # noqa: SIM905
    assert "no training row was followed past" in capsys.readouterr().err
