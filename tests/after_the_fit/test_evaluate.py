"""A model on new outcomes: its figures, its advice, comparisons, and the next fit."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from every_term import MODELS, fitted, table
from scipy import stats
from sklearn import metrics

import riata
from riata.cli import main
from riata.model.use import outcomes

VERSION_1 = Path(__file__).parents[1] / "model/saved/version-1.json"


def month(rows, seed, slope=2.0, lift=0.0, mean=0.0, towns=("a", "b", "c"), noise=1.0):
    rng = np.random.default_rng(seed)
    x, z, town = rng.normal(mean, 1, rows), rng.normal(size=rows), rng.choice(towns, rows)
    y = lift + slope * x + z + (town == "a") + rng.normal(0, noise, rows)
    return pl.DataFrame({"x": x, "z": z, "town": town, "y": y})


@pytest.fixture(scope="module")
def model():
    return riata.fit(month(1000, 0), "y", "ridge", degree=1)


@pytest.mark.parametrize("name", MODELS)
def test_on_its_own_rows_the_error_is_the_training_error(name):
    found = fitted(name).evaluate(table(900, 0))
    assert found.rows == 900
    assert found.error == pytest.approx(fitted(name).train_error)
    assert found.drift == []
    assert "fitted on" in found.notes[-1]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["rows"] == 900
    assert str(found).startswith("Refit? No.")


def test_the_figures_are_scikit_learns():
    rows = table(500, 3)
    found, scored = fitted("two classes").evaluate(rows), fitted("two classes").predict(rows)
    sold, chances = rows["sold"] == "y'es", scored["probability_y'es"]
    assert found.error == pytest.approx(2 * metrics.log_loss(sold, chances))
    assert found.auc == pytest.approx(metrics.roc_auc_score(sold, chances))
    assert found.accuracy == pytest.approx((scored["prediction"] == rows["sold"]).mean())
    found, scored = fitted("exposure").evaluate(rows), fitted("exposure").predict(rows, 0.9)
    assert found.error == pytest.approx(
        metrics.mean_poisson_deviance(rows["claims"], scored["prediction"])
    )
    assert found.coverage == pytest.approx(
        rows["claims"].is_between(scored["lower"], scored["upper"]).mean()
    )
    assert found.mean_prediction == pytest.approx(scored["prediction"].mean())


def test_weights_counts_and_rows_with_no_outcome():
    rng = np.random.default_rng(0)
    rows = month(200, 1).with_columns(w=rng.uniform(0, 9, 200), n=rng.integers(0, 4, 200))
    model = riata.fit(rows, "y", "ridge", 0.1, weights="w", counts="n")
    misses = (rows["y"] - model.predict(rows)["prediction"]).to_numpy()[5:]
    found = model.evaluate(rows.with_columns(y=pl.when(pl.int_range(200) >= 5).then("y")))
    assert found.rows == rows["n"][5:].sum()
    assert found.error == pytest.approx(np.average(misses**2, weights=(rows["w"] * rows["n"])[5:]))
    assert found.notes == ["Left out 5 rows with no y."]
    bare = model.evaluate(rows.drop("w", "n")[5:])
    assert bare.error == pytest.approx(np.mean(misses**2))
    assert "no weights in 'w'" in bare.notes[0]


@pytest.mark.parametrize("unit", [1e-100, 1e140])
def test_the_targets_unit_changes_nothing(unit):
    old, new = (month(n, n).with_columns(pl.col("y") * unit) for n in (1000, 300))
    found = riata.fit(old, "y", "none", degree=1).evaluate(new)
    plain = riata.fit(month(1000, 1000), "y", "none", degree=1).evaluate(month(300, 300))
    assert np.divide(found.error_interval, unit**2) == pytest.approx(plain.error_interval)
    assert found.refit == plain.refit


def test_rows_like_the_old_ones_seldom_raise_an_alarm(model):
    found = [model.evaluate(month(300, seed)) for seed in range(1, 61)]
    assert sum(each.refit != "no" for each in found) <= 1
    assert sum(bool(each.drift) for each in found) <= 1
    truth = model.evaluate(month(200_000, 99)).error
    assert sum(low < truth < high for low, high in (each.error_interval for each in found)) >= 53


def test_subjects_with_many_rows_raise_no_alarm_either():
    def panel(subjects, seed):
        rng, ids = np.random.default_rng(seed), np.arange(subjects).repeat(30)
        x = rng.normal(size=subjects)[ids]
        y = x + rng.normal(size=subjects)[ids] + rng.normal(0, 0.2, len(ids))
        return pl.DataFrame({"id": ids, "x": x, "y": y})

    model = riata.fit(panel(100, 0), "y", "ridge", 0.01, groups="id")
    found = [model.evaluate(panel(25, seed)) for seed in range(1, 31)]
    assert sum(each.refit == "yes" or bool(each.drift) for each in found) <= 1


def test_each_kind_of_change_gets_its_answer(model):
    changed = model.evaluate(month(500, 1, slope=1.0))
    assert (changed.refit, changed.drift) == ("yes", [])
    assert "run low" in model.evaluate(month(500, 1, lift=0.35, noise=0.95)).reason
    moved = model.evaluate(month(500, 1, mean=1, towns=("a", "b", "c", "d")))
    assert moved.refit == "no"
    assert [each.column for each in moved.drift] == ["x", "town"]
    assert moved.drift[0].shift == pytest.approx(2 * stats.norm.cdf(0.5) - 1, abs=0.06)
    assert moved.drift[1].phrase.startswith("(unseen) in 2")
    gappy = month(500, 1).with_columns(z=pl.when(pl.int_range(500) % 2 == 0).then("z"))
    assert model.evaluate(gappy).drift[0].phrase == "missing in 50% of rows, was 0%"
    assert [model.evaluate(month(rows, 1)).refit for rows in (1, 8)] == ["unclear"] * 2


def test_a_comparison_is_a_paired_t_test(model):
    rows, rival = month(400, 1), riata.fit(month(1000, 0), "y", "ridge", 0.01, ignore="z")
    first, second = ((rows["y"] - m.predict(rows)["prediction"]) ** 2 for m in (model, rival))
    worse, same = model.evaluate(rows, {"no z": rival}, model).comparison
    assert (worse.model, worse.verdict, same.verdict) == ("no z", "worse", "no clear difference")
    assert worse.interval == pytest.approx(stats.ttest_rel(second, first).confidence_interval())
    assert rival.evaluate(rows, model).comparison[0].verdict == "better"
    with pytest.raises(riata.InputError, match="predicts 'amount'"):
        model.evaluate(rows, fitted("line"))


def test_unlike_errors_are_compared_in_the_targets_units():
    rows, other = table(300, 4), fitted("log link")
    found = fitted("powers").evaluate(rows, other)
    assert found.compared_by == "mean squared error"
    assert found.comparison[0].error == pytest.approx(other.evaluate(rows).error)


def test_a_comparison_is_shown_in_the_units_of_the_table_above_it(model):
    rows, rival = month(400, 1), riata.fit(month(1000, 0), "y", "ridge", 0.01, ignore="z")
    first, second = (m.evaluate(rows).error ** 0.5 for m in (model, rival))
    line = str(model.evaluate(rows, {"rival": rival})).splitlines()[-2].split()
    assert line[:3] == ["rival", f"{second:.4g}", f"{second - first:.3g}"]
    assert "n/a" not in str(model.evaluate(rows[:1], rival))


def test_a_model_of_logarithms_is_held_to_their_mean():
    """Its predictions are medians, which lie below the plain mean even when they run high."""
    old, new = (month(2000, seed).with_columns(pl.col("y").exp()) for seed in (0, 1))
    model = riata.fit(old, "y", "ridge", 1e-4, log_target=True)
    found = model.evaluate(new := new.with_columns(pl.col("y") * 0.78))
    assert found.mean_outcome == pytest.approx(stats.gmean(new["y"]))
    assert found.mean_prediction == pytest.approx(stats.gmean(model.predict(new)["prediction"]))
    assert "run high" in found.reason


def test_a_quantile_is_held_to_its_share():
    model, rows = riata.fit(month(300, 0), "y", "none", loss="quantile:0.9"), month(300, 1)
    found = model.evaluate(rows)
    assert found.share_below == pytest.approx(
        (rows["y"] <= model.predict(rows)["prediction"]).mean()
    )
    assert found.mean_prediction is None


def test_a_new_class_is_a_reason_to_refit():
    model = riata.fit(month(300, 0), "town", "ridge", 0.1)
    rows = month(200, 1, towns=("a", "b", "c", "d"))
    found, known = model.evaluate(rows, model), rows.filter(pl.col("town") != "d")
    assert (found.refit, found.rows) == ("yes", known.height)
    assert found.error == pytest.approx(model.evaluate(known).error)
    assert found.notes == [
        f"Left out {200 - known.height} rows of a class that the model never saw: d."
    ]
    slip = pl.concat([known, rows.filter(pl.col("town") == "d")[:1]])
    assert model.evaluate(slip).refit == "no"
    with pytest.raises(riata.InputError, match="classes are a, b, c, but 'town' holds e"):
        model.evaluate(month(20, 1, towns=("e",)))


def test_batches_and_a_sample_change_nothing(model, tmp_path, monkeypatch):
    monkeypatch.setattr(outcomes, "_SAMPLED_ROWS", 500)
    rows, rival = month(4000, 1, mean=1), riata.fit(month(50, 0), "y", "ridge", 0.5)
    for number, part in enumerate(rows.iter_slices(700)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    whole, parts = model.evaluate(rows, rival), model.evaluate(tmp_path, rival)
    assert str(parts) == str(whole)
    assert parts.error == pytest.approx(
        ((rows["y"] - model.predict(rows)["prediction"]) ** 2).mean()
    )
    assert model.explain(tmp_path).equals(model.explain(rows))


def test_a_series_is_judged_in_stretches():
    """Noise that wanders slowly says less than as many independent rows."""
    rng = np.random.default_rng(0)
    noise = np.convolve(rng.normal(size=1229), np.ones(30) / 30**0.5, "valid")
    rows = pl.DataFrame(
        {"t": np.arange(-900.0, 300), "x": (x := rng.normal(size=1200)), "y": x + noise}
    )
    model = riata.fit(rows[:600], "y", "ridge", 0.01, time="t", ignore="t")
    ordered, shuffled = (
        model.evaluate(each).error_interval for each in (rows[600:], rows[600:].drop("t"))
    )
    assert np.ptp(np.log(ordered)) > 2 * np.ptp(np.log(shuffled))


def test_version_1_models_are_evaluated_and_refitted():
    rng, old = np.random.default_rng(0), riata.load(VERSION_1)
    rows = pl.DataFrame(
        {"size": rng.uniform(50, 150, 50), "age": rng.uniform(0, 40, 50), "town": "Oak"}
    )
    rows = rows.with_columns(price=old.predict(rows)["prediction"] + 2)
    assert (old.evaluate(rows).error, old.evaluate(rows).drift) == (pytest.approx(4), None)
    again = riata.fit(rows, like=VERSION_1)
    assert (again.penalty, again.degree) == ("none", 2)


@pytest.mark.parametrize("name", ["curves and pairs", "powers", "exposure", "two classes"])
def test_like_repeats_a_fit(name, tmp_path):
    fitted(name).save(tmp_path / "m.json")
    again = riata.fit(table(900, 0), like=tmp_path / "m.json")
    assert again.record == fitted(name).record
    assert len(again.changes) == 2  # The rows and the error are always given.


def test_like_says_what_changed_and_yields_to_new_options(model):
    again = riata.fit(month(800, 1, slope=-2.0, towns=("a", "b", "d")), like=model)
    said = "\n".join(again.changes)
    assert "Rows: 800, was 1,000." in said
    assert "New levels: town=d." in said
    assert "\nx: " in said
    assert "\nz: " not in said
    assert riata.fit(month(99, 1), like=model, penalty="lasso").penalty == "lasso"
    assert riata.fit(table(200, 1), like=fitted("line"), penalty="none").penalty == "none"


def test_like_tells_a_column_that_has_gone_from_one_that_is_unused(model):
    assert "No longer in the table: z." in riata.fit(month(99, 1).drop("z"), like=model).changes
    assert "No longer used: z." in riata.fit(month(99, 1), like=model, ignore="z").changes
    assert riata.fit(month(99, 1), "x", like=model).changes[1:] == ["Target: x, was y."]


def test_a_keyword_of_another_method_is_not_suggested_for_itself(model):
    with pytest.raises(riata.InputError, match=r"no keyword 'on_note'. (?!.*on_note)"):
        model.evaluate(month(9, 1), on_note=print)


def test_like_keeps_ignoring_what_was_ignored():
    rows = month(99, 1)
    first = riata.fit(rows, "y", "ridge", 0.1, ignore="z")
    assert list(riata.fit(rows, like=first, ignore="town").coefficients) == ["x"]
    assert "z" in riata.fit(rows, like=first, ignore=[]).coefficients
    assert "x" in riata.fit(rows.drop("z"), like=first).coefficients
    with pytest.raises(riata.InputError, match="no column 'typo'"):
        riata.fit(rows, like=first, ignore="typo")


def test_a_saved_model_cannot_choose_what_is_written(model, tmp_path):
    model.save(path := tmp_path / "m.json")
    saved = json.loads(path.read_text())
    saved["training"]["options"] |= {"save": str(tmp_path / "x"), "holdout": "absent.csv"}
    saved["training"]["options"]["out_of_fold"] = str(tmp_path / "y")
    path.write_text(json.dumps(saved))
    riata.fit(month(99, 1), like=path)
    assert list(tmp_path.iterdir()) == [path]


def test_the_commands(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("m.json")
    month(60, 1).write_csv("new.csv")
    month(60, 1).drop("y").write_csv("bare.csv")
    Path("bad.csv").write_text(Path("new.csv").read_text() + "oops,1,a,1\n")

    def run(line, code=0):
        assert main(line.split()) == code
        return capsys.readouterr()[code > 0]

    assert (
        json.loads(run("evaluate m.json new.csv --json"))["error"]
        == model.evaluate("new.csv").error
    )
    assert "no clear difference" in run("evaluate m.json m.json new.csv")
    assert "What changed" in run("fit new.csv --like m.json")
    lines = run("explain m.json new.csv").splitlines()
    assert lines[0] == "baseline,x,z,town,score,prediction,flags"
    assert run("explain m.json new.csv --row 2").splitlines() == [lines[0], lines[2]]
    assert run("export m.json --to duckdb --table t") == model.export("duckdb", "t")
    before = set(tmp_path.iterdir())
    for line, message in [
        ("evaluate m.json bare.csv", "no column 'y'"),
        ("explain m.json bad.csv --out e.csv", "'oops' on line 62"),
        ("explain m.json new.csv --plot w.png --row 61", "60 rows"),
        ("explain m.json new.csv --plot w.doc", ".png"),
        ("explain m.json new.csv --row 0", "--row"),
        ("export m.json --to python --out m.json", "also an input"),
        ("invert m.json new.csv --out e.csv", "one predictor"),
        ("fit new.csv --like new.csv", "not a Riata model"),
    ]:
        assert message in run(line, 2)
    assert set(tmp_path.iterdir()) == before
    run("explain m.json new.csv --row 2 --plot w.png")
    assert Path("w.png").read_bytes().startswith(b"\x89PNG")
