"""Classes and counts through `riata.fit`."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from reference import reference_file
from situations import table
from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score

import riata


def labelled(seed, names, rows=240):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 4))
    scores = 2 * X[:, : len(names)] + rng.gumbel(size=(rows, len(names)))
    return table(X, np.array(names)[scores.argmax(axis=1)])


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [1, 2], ["a", "b", "c"]])
def test_labels_probabilities_and_metrics_match_scikit_learn(names, tmp_path):
    held = labelled(1, names)
    riata.fit(labelled(0, names), "y", holdout=held, folds=4, save=tmp_path / "m.json")
    model = riata.load(tmp_path / "m.json")
    assert model.loss == ("logistic" if len(names) == 2 else "multinomial")
    assert model.loss in " ".join(model.notes)
    scored, y = model.predict(held), held["y"].to_numpy()
    chances = scored.select(pl.col("^probability_.*$")).to_numpy()
    assert scored["prediction"].to_list() == np.array(names)[chances.argmax(axis=1)].tolist()
    scores = model.record.performance
    assert scores.heldout_error == pytest.approx(2 * log_loss(y, chances))
    assert (
        scores.accuracy.at_least
        < scores.accuracy.share
        == (scored["prediction"] == held["y"]).mean()
    )
    ranked = chances[:, 1] if len(names) == 2 else chances
    assert scores.auc == pytest.approx(roc_auc_score(y, ranked, multi_class="ovr"))
    confusion = confusion_matrix(y, scored["prediction"].to_numpy()).tolist()
    assert model.record.diagnostics.classes.confusion == confusion
    assert model.verdict == "good"
    with pytest.raises(riata.InputError, match="probabilities"):
        model.predict(held, interval=0.9)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_unpenalized_polynomials_match_statsmodels(loss):
    rng = np.random.default_rng(2)
    x = rng.uniform(1, 4, 300)
    y = rng.poisson(np.exp(x - 0.3 * x**2))
    y = np.minimum(y, 1) if loss == "logistic" else y
    family = sm.families.Binomial() if loss == "logistic" else sm.families.Poisson()
    truth = sm.GLM(y, np.vander(x, 3, increasing=True), family).fit(tol=1e-12)
    model = riata.fit(table(x, y), "y", "none", degree=2, loss=loss)
    assert [model.intercept, *model.coefficients.values()] == pytest.approx(truth.params)
    assert list(model.standard_errors.values()) == pytest.approx(truth.bse[1:], rel=1e-5)
    assert model.train_error == pytest.approx(truth.deviance / 300)


def test_loss_overrides_the_choice():
    assert riata.fit(labelled(3, [0, 1]), "y", loss="squared").record.performance.auc is None


@pytest.mark.parametrize("common", [["a"], ["a", "b"]])
def test_a_class_of_two_rows_survives_folds_that_lack_it(common):
    y = np.array(["rare"] * 2 + common * 20)
    model = riata.fit(table(np.random.default_rng(4).random((len(y), 2)), y), "y", folds=4)
    assert model.heldout_error < 3


def test_a_fold_may_be_separable_when_the_whole_is_not():
    x = np.arange(30.0)
    y = (x > 14) ^ (x == 10)
    assert riata.fit(table(x, y), "y", "none", degree=1).coefficients["x0"] > 0
    # Nor does a degree that separates the classes stop a lower one from being chosen.
    assert riata.fit(table(x, y), "y", "none", holdout=table(x, y), folds=3).degree <= 2


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 0, 0, 1, 1, 1], {"penalty": "none", "degree": 1}, "separable.*--penalty ridge"),
        (["a"] * 6, {}, "only one class"),
        (list("aabbbc"), {}, "only one row of class 'c'"),
        ([1, 2, -3, 4, 5, 6], {"loss": "poisson"}, r"is -3.*row.*cannot be negative"),
        ([0] * 6, {"loss": "poisson"}, "Every count"),
        (list("aabbcc"), {"loss": "logistic"}, "--loss multinomial"),
    ],
)
def test_impossible_targets_get_a_clear_message(y, options, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit(table(np.arange(6.0), y), "y", **options)


def test_leukaemia_types_are_told_apart_from_7129_genes():
    model = riata.fit(reference_file("tables/golub.csv.gz"), "class", ignore="train", folds=4)
    assert model.record.performance.auc > 0.95
    assert model.violation <= 1e-6


def test_a_large_table_of_classes_still_shows_a_missed_curve():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(21_000, 2))
    happened = X[:, 0] ** 2 + X[:, 1] + rng.logistic(0, 0.3, len(X)) > 1
    model = riata.fit(pl.DataFrame(X).with_columns(y=happened), "y", degree=1)
    assert model.verdict == "underfit"
    assert model.remedy == "riata.fit(data, 'y')"
    assert model.violation < 1e-6
