"""Covariance, leverages, bands and inversion, against statsmodels and closed forms."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import riata

X = np.array([0.0, 2, 4, 6, 8, 10])
Y = np.array([0.03, 0.21, 0.44, 0.59, 0.83, 1.01])


def least_squares(x, y, degree=1, **options):
    columns = {"x": x, "y": y} | ({"w": options.pop("w")} if "w" in options else {})
    weights = "w" if "w" in columns else None
    return riata.fit(columns, "y", "none", degree=degree, weights=weights, **options)


def matrix(model):
    return np.array([[*row.values()] for row in model.covariance.values()])


def test_six_standards_get_the_textbook_bands():
    model, truth = least_squares(X, Y), sm.OLS(Y, sm.add_constant(X)).fit()
    assert list(model.covariance) == ["(intercept)", "x"]
    assert matrix(model) == pytest.approx(truth.cov_params())
    assert model.leverages({"x": X}) == pytest.approx(truth.get_influence().hat_matrix_diag)
    new = np.array([1.0, 5, 14])
    expected = truth.get_prediction(sm.add_constant(new))
    for band, observed in (("confidence", False), ("prediction", True), (None, True)):
        found = model.predict({"x": new}, 0.95, band=band)["lower", "upper"].to_numpy()
        assert found == pytest.approx(expected.conf_int(obs=observed))


def test_weights_powers_and_a_category(tmp_path):
    rng = np.random.default_rng(0)
    x, w, kind = rng.uniform(0, 3, 40), rng.uniform(5, 50, 40), rng.choice(["a", "b", "c"], 40)
    y = x**2 + (kind == "b") + rng.normal(size=40) / w**0.5
    frame = pl.DataFrame({"x": x, "w": w, "kind": kind, "y": y})
    riata.fit(frame, "y", "none", degree=2, weights="w", save=tmp_path / "m.json")
    model = riata.load(tmp_path / "m.json")
    design = np.column_stack([x**0, x, x**2, kind == "b", kind == "c"])
    truth = sm.WLS(y, design, w).fit()
    assert matrix(model) == pytest.approx(truth.cov_params())
    hat = design @ np.linalg.solve(design.T * w @ design, design.T * w)
    assert model.leverages(frame) == pytest.approx(hat.diagonal())
    found = model.predict(frame, 0.9, band="prediction")["lower", "upper"].to_numpy()
    assert found == pytest.approx(truth.get_prediction().conf_int(obs=True, alpha=0.1))


def test_counts_are_repeated_rows():
    counts = np.array([1, 3, 2, 5, 1, 2])
    model = riata.fit({"x": X, "y": Y, "n": counts}, "y", "none", degree=1, counts="n")
    truth = sm.OLS(Y.repeat(counts), sm.add_constant(X.repeat(counts))).fit()
    assert matrix(model) == pytest.approx(truth.cov_params())


@pytest.mark.parametrize("family", [sm.families.Binomial(), sm.families.Poisson()])
def test_likelihoods(family):
    rng = np.random.default_rng(1)
    x, two = rng.normal(size=200), isinstance(family, sm.families.Binomial)
    y = rng.binomial(1, 1 / (1 + np.exp(-x))) if two else rng.poisson(np.exp(x / 2))
    model = least_squares(x, y, loss="logistic" if two else "poisson")
    truth = sm.GLM(y, sm.add_constant(x), family).fit(tol=1e-12)
    assert matrix(model) == pytest.approx(truth.cov_params(), rel=1e-4)
    assert model.leverages({"x": x}) == pytest.approx(truth.get_hat_matrix_diag(), rel=1e-4)
    found = model.predict({"x": x}, band="confidence")["lower", "upper"].to_numpy()
    assert found == pytest.approx(truth.get_prediction().conf_int(), rel=1e-4)
    with pytest.raises(riata.InputError, match="--band confidence"):
        model.predict({"x": x}, band="prediction")


def test_groups_give_the_jackknifes_covariance_and_band():
    rng = np.random.default_rng(2)
    g = np.arange(12).repeat(5)
    x = rng.normal(size=60) + rng.normal(size=12)[g]
    y = x + rng.normal(size=60) + rng.normal(size=12)[g]
    model = riata.fit({"x": x, "g": g, "y": y}, "y", "none", degree=1, groups="g")
    changes = np.array(
        [np.polyfit(x[g != k], y[g != k], 1) - np.polyfit(x, y, 1) for k in range(12)]
    )
    expected = (changes.T @ changes * 11 / 12)[::-1, ::-1]
    assert matrix(model) == pytest.approx(expected)
    _, lower, upper, _ = model.predict({"x": [2.0]}, band="confidence").row(0)
    assert (upper - lower) / 2 == pytest.approx(
        stats.t.ppf(0.975, 11) * ([1, 2] @ expected @ [1, 2]) ** 0.5
    )


def test_a_penalized_fit_says_why_it_has_none():
    with pytest.raises(riata.InputError, match="--penalty none"):
        riata.fit({"x": X, "y": Y}, "y", "ridge", 0.1).predict({"x": X}, band="confidence")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("replicates", [1, 3])
def test_a_line_gives_fiellers_interval(sign, replicates):
    y, measured = sign * Y, sign * 0.7
    found = least_squares(X, y).invert(measured, replicates=replicates).row(0, named=True)
    slope, intercept = np.polyfit(X, y, 1)
    variance, spread = ((y - intercept - slope * X) ** 2).sum() / 4, ((X - 5) ** 2).sum()
    k, d = stats.t.ppf(0.975, 4) ** 2 * variance, measured - y.mean()
    share = 1 / replicates + 1 / 6
    ends = 5 + np.sort(np.roots([slope**2 - k / spread, -2 * slope * d, d**2 - k * share]))
    assert found["x"] == pytest.approx((measured - intercept) / slope, rel=1e-12)
    assert [found["lower"], found["upper"]] == pytest.approx(ends, rel=1e-10)
    textbook = (variance * (share + d**2 / (slope**2 * spread))) ** 0.5 / abs(slope)
    assert found["standard_error"] == pytest.approx(textbook)


def test_replicates_by_sample_are_averaged_on_the_scale_modelled():
    model = least_squares(X, np.exp(Y), log_target=True)
    rows = pl.DataFrame({"id": ["b", "a", "b", "b", "c"], "y": [1.5, 2.0, 1.7, None, None]})
    found = model.invert(rows, by="id")
    assert found["id", "replicates"].rows() == [("b", 2), ("a", 1), ("c", 0)]
    assert found.row(0)[2:-1] == pytest.approx(
        model.invert((1.5 * 1.7) ** 0.5, replicates=2).row(0)[:-1]
    )
    assert found.row(2)[2:] == (None,) * 5 + ("missing",)


def test_intervals_of_a_weighted_curve_cover():
    rng, x = np.random.default_rng(3), np.array([1.0, 2, 5, 10, 20, 50]).repeat(2)
    truths, hits = np.array([1.5, 8, 40]).repeat(20), []

    def measure(x):
        return 0.1 + x - 0.004 * x**2 + 0.03 * x * rng.normal(size=len(x))

    for _ in range(40):
        model = least_squares(x, measure(x), 2, w=x**-2, folds=3)
        found = model.invert(measure(truths))
        hits.append((found["lower"].to_numpy() < truths) & (truths < found["upper"].to_numpy()))
    assert np.reshape(hits, (40, 3, 20)).mean(axis=(0, 2)) == pytest.approx([0.95] * 3, abs=0.04)
    given = model.invert(pl.DataFrame({"y": found["y"], "w": found["x"] ** -2.0}))
    assert given["upper"].to_numpy() == pytest.approx(found["upper"].to_numpy())


def test_a_penalized_curve_uses_its_held_out_band():
    rng = np.random.default_rng(4)
    x, truths = rng.uniform(1, 9, 400), rng.uniform(2, 8, 2000)
    model = riata.fit({"x": x, "y": x + x**2 / 10 + rng.normal(0, 0.2, 400)}, "y")
    found = model.invert(truths + truths**2 / 10 + rng.normal(0, 0.2, 2000), 0.9)
    assert model.predict(found["x",])["prediction"].to_numpy() == pytest.approx(
        found["y"].to_numpy()
    )
    covered = (found["lower"].to_numpy() < truths) & (truths < found["upper"].to_numpy())
    assert covered.mean() == pytest.approx(0.9, abs=0.04)


def test_flags_and_refusals():
    bent = least_squares(X, Y - 0.004 * X**2, 2)
    assert bent.invert([0.3, 0.63, 5.0])["flags"].to_list() == [
        "",
        "extrapolated; unbounded",
        "beyond the curve",
    ]
    assert bent.invert(5.0)[0, "x"] is None
    weak = least_squares(X, [0.1, 0.5, 0.2, 0.1, 0.6, 0.3]).invert(0.3).row(0)
    assert weak[2:4] == (-np.inf, np.inf)
    with pytest.raises(riata.InputError, match=r"not monotone.*near x = 4\b"):
        least_squares(X, (X - 4) ** 2, 2).invert(3.0)
    with pytest.raises(riata.InputError, match="one predictor"):
        riata.fit({"x": X, "z": X**2, "y": Y}, "y", "none", degree=1).invert(0.5)
    with pytest.raises(riata.InputError, match="--penalty none"):
        riata.fit({"x": X, "y": Y}, "y", "ridge", 0.01).invert(0.5)
