"""Limits on threads and memory, forked workers, and a damaged cache of kernels."""

import os
import subprocess
import sys
import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import riata
from riata.support import memory, thread_limits
from riata.support.quota import core_quota, memory_quota
from riata.support.threads import parallel_map, serial_blas, thread_count, thread_limit


def run(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment, timeout=100
    ).stdout


class PerThreadBlas(threading.local):
    num_threads = 8

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.fixture
def eight_cores(monkeypatch):
    library = PerThreadBlas()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(thread_limits, "core_count", lambda: 8)
    monkeypatch.setattr(thread_limits, "_blas", lambda: [library])
    return library


def threads_used():
    return len(set(parallel_map(lambda _: time.sleep(0.005) or threading.get_ident(), range(16))))


def test_a_chosen_limit_holds_and_replaces_the_environment(eight_cores, monkeypatch):
    assert thread_count() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "2,1")
    assert threads_used() <= thread_count() == 2
    for count, expected in ((1, 1), (3, 3), (None, 2), (99, 8)):
        with thread_limit(count):
            assert threads_used() <= thread_count() == expected
    with pytest.raises(riata.InputError, match="threads is 0"), thread_limit(0):
        pass


def test_blas_is_limited_in_each_worker_and_restored(eight_cores):
    assert parallel_map(lambda _: eight_cores.num_threads, range(20)) == [1] * 20
    with serial_blas():
        assert (eight_cores.num_threads, thread_count()) == (1, 8)
    assert eight_cores.num_threads == 8


@pytest.mark.skipif(not threadpool_info(), reason="needs a BLAS that can be limited")
def test_threadpool_limits_are_honoured():
    before = thread_count()
    with threadpool_limits(1):
        assert thread_count() == threads_used() == 1
    assert thread_count() == before


def test_a_joblib_worker_keeps_to_its_share():
    code = "from joblib import Parallel, delayed, parallel_config\n"
    code += "from riata.support.threads import thread_count\n"
    code += "with parallel_config('loky', inner_max_num_threads=1):\n"
    code += "    print(Parallel(2)([delayed(thread_count)()]))"
    assert run("-c", code) == "[1]\n"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "1024"}, (1.5, 1024)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, (float("inf"),) * 2),
        (
            "0::/job/step",
            {"job/cpu.max": "200 100", "job/memory.max": "64", "job/step/memory.max": "99"},
            (2, 64),
        ),
        (
            "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "4096",
            },
            (0.5, 4096),
        ),
    ],
)
def test_the_quota_of_a_container_is_read(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (core_quota(tmp_path), memory_quota(tmp_path)) == expected


@pytest.mark.skipif(os.name == "nt", reason="has no control groups")
def test_a_quota_limits_threads_and_memory(monkeypatch):
    monkeypatch.setattr(thread_limits, "core_quota", lambda: 0.5)
    monkeypatch.setattr(memory, "memory_quota", lambda: 4096)
    assert (thread_count(), memory.physical_memory()) == (1, 4096)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and a list of threads")
def test_a_forked_worker_is_refused_only_once_polars_has_run():
    code = """
import multiprocessing, polars as pl
from riata.support.forks import check_polars_runs
def work():
    return pl.DataFrame({"a": range(9999)}).group_by("a").len().height
def task(early):
    if early:
        work()
    try:
        check_polars_runs()
    except ValueError as error:
        return "spawn" in str(error)
    return work()
def forked(early=False):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(task, [early]).get(30))
forked(), forked(True), work(), forked(), check_polars_runs(), forked()
"""
    assert run("-W", "ignore", "-c", code).split() == ["9999", "9999", "True", "True"]


def test_a_damaged_cache_is_compiled_anew(tmp_path):
    script, cache = tmp_path / "script.py", tmp_path / "cache"
    script.write_text("""
import pathlib, sys
from riata.support.compiled import kernel
def double(x):
    return 2 * x
name = double.__qualname__
def use():
    double.__qualname__ = name
    compiled = kernel(double)
    print(compiled(21), len(compiled.stats.cache_hits))
use()
def zeroed(data):
    return data[:500] + bytes(500) + data[1000:]
for files, damage in [
    ("*.nbi", lambda _: b""), ("*.nbc", lambda data: data[:99]), ("*.nbc", zeroed),
]:
    for file in pathlib.Path(sys.argv[1]).rglob(files):
        file.write_bytes(damage(file.read_bytes()))
    use(), use()
""")
    lines = run(script, cache, NUMBA_CACHE_DIR=str(cache)).splitlines()
    assert lines == ["42 0", *["42 0", "42 1"] * 3]
