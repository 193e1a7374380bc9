"""Random Python programs give the same results, state and text compiled as they do eagerly, call after call."""

import pytest
from cells import assert_same, story
from python_programs import CALLS, PythonProgram

import tapegrad as tg

SEEDS = range(60)


@pytest.mark.filterwarnings("ignore:jit. .* has been compiled")  # the calls change much state on purpose
@pytest.mark.quick(seed=range(12))
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed):
    program = PythonProgram(seed)
    print(program.cells[-1])  # pytest shows it if the test fails
    _, want = story(program.cells, CALLS, compiled=False)
    try:
        _, got = story(program.cells, CALLS, compiled=True)
    except tg.TraceError as error:
        if not any(words in str(error) for words in program.refusals):
            raise
    else:
        assert_same(got, want, tolerance=1e-6)


def test_a_seed_gives_one_program():
    assert PythonProgram(1).cells == PythonProgram(1).cells != PythonProgram(2).cells


def test_the_programs_cover_python_and_most_may_not_be_refused():
    programs = [PythonProgram(seed) for seed in SEEDS]
    text = "\n".join(program.cells[-1] for program in programs)
    words = ["while", "zip", "enumerate", "elif", "break", "continue", "max(", "print", "logging", "random", "append"]
    words += ["wide[mask", "trail[-1]", " + 3]", "n = ", "pair[", "best is None or", "jvp", "no_grad", "u, v = v, u"]
    assert [word for word in words if word not in text] == []
    assert sum(bool(program.refusals) for program in programs) < len(programs) / 3
