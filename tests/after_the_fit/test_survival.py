"""Models of times to an event, after the fit."""

import numpy as np
import polars as pl
import pytest

import riata


def patients(rows, seed, effect=1.0, pace=1.0):
    rng = np.random.default_rng(seed)
    x, z, site = rng.normal(size=rows), rng.normal(size=rows), rng.choice(["a", "b"], rows)
    hazard = pace * np.exp(effect * x + z / 2) * np.where(site == "a", 1, 3)
    time, end = rng.exponential(1 / hazard).round(2), rng.uniform(0, 2, rows).round(2)
    columns = {"x": x, "z": z, "site": site, "days": np.minimum(time, end), "died": time <= end}
    return pl.DataFrame(columns)


def fitted(**options):
    return riata.fit(
        patients(1500, 0), "days", "ridge", 0.001, event="died", strata="site", **options
    )


@pytest.fixture(scope="module")
def model():
    return fitted()


def test_the_error_is_the_share_of_pairs_ranked_wrongly(model):
    rows = patients(120, 1)
    pairs = rows.with_columns(risk=model.predict(rows)["prediction"])
    later = pl.col("days_right") - pl.col("days")
    outlasted = (later > 0) | ((later == 0) & ~pl.col("died_right"))
    pairs = pairs.join(pairs, on="site").filter("died", outlasted)
    found = model.evaluate(rows)
    assert found.error == pytest.approx((pairs["risk"] < pairs["risk_right"]).mean())
    assert found.concordance == pytest.approx(1 - found.error)
    assert "Concordance" in str(found)
    own = model.evaluate(patients(1500, 0))
    assert own.mean_prediction == pytest.approx(own.mean_outcome, rel=0.05)


def test_its_interval_is_as_wide_as_the_error_varies(model):
    found = [model.evaluate(patients(200, seed)) for seed in range(1, 81)]
    widths = [np.ptp(each.error_interval) / (2 * 1.96) for each in found]
    assert np.mean(widths) == pytest.approx(np.std([each.error for each in found]), rel=0.2)
    assert sum(each.refit != "no" for each in found) <= 2


def test_changes_are_found(model):
    assert "ranked wrongly" in (weaker := model.evaluate(patients(800, 1, effect=0.2))).reason
    assert "run low" in (faster := model.evaluate(patients(800, 1, pace=1.6))).reason
    assert (weaker.refit, faster.refit) == ("yes", "yes")
    assert model.evaluate(patients(800, 1), fitted(ignore="x")).comparison[0].verdict == "worse"
    assert model.evaluate(patients(15, 1)).refit == "unclear"
    with pytest.raises(riata.InputError, match="No row has the event, which is True in 'died'"):
        model.evaluate(patients(50, 1).with_columns(died=False))


def test_the_hazard_is_explained_and_exported(model, database):
    rows = patients(30, 1)
    expected = pytest.approx(model.predict(rows)["prediction"].to_numpy(), rel=1e-9)
    assert np.exp(model.explain(rows)["score"].to_numpy()) == expected
    assert np.array(database.predict(model, rows)["prediction"]) == expected


def test_what_it_cannot_do_is_refused():
    model = riata.fit(
        patients(200, 0), "days", "none", degree=1, event="died", ignore=["z", "site"]
    )
    with pytest.raises(riata.InputError, match="times to an event"):
        model.invert(1.0)
    with pytest.raises(riata.InputError, match="no covariance matrix"):
        model.leverages({"x": [1.0]})
