"""Times one peer, in its own environment, on each problem named on standard input.

It speaks lines that start with "@": ready or absent, then for each request started (with the
process to end at the cap), finished (the first run), timed or failed, and done.
Each request runs in a fork, so that a cap costs neither a new import nor a new compilation.
"""

import ctypes
import gc
import os
import resource
import sys
import time
import warnings
from importlib import import_module
from math import nan
from pathlib import Path

from benchmarks.problem import Answer, Problem

# Repeat a run for this many seconds; and up to three times while that takes under a second.
_REPEAT_SECONDS = 0.1
# Past this, loading cached kernels is a small part of a first run.
_LONG_SECONDS = 3


def say(*words):
    print("\n@" + " ".join(map(str, words)).replace("\n", " "), flush=True)


def _resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def _run_once(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _run_watched(call):
    """Seconds, the result, and the peak resident bytes beyond those held before (Linux only)."""
    if sys.platform != "linux":
        return *_run_once(call), nan
    ctypes.CDLL(None).malloc_trim(0)  # Or freed pages, used again, would go uncounted.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _resident("VmRSS")
    return *_run_once(call), _resident("VmHWM") - before


def _run_warm(peer, call):
    """A second run, unless the first was long and is known to have compiled nothing."""
    if hasattr(peer, "announce_compilation"):
        compilations = []
        with peer.announce_compilation(lambda: compilations.append(True)):
            first = _run_watched(call)
        if first[0] > _LONG_SECONDS and not compilations:
            return first
    else:
        call()
    return _run_watched(call)


def _repeated(call, times):
    """The best time, after as many further runs as are cheap."""
    while sum(times) < _REPEAT_SECONDS or (len(times) < 3 and sum(times) < 1):
        times.append(_run_once(call)[0])
    return min(times)


def _on_one_core(call):
    """Riata, and any command that it starts, take their cores from this thread's (Linux only)."""
    if not hasattr(os, "sched_setaffinity"):
        return nan
    from threadpoolctl import threadpool_limits  # The peers' environments may lack it.

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with threadpool_limits(1):
            return _repeated(call, [])
    finally:
        os.sched_setaffinity(0, cores)


def measure(peer, problem, tolerance, repeat, warm_up):
    task = getattr(peer, problem.task)
    call, read = task(problem, tolerance) if tolerance else task(problem)
    say("started", os.getpid())
    seconds, result, memory = _run_warm(peer, call) if warm_up else _run_watched(call)
    say("finished")
    seconds = _repeated(call, [seconds]) if repeat else seconds
    if problem.task == "command":
        unit = 1 if sys.platform == "darwin" else 1024
        memory = unit * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    answer = read(result) if read else nan
    if isinstance(answer, Answer):
        answer.write(problem.folder)
        answer = answer.violation
    del result
    alone = _on_one_core(call) if repeat and problem.contender == "riata" else nan
    say("timed", seconds, memory, answer, alone)


def attempt(function, *arguments):
    try:
        function(*arguments)
    except NotImplementedError:
        say("unsupported")
    except Exception as error:
        say("failed", type(error).__name__, error)


def serve(name):
    try:
        peer = import_module(f"benchmarks.peers.{name}")
    except ImportError as error:
        return say("absent", error)
    warnings.simplefilter("ignore")  # Convergence is judged by the score.
    gc.freeze()  # Keeps a fork's collector from copying every page of the imports.
    say("ready")
    for line in sys.stdin:
        folder, contender, tolerance, repeat, warm_up = line.rstrip("\n").split("\t")
        problem = Problem(folder)
        problem.contender = contender
        request = measure, peer, problem, float(tolerance), int(repeat), int(warm_up)
        if hasattr(peer, "compile_for"):
            attempt(peer.compile_for, problem)
        if getattr(peer, "IN_PROCESS", False):
            attempt(*request)
        elif child := os.fork():
            os.waitpid(child, 0)
        else:
            try:
                attempt(*request)
            finally:
                os._exit(0)
        del problem, request
        say("done")
    return None


if __name__ == "__main__":
    serve(sys.argv[1])
