import subprocess
import sys

import pytest

from tapegrad import backends


def test_an_unknown_backend_is_refused_and_changes_nothing():
    before = backends.current()
    with pytest.raises(ValueError, match=r"unknown backend or device 'tpu'.*'numpy'"):
        backends.use("tpu")
    assert backends.current() == before


def test_cpu_names_the_numpy_backend():
    with backends.using("cpu"):
        assert backends.current() == "numpy"
    assert "numpy" in backends.available()


def test_the_thread_count_can_be_set_and_restored():
    default = backends.get_num_threads()
    backends.set_num_threads(default + 1)
    assert backends.get_num_threads() == default + 1
    backends.set_num_threads(None)
    assert backends.get_num_threads() == default
    with pytest.raises(ValueError, match="1 or more"):
        backends.set_num_threads(0)


def test_importing_loads_nothing_heavy():
    code = "import sys, tapegrad; print(*{'llvmlite', 'platformdirs', 'scipy', 'cupy'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
