import pytest
from programs import execute
from region_programs import Nested

from tapegrad.backends.compiler.cpu.executable import Executable


@pytest.mark.parametrize("seed", range(30))
def test_random_nested_programs(seed):
    Nested(seed).check(lambda plan, inputs: execute(Executable(plan), inputs))
