"""Starts each peer's worker, asks it for timings, and ends a run that passes its cap."""

import select
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from math import nan

import psutil

from benchmarks import ROOT

# Allowed for whatever is not a capped run: imports, compilation, loading, repeats.
_SETUP_SECONDS = 300


@dataclass(frozen=True)
class Peer:
    module: str
    tolerance: float | None = None  # its default, where it has one to tighten
    environment: str = ""  # a folder of .peers/; by default, this Python

    def command(self):
        programs = ROOT / ".peers" / self.environment / "bin"
        if self.environment == "R":
            rscript = shutil.which("Rscript", path=programs) or "Rscript"
            return [rscript, ROOT / "benchmarks" / "peers" / f"{self.module}.R"]
        python = programs / "python" if self.environment else sys.executable
        return [python, "-m", "benchmarks.worker", self.module]


PEERS = {
    "riata": Peer("riata"),
    "scikit-learn": Peer("sklearn", 1e-4),
    "celer": Peer("celer", 1e-6),
    "skglm": Peer("skglm", 1e-4),
    "glum": Peer("glum", 1e-4),
    "adelie": Peer("adelie", 1e-7, "adelie"),
    "glmnet": Peer("glmnet", 1e-7, "R"),
    "dask-ml": Peer("dask_ml", environment="cluster"),
    "spark": Peer("spark", environment="cluster"),
    "numpy": Peer("numpy"),
    "read+gram": Peer("shell"),
}


@dataclass
class Timing:
    status: str  # timed, capped (`seconds` is then a lower bound), absent, unsupported or failed
    seconds: float = nan
    memory: float = nan
    violation: float = nan
    one_core: float = nan  # Riata's seconds when it is held to one
    excess: float = nan
    tolerance: float | None = None
    note: str = ""


def _end(process_id):
    """End a process of ours with all that it started."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process_id)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Worker:
    def __init__(self, peer, log):
        self.peer, self.log = peer, log
        self.process, self.absent = None, ""

    def time(self, folder, name, cap, tolerance=None, repeat=True, warm_up=False):
        if self.process is None and not self.absent:
            self._start()
        if self.absent:
            return Timing("absent", note=self.absent)
        request = [folder, name, tolerance or 0, int(repeat), int(warm_up)]
        self.process.stdin.write(("\t".join(map(str, request)) + "\n").encode())
        timing, running = Timing("failed", note="the process ended"), None
        while True:
            word, rest = self._hear(cap if running else _SETUP_SECONDS)
            if word == "silent" and running:
                timing = Timing("capped", cap, tolerance=tolerance)
                _end(running)
            elif word == "timed":
                timing = Timing(word, *map(float, rest.split()), tolerance=tolerance)
            elif word in ("failed", "unsupported"):
                timing = Timing(word, note=rest[:300])
            elif word in ("silent", "ended"):
                self.close()
                return timing
            elif word == "done":
                return timing
            running = int(rest) if word == "started" else None

    def close(self):
        if self.process is not None:
            with self.process:
                _end(self.process.pid)
            self.process = None

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
        try:
            self.process = subprocess.Popen(self.peer.command(), cwd=ROOT, bufsize=0, **pipes)
        except FileNotFoundError:
            self.absent = "not installed"
            return
        word, reason = self._hear(_SETUP_SECONDS)
        if word != "ready":
            self.absent = reason or "it did not start"
            self.close()

    def _hear(self, seconds):
        """The next message; "silent" if none comes in time, and "ended" if none can."""
        deadline = time.monotonic() + seconds
        while select.select([self.process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            if not (line := self.process.stdout.readline().decode(errors="replace")):
                return "ended", ""
            if line.startswith("@"):
                word, _, rest = line[1:].strip().partition(" ")
                return word, rest
        return "silent", ""
