"""Stacks that grow, and the memory that they may take."""

import sys
import tracemalloc

import numpy as np
import pytest
from programs import execute, graph_of
from regions import loop

from tapegrad.backends.compiler.cpu import free_memory, growing
from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan

ROW, MIB = np.ones(128), 1 << 20  # a row takes 1 KiB


@pytest.fixture
def total():
    """Stacks so many multiples of a row, and then adds them up."""

    def function(xp, row, rows):
        def body(i, goes_on, count):
            return [count + 1 < rows, count + 1, row * i, i % 2 == 0]

        _, count, *stacks = loop(xp, body, [rows > 0, rows * 0], count=Count.WHILE)
        return loop(xp, lambda i, y, x, is_even: [y + x + is_even], [row * 0], stacks, count=count, reverse=True)[0]

    executable = Executable(plan(lower(graph_of(function, ROW, np.array(0)))))
    return lambda rows: execute(executable, [ROW, np.array(rows)])[2][0]


@pytest.fixture
def held():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


def test_stacks_of_any_length(total):
    for rows in 0, 1, 5000, 16, 17, 60_000, 3:
        assert total(rows) == rows * (rows - 1) // 2 + (rows + 1) // 2


def test_small_stacks_are_kept_and_large_ones_are_not(total, held, monkeypatch):
    total(30_000)
    assert held() < MIB
    total(2000)
    monkeypatch.setattr(growing, "require_memory", None)  # so they cannot grow
    assert total(2000) == 2_000_000


def test_an_endless_loop_stops_when_the_machine_has_no_more(total, held, monkeypatch):
    monkeypatch.setattr(free_memory, "_UNCHECKED_BYTES", MIB)
    monkeypatch.setattr(free_memory, "_limits", lambda: [25 * MIB - held()])
    with pytest.raises(MemoryError, match="the values that a loop keeps would take") as caught:
        total(2**62)
    assert caught.traceback and held() < MIB
    assert total(2) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_an_endless_loop_stops_at_the_limit_on_address_space(total):
    import resource

    limits, size = (
        resource.getrlimit(resource.RLIMIT_AS),
        free_memory._figure(free_memory.Path("/proc/self/status"), "VmSize"),
    )
    resource.setrlimit(resource.RLIMIT_AS, (1024 * size + 100 * MIB, limits[1]))
    try:
        with pytest.raises(MemoryError):
            total(2**62)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert total(2) == 2


@pytest.mark.parametrize(
    "group",
    [
        {
            "proc/self/cgroup": "0::/a/b",
            "a/b/memory.max": "max",
            "a/memory.max": 500 * MIB,
            "a/memory.current": 450 * MIB,
            "a/memory.stat": f"inactive_file {50 * MIB}",
        },
        {
            "proc/self/cgroup": "5:cpu:/\n4:memory:/c",
            "memory/memory.limit_in_bytes": 300 * MIB,
            "memory/memory.usage_in_bytes": 200 * MIB,
            "memory/memory.stat": "",
        },
        {"proc/meminfo": "MemTotal: 900000 kB\nMemAvailable:   102400 kB"},
    ],
)
def test_the_tightest_limit_counts(group, tmp_path, monkeypatch):
    for name, text in {"proc/meminfo": "MemAvailable: 9000000 kB", **group}.items():
        path = tmp_path / ("" if name.startswith("proc") else "sys/fs/cgroup") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(text))
    monkeypatch.setattr(free_memory, "_ROOT", tmp_path)
    free_memory.require_memory(40 * MIB, "this")
    with pytest.raises(MemoryError, match="this would take 60 MiB more, and only 100 MiB are free"):
        free_memory.require_memory(60 * MIB, "this")
