"""On a real cluster of two worker processes, on loopback."""

import os
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from big_problems import assert_same_model, assert_same_path, problem, untidy_table
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose

import riata
from riata.cli import main
from riata.model.read import first_pass


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    # Without a dashboard the scheduler still serves its health page, by default on a fixed port.
    own_port = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        patch.dict(os.environ),  # A local cluster sets OMP_NUM_THREADS=1 in this process too.
        LocalCluster(**options, scheduler_kwargs=own_port) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("loss", ["squared", "multinomial"])
def test_a_cluster_gives_the_in_memory_answer(client, loss):
    X, y, weights, _ = problem(loss, 900)
    spread = da.from_array(X, chunks=((300, 0, 350, 250), 5)).persist()
    options = {"folds": 3, "lams": [0.03, 0.003], "loss": loss, "weights": weights}
    found, expected = (riata.cross_validate(A, y, **options) for A in (spread, X))
    assert_allclose(found.fold_errors, expected.fold_errors, rtol=1e-9)
    assert_same_path(found.path, expected.path)
    assert found.best.predict(spread).compute().shape == expected.best.predict(X).shape


def test_leave_one_out_and_errors_cross_the_network(client):
    X, y, _, _ = problem("squared", 900)
    spread = da.from_array(X, chunks=(300, 5)).persist()
    found, expected = (riata.cross_validate(A, y, "loo", l1_ratio=0) for A in (spread, X))
    assert_allclose(found.error, expected.error, rtol=1e-9)
    y[700] = np.nan
    with pytest.raises(riata.InputError, match="y has NaN at row 700"):
        riata.path(spread, y)


def test_a_worker_that_ends_in_mid_fit_changes_nothing(client, tmp_path):
    X, y, _, _ = problem("poisson", 900)
    log = tmp_path / "reads"

    def read(block, block_id=None):
        if block_id[0] == 1:
            with log.open("a") as file:
                file.write(f"{os.getpid()}\n")
            if len(log.read_text().split()) == 5:  # among the Newton steps
                os._exit(1)
        return block

    fragile = da.from_array(X, chunks=(300, 5)).map_blocks(read, meta=X[:0])
    options = {"lams": [0.01], "loss": "poisson"}
    assert_same_path(riata.path(fragile, y, **options), riata.path(X, y, **options))
    processes = log.read_text().split()
    assert len(processes) > 5
    assert processes[4] not in processes[5:]


def test_the_command_line_uses_a_running_cluster(client, tmp_path, monkeypatch):
    table = untidy_table().drop("class", "count", "w", "site")
    for k, rows in enumerate([table[:1100], table[:0], table[1100:]]):
        rows.write_csv(tmp_path / f"part{k}.csv")
    expected = riata.fit(tmp_path, "y")
    monkeypatch.setattr(first_pass, "SAMPLED_ROWS", 700)
    address, saved = client.scheduler.address, tmp_path / "model.json"
    with get_task_stream(client) as tasks:
        words = ["fit", tmp_path, "--target", "y", "--scheduler", address, "--save", saved]
        assert main(list(map(str, words))) == 0
    assert any("riata" in str(task["key"]) for task in tasks.data)
    assert_same_model(riata.load(saved), expected)
    assert_same_model(riata.fit(dd.from_pandas(table.to_pandas(), npartitions=3), "y"), expected)
