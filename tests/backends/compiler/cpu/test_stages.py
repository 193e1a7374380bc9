"""Which kernels outside loops share a function."""

import numpy as np
from programs import execute, nodes_of

from tapegrad.backends.compiler.cpu import stages
from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.plan import plan


def lengths_of_series(rounds):
    """Each round makes a kernel, since it reads the one before backwards."""

    def function(xp, x):
        for _ in range(rounds):
            x = xp.getitem(x + 1, (slice(None, None, -1),))
        return x * 2

    x = np.arange(5.0)
    executable = Executable(plan(nodes_of(function, x)))
    np.testing.assert_array_equal(execute(executable, [x])[1], 2 * (x + rounds))
    return [len(series) for stage in stages.make_stages(executable.phases) for series in stage[0]]


def test_a_run_of_tiny_kernels_is_joined():
    assert lengths_of_series(20) == [21]
    assert lengths_of_series(2) == [1] * 3


def test_values_pass_from_one_series_to_the_next(monkeypatch):
    monkeypatch.setattr(stages, "_LONGEST_SERIES", 100)
    assert len(lengths_of_series(20)) == 5


def test_a_long_program_shares_the_code_of_its_kernels_instead(monkeypatch):
    monkeypatch.setattr(stages, "_MOST_JOINED", 100)
    assert lengths_of_series(20) == [1] * 21
