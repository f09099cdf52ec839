"""Fits beside each other, after a fork, and under Ctrl-C."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import riata
from riata.support.progress import watch
from riata.support.threads import checkpoint, parallel_map, thread_count, thread_limit

SETUP = """
import numpy as np, riata
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3000))
y = X[:, 0] + rng.normal(size=300)
"""


def run(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def test_fits_from_several_threads_agree_and_restore_blas():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(150, 4000)), rng.normal(size=150)
    expected = riata.path(X, y).coefs
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        for coefs in pool.map(lambda _: riata.path(X, y).coefs, range(8)):
            assert_allclose(coefs, expected, atol=1e-10)
    assert [library["num_threads"] for library in threadpool_info()] == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits():
    child = run(f"""{SETUP}
import os
expected = riata.path(X, y).coefs
if os.fork() == 0:
    os._exit(0 if (riata.path(X, y).coefs == expected).all() else 1)
print(os.wait()[1])
""")
    assert child.communicate(timeout=200)[0] == "0\n"


def test_two_processes_compile_into_one_cache(tmp_path):
    code = "import riata; print(riata.solve([[0], [2]], [0, 4], 1).coef[0].round(12))"
    children = [run(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [child.communicate(timeout=200)[0] for child in children] == ["1.0\n"] * 2
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)).communicate(timeout=200)[0] == "1.0\n"


def test_importing_loads_nothing_heavy_and_changes_nothing():
    code = "import os, sys; before = dict(os.environ); import riata\n"
    code += "print({'numpy', 'numba', 'polars'} & set(sys.modules), dict(os.environ) == before)"
    assert run(code).communicate(timeout=60)[0] == "set() True\n"


@pytest.mark.skipif(thread_count() < 2 or os.name == "nt", reason="needs two cores and signals")
def test_ctrl_c_ends_every_task(request):
    started, ended = threading.Barrier(2, timeout=60), []

    def spin(task):
        started.wait()
        try:
            if task == 0:
                time.sleep(0.1)  # Let the caller finish handing out the tasks.
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while True:
                checkpoint()
        finally:
            ended.append(task)

    if threading.current_thread() is threading.main_thread():
        # A shell's background job starts with Ctrl-C ignored.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
        with thread_limit(2), pytest.raises(KeyboardInterrupt):
            parallel_map(spin, range(2))
        assert sorted(ended) == [0, 1]
    else:
        pytest.skip("signals reach only the main thread")


def test_cross_validation_reports_progress():
    rng, reports = np.random.default_rng(0), []
    with watch(lambda *report: reports.append(report)):
        riata.cross_validate(rng.normal(size=(30, 3)), rng.normal(size=30), 3, [0.1])
    assert reports == [("Cross-validation", done, 3) for done in (1, 2, 3)]
