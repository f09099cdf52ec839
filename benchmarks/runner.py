"""Runs workloads: Riata first, then each peer at its defaults, then at equal accuracy."""

import math
import re
import shlex
import shutil
import sys
import tempfile
import zlib
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import families, files
from benchmarks.data import CLASSES, Absent
from benchmarks.problem import Answer, write_matrix, write_problem
from benchmarks.processes import PEERS, Peer, Timing, Worker
from benchmarks.scoring import Scorer, group_norms

ACCURACY = 1e-6
_OWN_CAP = 90  # seconds, compilation included
_TIGHTENINGS = 5


@dataclass(frozen=True)
class Options:
    scale: float = 1.0
    seed: int = 0
    peers: tuple | None = None  # None is all of them
    equal_accuracy: bool = True
    patience: float = 1.0  # multiplies every cap on a peer


def grid(workload, X, y, weights):
    """The values of lam that every contender is given."""
    if workload.l1_ratio == 0:
        ridge_grid = 1e3 * np.geomspace(
            1, workload.depth or 1e-6, 50 if workload.task == "loo" else 100
        )
        return ridge_grid if workload.lam is None else np.array([workload.lam])
    share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    y = families.null_pull(workload.loss, y) if workload.loss in families.LOSSES else y
    y = np.eye(CLASSES)[y.astype(int)] if workload.loss == "multinomial" else y.reshape(len(y), -1)
    residual = share[:, None] * (y - workload.intercept * (share @ y))
    norms, roots = group_norms((X.T @ residual)[None], np.arange(X.shape[1]), workload)
    largest = (norms / roots).max() / workload.l1_ratio
    if workload.lam is not None:
        return np.array([largest * workload.lam])
    depth = workload.depth or (1e-4 if X.shape[0] > X.shape[1] else 1e-2)
    return largest * np.geomspace(1, depth, 100)


class Runner:
    """A context that owns the workers and the scratch folder."""

    def __init__(self, options, log):
        self.options, self.log = options, log
        self._workers, self._data, self._X = {}, None, None

    def __enter__(self):
        # Arrays written to a disk would be flushed in the middle of a timing.
        memory = Path("/dev/shm")
        roomy = memory.is_dir() and shutil.disk_usage(memory).free > 3e9
        self._scratch = Path(tempfile.mkdtemp(prefix="riata-", dir=memory if roomy else None))
        return self

    def __exit__(self, *_):
        for worker in self._workers.values():
            worker.close()
        shutil.rmtree(self._scratch)

    def run(self, workloads):
        """Yield each workload with its row, building each data set only once."""
        first_use = list(dict.fromkeys(workload.data for workload in workloads))
        for workload in sorted(workloads, key=lambda workload: first_use.index(workload.data)):
            try:
                row = self._measure(workload)
            except Exception as error:
                status = "absent" if isinstance(error, Absent) else "failed"
                row = {"riata": asdict(Timing(status, note=str(error)))}
            yield workload, row | {"seed": self.options.seed}

    def _measure(self, workload):
        folder, scorer = self._write(workload)
        contest = Contest(workload, partial(self._time, workload, folder), scorer, self.options)
        row = contest.hold()
        if workload.near_gram_target and row["peers"]:
            row["gram_seconds"] = self._time(workload, folder, "numpy", _OWN_CAP)[0].seconds
        if workload.data is not None:
            X = self._X
            row |= {"shape": X.shape, "bytes": (X.data if sparse.issparse(X) else X).nbytes}
        return row

    def _time(self, workload, folder, name, cap, **how):
        peer = Peer("shell") if workload.commands else PEERS[name]
        if peer not in self._workers:
            self._workers[peer] = Worker(peer, self.log)
        timing = self._workers[peer].time(folder, name, cap, **how)
        return timing, Answer.take(folder)

    def _random(self, *keys):
        return np.random.default_rng([self.options.seed, zlib.crc32(repr(keys).encode())])

    def _write(self, workload):
        """Put the problem where the workers can read it; returns its folder and its scorer."""
        data = workload.data and workload.data.scaled(self.options.scale)
        if data is not None and data != self._data:
            self._data, self._X = None, data.matrix(self._random(data))
            write_matrix(self._scratch, self._X)
            self._data = data
        folder = self._scratch / "problem"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        names = ("task", "loss", "l1_ratio", "intercept", "order", "estimator")
        names += ("group_size", "joint")
        settings = {name: getattr(workload, name) for name in names} | {
            "lower": workload.bounds[0],
            "upper": workload.bounds[1],
            "scale": self.options.scale,
            "file": workload.file and files.provide(workload.file, self.options.scale),
            "commands": {
                name: self._words(line, folder) for name, line in workload.commands.items()
            },
        }
        if data is None:
            write_problem(folder, settings, {})
            return folder, None
        X, random = self._X, self._random(data, workload.loss)
        y = data.target(X, workload.loss, workload.targets, random).astype(float)
        arrays = {
            "y": np.ascontiguousarray(y),
            "folds": (random.permutation(len(y)) % 10).astype(np.int32),
        }
        if workload.weighted:
            arrays["weights"] = random.uniform(0.2, 2, len(y))
        weights = arrays.get("weights")
        arrays["lams"] = lams = grid(workload, X, y, weights)
        settings |= {"rows": X.shape[0], "columns": X.shape[1], "sparse": sparse.issparse(X)}
        write_problem(folder, settings, arrays)
        grouping = workload if workload.joint or workload.group_size > 1 else None
        return folder, Scorer(
            X, y, lams, workload.loss, workload.l1_ratio, weights, workload.bounds, grouping
        )

    def _words(self, line, folder):
        programs = {"python": sys.executable, "riata": files.RIATA}
        return [
            files.provide(word[1:-1], self.options.scale)
            if re.fullmatch("<.+>", word)
            else programs.get(word, word.format(scratch=folder))
            for word in shlex.split(line)
        ]


