"""What version 0.1.0 saved still opens, and gives the answers that it gave then."""

import io
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import riata

SAVED = Path(__file__).parent / "data" / "saved"
MODELS = ["linear", "cubic", "spline", "log", "poisson", "logistic", "multinomial"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_stored_predictions_even_if_saved_again(name, tmp_path):
    stored, model = pl.read_csv(SAVED / f"{name}.csv"), riata.load(SAVED / f"{name}.json")
    model.save(tmp_path / "again.json")
    for each in (model, riata.load(tmp_path / "again.json")):
        pieces = each.predict_csv(SAVED / "new.csv", 0.9 if "lower" in stored.columns else None)
        scored = pl.read_csv(io.BytesIO(b"".join(pieces)))
        assert scored.columns == stored.columns
        assert_frame_equal(
            scored.select(~pl.selectors.float()), stored.select(~pl.selectors.float())
        )
        numbers = (table.select(pl.selectors.float()).to_numpy() for table in (scored, stored))
        assert_allclose(*numbers, rtol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_whole(name, tmp_path):
    text, model = (
        json.loads((SAVED / f"{name}.json").read_text()),
        riata.load(SAVED / f"{name}.json"),
    )
    assert model.coefficients == text["estimate"]["coefficients"]
    assert model.heldout_error == text["performance"]["heldout_error"]
    assert model.notes == text["notes"]
    assert f"Verdict: {text['diagnosis']['verdict']}." in str(model)
    model.report(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8").count("<img") >= 3


def test_an_accumulator_gives_its_stored_solution_and_takes_more_rows():
    stored = json.loads((SAVED / "accumulator.txt").read_text())
    old = pickle.loads((SAVED / "accumulator.pickle").read_bytes())
    for each in (pickle.loads(pickle.dumps(old)), old):
        assert each.rows == stored["rows"]
        assert_allclose(each.solve(stored["lam"]).coef, stored["coef"], rtol=1e-12)
        assert each.add(np.eye(5), np.arange(5.0)).rows == stored["rows"] + 5


def test_a_pickled_accumulator_names_no_other_class_and_knows_its_version():
    accumulator = riata.Accumulator(3).add(np.eye(4), np.arange(4.0))
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(accumulator))}
    assert {w for w in words if str(w).startswith("riata")} == {"riata.generalization.accumulator"}
    assert pickle.loads(pickle.dumps(riata.Accumulator())).rows == 0
    with pytest.raises(riata.InputError, match="version 99"):
        riata.Accumulator().__setstate__(accumulator.__getstate__() | {"version": 99})
