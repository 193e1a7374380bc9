"""Random Python programs give the same results, state and text compiled as they do eagerly, call after call."""

import pytest
from cells import assert_same, story
from python_programs import CALLS, PythonProgram

import tapegrad as tg

SEEDS = range(60)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed):
    program = PythonProgram(seed)
    print(program.cells[-1])  # pytest shows it if the test fails
    _, want = story(program.cells, CALLS, compiled=False)
    try:
        _, got = story(program.cells, CALLS, compiled=True)
    except tg.TraceError:
        if not program.refusable:
            raise
    else:
        assert_same(got, want, tolerance=1e-6)


def test_a_seed_gives_one_program():
    assert PythonProgram(1).cells == PythonProgram(1).cells != PythonProgram(2).cells


def test_the_programs_cover_python_and_few_may_be_refused():
    programs = [PythonProgram(seed) for seed in SEEDS]
    text = "\n".join(program.cells[-1] for program in programs if not program.refusable)
    words = ["while", "zip", "enumerate", "elif", "break", "continue", "max(", "print", "logging", "random", "append"]
    assert [word for word in words if word not in text] == []
    assert sum(bool(program.refusable) for program in programs) < len(programs) / 5