class Contest:
    """The timings of one workload. Only the fastest peer matters, so its time caps the rest."""

    def __init__(self, workload, time, scorer, options):
        self.workload, self._time, self.scorer, self.options = workload, time, scorer, options
        self._scored = []

    def hold(self):
        warm = not self.workload.once
        ours = self.time("riata", _OWN_CAP, repeat=warm, warm_up=warm)
        defaults, equal = {}, {}
        if ours.status == "timed":
            defaults = self.at_defaults(ours.seconds)
            if self.workload.equal_target and self.options.equal_accuracy:
                equal = self.at_equal_accuracy(ours.seconds, defaults)
        return {
            "riata": asdict(ours),
            "peers": {name: asdict(timing) for name, timing in defaults.items()},
            "equal": {name: asdict(timing) for name, timing in equal.items()},
        }

    def time(self, name, cap, **how):
        timing, answer = self._time(name, cap, **how)
        if answer is not None and timing.status == "timed":
            self._scored.append((timing, self.scorer.score(answer)))
            for scored, objectives in self._scored:  # The best known may have moved.
                scored.excess = self.scorer.excess(objectives)
        return timing

    def at_defaults(self, ours):
        # Long enough to show 30 times where that is cheap, and always to settle the target.
        needed = 1.2 * max(1, self.workload.target or 1) * ours
        cap = self.options.patience * max(1, min(30 * ours, 6), needed)
        if self.workload.once or self.workload.suite == "big":
            cap *= 2  # A cap is only worth having if it says more than "no slower".
        timings = {}
        for name in self.workload.peers:
            if self.options.peers is None or name in self.options.peers:
                timings[name] = timing = self.time(name, cap)
                if timing.status == "timed":
                    cap = min(cap, _with_margin(timing.seconds))
        return timings

    def at_equal_accuracy(self, ours, defaults):
        needed = 1.2 * self.workload.equal_target * ours
        cap = self.options.patience * max(0.5, min(10 * ours, 2), needed)
        ran = {name: run for name, run in defaults.items() if run.status in ("timed", "capped")}
        timings = {}
        for name in sorted(ran, key=lambda name: (not _accurate(ran[name]), ran[name].seconds)):
            timings[name] = timing = self._tighten(name, ran[name], cap)
            if _accurate(timing):
                cap = min(cap, _with_margin(timing.seconds))
        return timings

    def _tighten(self, name, timing, cap):
        """The peer's first accurate run, or a lower bound on its time, or its tightest run."""
        tolerance = PEERS[name].tolerance
        for _ in range(_TIGHTENINGS):
            if _accurate(timing) or timing.status not in ("timed", "capped"):
                break
            if timing.seconds >= cap:
                return Timing("capped", timing.seconds, tolerance=timing.tolerance)
            if timing.status == "timed":
                # Excess falls roughly with the tolerance. Small steps avoid overshooting.
                tolerance *= min(0.3, max(0.01, 0.5 * ACCURACY / timing.excess))
            timing = self.time(name, cap, tolerance=tolerance, repeat=False)
        if _accurate(timing) and timing.tolerance and timing.seconds < 0.5:
            again = self.time(name, _OWN_CAP, tolerance=timing.tolerance)
            timing.seconds = min(timing.seconds, again.seconds if _accurate(again) else math.inf)
        return timing


def _accurate(timing):
    return timing.status == "timed" and timing.excess <= ACCURACY


def _with_margin(seconds):
    """A cap that lets through any peer that could beat `seconds` once it is warm."""
    return 1.25 * seconds + 0.1
