"""With many classes and terms, a grid of lams ends once the held-out error has plainly risen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import riata
from riata.model.select import search


def table(seed, hidden=0.0):
    """With `hidden`, the small difference of two columns tells the class too."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 55))
    X[:, 5] = X[:, 4] + 0.02 * (gap := rng.normal(size=600))
    scores = X[:, :4] + hidden * gap[:, None] * [1, -1, 2, 0]
    classes = np.array(list("abcd"))[(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)]
    return {f"x{j}": own for j, own in enumerate(X.T)} | {"y": classes}


@pytest.mark.parametrize(("hidden", "cut"), [(0.0, True), (3.0, False)])
def test_the_model_and_its_error_are_those_of_the_whole_grid(hidden, cut, monkeypatch):
    data, found = table(0, hidden), []
    for fewest in (100, np.inf):
        monkeypatch.setattr(search, "_FEWEST_FOR_STRETCHES", fewest)
        found.append(riata.fit(data, "y", degree=1))
    assert_allclose(found[0].lam, found[1].lam)
    assert_allclose(*(each.to_dict()["heldout_error"] for each in found), rtol=1e-5)
    lengths = [len(each.record.diagnostics.tuning[0].lams) for each in found]
    assert (lengths[0] < 0.7 * lengths[1]) == cut


def test_separable_classes_keep_the_grid_that_ends_at_saturation(monkeypatch):
    rng = np.random.default_rng(0)
    labels, ends = rng.integers(4, size=400), []
    X = rng.normal(size=(400, 40)) + 6 * np.eye(40)[labels]
    data = {f"x{j}": own for j, own in enumerate(X.T)} | {"y": np.array(list("abcd"))[labels]}
    for fewest in (100, np.inf):
        monkeypatch.setattr(search, "_FEWEST_FOR_STRETCHES", fewest)
        curves = riata.fit(data, "y", degree=1).record.diagnostics.tuning
        ends.append([curve.lams[-1] for curve in curves])
    assert_allclose(*ends)
