"""The `riata` command, as a user meets it."""

import csv
import io
import json
import os
import shlex
import signal
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

from riata.cli import main
from riata.cli.arguments import parser
from riata.model.options import FitOptions

RIATA = [sys.executable, "-m", "riata"]
posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux signals and limits")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert main(shlex.split(line)) == code
        out, err = capsys.readouterr()
        return err if code else out

    for name in ("diabetes", "cosine", "falling-ball"):
        Path(f"{name}.csv").write_text(run(f"example {name}"))
    return run


def read(name):
    return np.loadtxt(name, delimiter=",", skiprows=1)


def test_the_examples_are_the_published_tables(run):
    assert (
        read("diabetes.csv") == np.column_stack(load_diabetes(return_X_y=True, scaled=False))
    ).all()
    path = Path(__file__).parents[1] / "data" / "worked_examples.json"
    worked = json.loads(path.read_text())
    assert (
        pytest.approx(np.array([worked["samples"]["0"][k] for k in "xy"])) == read("cosine.csv").T
    )
    assert (
        pytest.approx(np.array([worked["examples"]["falling_ball"][k] for k in "ts"]))
        == read("falling-ball.csv").T
    )


def test_from_a_file_to_predictions(run):
    fitted = json.loads(run("fit diabetes.csv --target y --save m.json --json"))
    assert (fitted["rows"], fitted["degree"], fitted["verdict"]) == (442, 1, "good")
    assert fitted["train_error"] < fitted["heldout_error"] < 3100
    assert fitted["violation"] < 1e-6 < fitted["lambda"]
    run("predict m.json diabetes.csv --interval 0.9 --out scored.csv")
    assert Path("scored.csv").read_text() == run("predict m.json diabetes.csv --interval 0.9")
    rows = list(csv.DictReader(io.StringIO(Path("scored.csv").read_text())))
    assert list(rows[0]) == ["prediction", "lower", "upper", "flags"]
    by_hand = (
        read("diabetes.csv")[:, :-1] @ [*fitted["coefficients"].values()] + fitted["intercept"]
    )
    assert [float(row["prediction"]) for row in rows] == pytest.approx(by_hand)


def test_the_summary_fits_one_screen(run):
    lines = run("fit diabetes.csv --target y --degree 2 --tolerance 50").splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_the_remedy_runs_as_printed(run):
    Path("it's here.csv").write_text(Path("cosine.csv").read_text().replace("x,y", "x,-y $1"))
    first = json.loads(run("""fit "it's here.csv" '--target=-y $1' --degree 1 --seed 2 --json"""))
    second = json.loads(run(first["remedy"].removeprefix("riata ") + " --json"))
    assert (first["verdict"], second["verdict"]) == ("underfit", "good")


def test_inspect_and_bound(run):
    described = json.loads(run("inspect falling-ball.csv --json"))
    assert (described["rows"], described["columns"][0]["mean"]) == (10, pytest.approx(1.5))
    assert "10 rows, 2 columns" in run("inspect falling-ball.csv")
    assert "225 rows are enough" in run("bound --models 1000 --epsilon 0.05 --delta 0.01")
    bound = json.loads(run("bound --models 1e3 --epsilon 0.05 --n 200 --json"))
    assert bound["failure_bound"] == pytest.approx(1000 * 0.95**200)


def test_fit_options_are_exactly_the_keywords():
    fit = parser()._subparsers._group_actions[0].choices["fit"]
    options = {action.dest for action in fit._actions} - {"help", "json", "data", "target", "like"}
    assert options == {field.name for field in fields(FitOptions)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit diabetes.csv", "--target"),
        ("fit absent.csv --target y", "absent.csv"),
        ("fit diabetes.csv --target bmii", "'bmi'"),
        ("fit diabetes.csv --target y --lambda -1", "--lambda"),
        ("fit diabetes.csv --target y --degree 1000000", "100"),
        ("fit diabetes.csv --target y --save ./diabetes.csv", "also an input"),
        ("fit diabetes.csv --target y --holdout cosine.csv --report cosine.csv", "also an input"),
        ("fit diabetes.csv --target y --save a --report a", "same file"),
        ("predict diabetes.csv diabetes.csv", "not a Riata model"),
        ("predict m.json diabetes.csv --out diabetes.csv", "also an input"),
        ("bound --models 10 --epsilon 2 --n 5", "epsilon"),
        ("example iris", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(run, line, message):
    before = Path("diabetes.csv").read_text()
    (error,) = run(line, code=2).splitlines()
    assert message in error
    assert Path("diabetes.csv").read_text() == before


def test_users_text_stays_text(run):
    labels = ["=1+1", "@SUM(A1)\x1b[2J"]
    lines = [f"{i % 7},-{i}.5,+cmd{i},{labels[i % 7 > 2]}" for i in range(40)]
    Path("odd.csv").write_text("\n".join(["a\x1b[31m[bold],n,=note,kind", *lines]))
    shown = run("fit odd.csv --target kind --lambda 0.01 --save m.json") + run("inspect odd.csv")
    assert "a\\x1b[31m[bold]" in shown
    scored = run("predict m.json odd.csv --keep n,=note")
    assert "\x1b" not in shown + scored
    header, first, *_ = csv.reader(io.StringIO(scored))
    assert header[:3] == ["n", "'=note", "prediction"]
    assert first[:3] == ["-0.5", "'+cmd0", "'=1+1"]


def loaded_by(line):
    code = f"import sys, riata.cli as c\ntry: c.main({line.split()})\nfinally: print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_commands_import_only_what_they_need(run):
    assert not loaded_by("--help") & {"numpy", "polars", "numba", "rich"}
    heavy = {"scipy.stats", "sklearn", "pandas", "matplotlib", "rich", "jinja2"}
    assert not loaded_by("fit diabetes.csv --target y --save m.json") & heavy
    assert not loaded_by("predict m.json diabetes.csv") & heavy


@posix
def test_a_closed_pipe_and_a_full_disk_end_cleanly(run):
    run("fit diabetes.csv --target y --save m.json")
    predict = [*RIATA, "predict", "m.json", "diabetes.csv"]
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(predict, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")

    Path("out.csv").write_text("earlier")
    limited = ["sh", "-c", f"ulimit -f 4; exec {shlex.join(predict)} --out out.csv"]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "riata: error: cannot write out.csv: File too large.\n",
    )
    assert Path("out.csv").read_text() == "earlier"
    assert not list(Path().glob(".riata*"))


@posix
def test_ctrl_c_ends_cleanly(run):
    Path("m.json").write_text("earlier")
    command = [*RIATA, "fit", "-", "--target", "y", "--save", "m.json"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, preexec_fn=restore, **pipes) as process:
        process.stdin.write(b"x,y\n" + b"1,2\n" * 100_000)  # More than a pipe holds: it is reading.
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        _, error = process.communicate(timeout=60)
    assert (process.returncode, error) == (130, b"riata: interrupted\n")
    assert Path("m.json").read_text() == "earlier"
