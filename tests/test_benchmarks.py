"""The benchmark harness: its scores, its caps and its verdicts, with scikit-learn as the peer."""

import math
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import sparse

from benchmarks import report
from benchmarks.data import Real, Synthetic
from benchmarks.problem import Answer
from benchmarks.processes import Timing
from benchmarks.runner import Contest, Options, Runner
from benchmarks.scoring import Scorer
from benchmarks.workloads import WORKLOADS, Workload, select


@pytest.mark.parametrize("rows", [8, 200])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csc_matrix])
def test_the_score_is_the_objective(rows, kind):
    random = np.random.default_rng(rows)
    X, y, weights = random.normal(size=(rows, 4)), random.normal(size=rows), random.random(rows)
    lams, coefs = np.array([0.5, 0.1]), np.array([[0, 1, 0, 0], [0.5, 0, 0, -2]])
    expected = [
        np.average((y - b - X @ coef) ** 2, weights=weights) / 2
        + lam * (0.3 * abs(coef).sum() + 0.35 * coef @ coef)
        for lam, coef, b in zip(lams, coefs, [1, -1], strict=True)
    ]
    scorer = Scorer(kind(X), y, lams, l1_ratio=0.3, weights=weights)
    assert scorer.score(Answer.of(coefs, [1, -1])) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("loss", "y", "intercepts", "expected"),
    [
        ("logistic", [1, 0], [math.log(3)], -math.log(3 / 16) / 2),
        ("poisson", [0, 4], [math.log(2)], 2 * math.log(2)),
        ("multinomial", [0, 2], [[0, 0, math.log(2)]], math.log(8) / 2),
    ],
)
def test_other_losses_are_half_the_deviance(loss, y, intercepts, expected):
    scorer = Scorer(np.ones((2, 1)), np.array(y, float), np.ones(1), loss)
    answer = Answer.of(np.zeros((1, 1, np.size(intercepts))), intercepts)
    assert scorer.score(answer) == pytest.approx([expected])


def test_excess_is_the_worst_distance_from_the_best_known():
    scorer = Scorer(np.ones((2, 1)), np.ones(2), np.array([1.0, 0.5]))
    poor, exact = (scorer.score(Answer.of([[0.0], [coef]])) for coef in (0.0, 0.5))
    assert scorer.excess(exact) == 0
    assert scorer.excess(poor) == pytest.approx((0.5 - 0.375) / 0.375)
    assert scorer.excess(scorer.score(Answer.of([[0.0], [np.nan]]))) == math.inf


def test_a_run_scores_both_sides_and_survives_a_failure(monkeypatch, tmp_path):
    monkeypatch.setenv("RIATA_REFERENCE_DATA", str(tmp_path))
    data = Synthetic(60, 30, 5, common=0.8, signal_to_noise=1e4)
    lasso = Workload("lasso/a", "path", data, ("scikit-learn",), 2, 4, intercept=False)
    workloads = [replace(lasso, data=Real("no.csv")), replace(lasso, task="unknown"), lasso]
    with Runner(Options(patience=100), subprocess.DEVNULL) as runner:
        absent, failed, row = (row for _, row in runner.run(workloads))
    assert [absent["riata"]["status"], failed["riata"]["status"]] == ["absent", "failed"]
    assert row["riata"]["excess"] < 1e-9
    assert row["riata"]["violation"] < 1e-6
    assert row["riata"]["one_core"] > 0 or sys.platform != "linux"
    assert row["equal"]["scikit-learn"]["excess"] <= 1e-6 < row["peers"]["scikit-learn"]["excess"]


def test_a_run_past_its_cap_is_a_lower_bound():
    commands = {"riata": "true", "scikit-learn": "sleep 100"}
    workload = Workload("command/a", "command", peers=("scikit-learn",), commands=commands)
    with Runner(Options(patience=0.1), subprocess.DEVNULL) as runner:
        [(_, row)] = runner.run([workload])
    assert row["peers"]["scikit-learn"]["status"] == "capped"
    assert str(report.Result(workload, row).ratio).startswith("≥")


def test_a_peer_that_is_behind_at_defaults_can_lead_at_equal_accuracy():
    def time(name, cap, tolerance=None, repeat=True, warm_up=False):
        rough = (5.0, 0.0) if tolerance else (0.2, 1e-3)
        seconds, excess = {"riata": (0.1, 0.0), "glmnet": rough, "celer": (0.6, 0.0)}[name]
        capped = seconds > cap
        return Timing("capped", cap) if capped else Timing("timed", seconds, excess=excess), None

    workload = Workload("lasso/a", "path", None, ("glmnet", "celer"), 3, 4)
    result = report.Result(workload, Contest(workload, time, None, Options()).hold())
    assert (str(result.ratio), result.ratio.peer) == ("2×", "glmnet")
    assert (str(result.equal), result.equal.peer) == ("6×", "celer")
    assert result.verdict() == "missed 3×"


def test_verdicts_are_for_the_run_and_figures_for_the_reader(tmp_path):
    def row(peer_seconds, violation):
        peers = {"glmnet": asdict(Timing("timed", peer_seconds))}
        ours = Timing("timed", 1.0, violation=violation, one_core=1.5)
        return {"riata": asdict(ours), "peers": peers}

    rows = {"lasso/diabetes": row(32.0, 1e-3), "lasso/ames": row(0.5, 0), "lasso/wide": row(4.0, 0)}
    assert {result.workload.name: result.verdict() for result in report.results(rows)} == {
        "lasso/ames": "missed 2×",
        "lasso/wide": "met without adelie, scikit-learn, celer, skglm",
        "lasso/diabetes": "missed exact",
    }
    assert list(next(report.summary(rows)).values())[1:] == ["geometric mean 4×", "8×", "missed"]
    page = report.markdown(rows)
    assert "| Lasso paths | 3 | 4× | 0.5× | 1.5× |" in page
    assert [line for line in page.splitlines() if "lasso/" in line] == [
        "| lasso/ames | 1 s | 1.5 s | glmnet 500 ms | 0.5× |"
    ]
    stopped = {"lasso/tall": {"riata": asdict(Timing("capped", 90.0))}}
    assert "| lasso/tall | > 90 s |" in report.markdown(stopped)
    report.spreadsheet(rows, tmp_path / "figures.csv")
    figures = (tmp_path / "figures.csv").read_text(encoding="utf-8")
    assert len(figures.splitlines()) == 4
    assert "missed" not in page + figures
    report.chart(rows, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_selection_by_suite_name_or_glob():
    assert len({workload.name for workload in WORKLOADS}) == len(select([]))
    assert len(select(["lasso"])) == 10
    assert [w.name for w in select(["lasso/g*"])] == ["lasso/gasoline", "lasso/golub"]
    with pytest.raises(LookupError, match="nothing"):
        select(["nothing"])
