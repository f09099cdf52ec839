"""Contributions: they sum to the score, average to zero, and are a line's Shapley values."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_term import MODELS, fitted, new_rows, table
from matplotlib.figure import Figure

import riata


def effects(explained):
    return explained.columns[explained.columns.index("baseline") + 1 : -3]


@pytest.mark.parametrize("name", MODELS)
def test_the_parts_sum_to_the_score_that_gives_the_prediction(name):
    model, rows = fitted(name), new_rows()
    found, predicted = model.explain(rows), model.predict(rows)
    assert found.columns[-3:] == ["score", "prediction", "flags"]
    score = found["score"].to_numpy()
    assert found["baseline", *effects(found)].to_numpy().sum(axis=1) == pytest.approx(score)
    assert found["flags"].equals(predicted["flags"])
    if name == "two classes":
        assert 1 / (1 + np.exp(-score)) == pytest.approx(predicted["probability_y'es"].to_numpy())
    if model.record.target.classes:
        assert found["prediction"].equals(predicted["prediction"])
        return
    mean = np.exp(score) if name in ("log link", "powers", "exposure") else score
    mean = 1 / (1 + np.exp(-score)) if name == "shares" else mean
    mean = mean.clip(model.record.formula.least, model.record.formula.most or np.inf)
    assert mean == pytest.approx(predicted["prediction"].to_numpy())
    assert found["prediction"].to_numpy() == pytest.approx(predicted["prediction"].to_numpy())


@pytest.mark.parametrize("name", ["curves and pairs", "powers", "splines", "two classes"])
def test_each_effect_averages_zero_over_the_training_rows(name):
    found = fitted(name).explain(table(900, 0))
    assert np.abs(found[effects(found)].to_numpy().mean(axis=0)).max() < 1e-9
    assert "when" in effects(found)


def test_a_column_moves_only_its_own_effects():
    model, rows = fitted("curves and pairs"), new_rows()
    before, after = model.explain(rows), model.explain(rows.with_columns(town=pl.lit("Oak")))
    moved = [name for name in effects(before) if not before[name].equals(after[name])]
    assert moved == ["town", "size × town"]


def test_several_classes_scores_give_the_probabilities():
    model, rows = fitted("three classes"), new_rows()
    scores = np.array([model.explain(rows, label=each)["score"] for each in ("A", "B'", "C")])
    expected = model.predict(rows).select(pl.selectors.starts_with("prob")).to_numpy().T
    assert np.exp(scores) / np.exp(scores).sum(axis=0) == pytest.approx(expected)
    assert model.explain(rows)["score"].to_numpy() == pytest.approx(scores.max(axis=0))
    assert scores.sum(axis=0) == pytest.approx(0, abs=1e-9)
    with pytest.raises(riata.InputError, match="the classes are A, B', C"):
        model.explain(rows, label="D")


def test_a_column_that_rules_out_one_class_counts_for_the_others():
    rows = pl.DataFrame({"x": [9.0, 0, 0] * 20, "z": [0.0, 0, 9] * 20, "y": ["a", "b", "c"] * 20})
    model = riata.fit(rows, "y", "lasso", 0.05)
    assert model.coefficients["x"]["c"] == 0
    assert model.explain(rows[2])[0, "x"] > 0


def test_a_line_by_hand_with_names_that_clash():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(5, 1, (40, 2)), columns=["score", "=x"], index=range(7, 47))
    frame["y"] = 2 * frame["score"] - 3 * frame["=x"]
    model = riata.fit(frame, "y", "none", degree=1)
    found = model.explain(frame, keep="=x")
    assert found.index.equals(frame.index)
    assert found["baseline"].to_numpy() == pytest.approx(frame["y"].mean())
    for name, slope in (("score", 2), ("=x", -3)):
        expected = slope * (frame[name] - frame[name].mean())
        assert found[f"{name} (effect)"].to_numpy() == pytest.approx(expected.to_numpy())
    assert b"".join(model.explain_csv(frame)).startswith(b"baseline,score (effect),'=x,score,")


def test_sparse_features_count_from_zero(tmp_path):
    (path := tmp_path / "s.svm").write_text("".join(f"{k} {1 + k % 2}:{k}\n" for k in range(20)))
    model = riata.fit(path, "y", "ridge", 0.1)
    found = model.explain(path)
    assert found.row(3)[:3] == pytest.approx(
        (model.intercept, 0, 3 * [*model.coefficients.values()][1])
    )
    assert found["score"].to_numpy() == pytest.approx(model.predict(path)["prediction"].to_numpy())
    assert len(model.waterfall(path, 3, ax=Figure().add_subplot()).patches) == 1


def test_a_version_1_model_is_explained():
    model = riata.load(Path(__file__).parents[1] / "model/saved/version-1.json")
    row = {"size": 100.0, "age": None, "town": "Oak"}
    assert sum(model.explain(row).row(0)[:4]) == pytest.approx(model.predict(row)[0, "prediction"])


def test_the_waterfall_steps_from_the_baseline_to_the_score():
    model, rows = fitted("curves and pairs"), new_rows()
    ax = model.waterfall(rows, 5, ax=Figure().add_subplot())
    found = model.explain(rows)[5]
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in ax.patches]).T
    assert starts[0] == pytest.approx(found[0, "baseline"])
    assert starts + widths == pytest.approx(np.append(starts[1:], found[0, "score"]))
    assert (np.diff(np.abs(widths)) <= 0).all()
    ax.figure.savefig(io.BytesIO())
    with pytest.raises(riata.InputError, match="300 rows"):
        model.waterfall(rows, 300)


def test_effects_that_multiply_are_drawn_in_the_targets_units():
    model, rows = fitted("log link"), new_rows()
    ax = model.waterfall(rows, 5, ax=Figure().add_subplot())
    end = ax.patches[-1].get_x() + ax.patches[-1].get_width()
    assert end == pytest.approx(model.predict(rows)[5, "prediction"])
    ax = riata.plots.waterfall(
        np.log([3, 0.8]), "ab", np.log(10), scale="factor", ax=ax.figure.gca()
    )
    assert [text.get_text() for text in ax.texts[-4:]] == ["10", "×3", "−20%", "24"]


def test_flags_do_not_crowd_the_prediction_out_of_the_title():
    model = fitted("two classes")
    row = dict.fromkeys(column.name for column in model.record.columns)
    first, second = model.waterfall(row, ax=Figure().add_subplot()).get_title("right").split("\n")
    assert first.endswith("%")
    assert second.startswith("filled")


def test_a_rise_has_the_colour_that_it_has_among_the_coefficients():
    steps = riata.plots.waterfall([2, -1], "ab", ax=Figure().add_subplot()).patches
    bars = riata.plots.coefficients([2, -1], "ab", ax=Figure().add_subplot()).patches
    assert [bar.get_facecolor() for bar in steps] == [bar.get_facecolor() for bar in bars]


def test_rounding_error_is_no_step():
    assert len(riata.plots.waterfall([2, 4e-16], "ab", ax=Figure().add_subplot()).patches) == 1


def test_small_steps_are_pooled():
    names = [f"${k}^$" for k in range(30)]
    ax = riata.plots.waterfall(np.arange(30.0), names, 7, most=3, ax=Figure().add_subplot())
    assert [bar.get_width() for bar in ax.patches] == [29, 28, 27, sum(range(27))]
    assert ax.get_yticklabels()[-2].get_text() == "26 others"
    ax.figure.savefig(io.BytesIO())
