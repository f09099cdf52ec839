import os
import subprocess
import sys

_KERNELS = """
from figures import PLACE
from riata.support.compiled import kernel, subroutine

@subroutine
def inner():
    return PLACE

@kernel
def outer():
    return inner()

print(outer())
"""


def test_a_cached_kernel_follows_a_number_from_another_file(tmp_path):
    (tmp_path / "kernels.py").write_text(_KERNELS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for place in (1, 22):
        (tmp_path / "figures.py").write_text(f"PLACE = {place}")
        command = [sys.executable, tmp_path / "kernels.py"]
        assert int(subprocess.check_output(command, env=environment)) == place
    assert list((tmp_path / "cache").rglob("*.nbi"))
