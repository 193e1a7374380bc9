"""Native loops and branches against an interpreter."""

import functools

import numpy as np
import pytest
from processors import TARGETS, assembly, every_other_processor
from programs import Program, execute, graph_of, run_on_cpu
from region_programs import Nested
from regions import branch, interpret, loop

from tapegrad import backends
from tapegrad.backends.compiler.cpu import control_code, phases, stages
from tapegrad.backends.compiler.cpu.callbacks import Needs
from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.cpu.layout import Layout
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Module
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan

pytestmark = pytest.mark.usefixtures("indexed_symbols")


def run(plan, inputs, target=None):
    return execute(Executable(plan, target), inputs)


@pytest.mark.parametrize("seed", range(20))
def test_random_nested_programs(seed):
    target = list(TARGETS.values())[seed % len(TARGETS)]
    Nested(seed).check(lambda plan, inputs: run(plan, inputs, target))


@pytest.mark.parametrize("seed", range(24, 32))
def test_random_nested_programs_on_three_threads(seed, monkeypatch):
    monkeypatch.setattr(phases, "_SMALL", 10)
    monkeypatch.setattr(phases, "PER_THREAD", 1)
    backends.set_num_threads(3)
    try:
        Nested(seed).check(run)
    finally:
        backends.set_num_threads(None)


@pytest.mark.parametrize("seed", range(32, 38))
def test_random_nested_programs_in_short_stretches_with_few_tiny_kernels(seed, monkeypatch):
    monkeypatch.setattr(control_code, "WORK_BETWEEN_LOOKS", 1)
    monkeypatch.setattr(stages, "_MOST_TINY_STEPS", 50)
    Nested(seed).check(run)


@every_other_processor
def test_the_code_compiles_for_other_processors(other):
    for graph in lower(Nested(3).graph), InALoop(3).graph():
        module, layout = Module(other), Layout(plan(graph), 1, other)
        for kernel in layout.inside:
            module.define(functools.partial(control_code.emit_series, layout, [kernel], Needs(), ()), INT64, INT64)
        assert "ret" in assembly(module)


class InALoop(Program):
    """All the primitives, on tiny arrays, in a loop whose carries start as the inputs."""

    def makers(self):
        self.lengths = self.random.choices([1, 2, 3, 4, 5], k=3)
        return super().makers()

    def graph(self):
        def function(xp, *inputs):
            def body(position, *rows):
                values = []
                for line, operands in self.lines:
                    values.append(rows[operands] if line is None else line(xp, *(values[i] for i in operands)))
                return [values[i] for i in (*self.replacements.values(), *self.outputs)]

            stacks = [xp.concatenate([x[None]] * 2, 0) for x in inputs]
            return tuple(x[1] for x in loop(xp, body, [], stacks, count=2))

        return lower(graph_of(function, *self.inputs, replacing=self.replacements))


@pytest.mark.parametrize("seed", range(30))
def test_tiny_kernels_give_what_numpy_does(seed):
    InALoop(seed).check(run)


def test_adding_zero_still_clears_the_sign_of_zero():
    graph = graph_of(lambda xp, x: loop(xp, lambda i, y: [-y + 0.0], [x], count=3)[0], np.zeros(2))
    assert not np.signbit(run_on_cpu(graph, np.zeros(2))[0]).any()


def test_a_negation_that_a_sum_absorbs_changes_no_bit():
    def function(xp, a, b):
        return tuple(loop(xp, lambda i, a, b: [-a * b + a, b / -a + -b, -a * -b, -a + 0.0], [], [a, b], count=49))

    numbers = [0.0, -0.0, 1.0, -1.0, 0.1, 1e-320, np.inf]
    a, b = np.repeat(numbers, 7), np.tile(numbers, 7)
    graph = graph_of(function, a, b)
    for got, want in zip(run_on_cpu(graph, a, b), interpret(graph, a, b), strict=True):
        np.testing.assert_array_equal(got, want)
        assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


@pytest.mark.parametrize("count", [1, 4, 11])
def test_functions_that_wait_for_later_passes(count):
    """The same logarithm is wanted before a branch and inside it, and a row depends on a sine."""

    def function(xp, x):
        def body(i, y, total):
            total = total + xp.log(y)
            (step,) = branch(xp, i % 3 == 0, lambda: [xp.log(y)], lambda: [y])
            return [y + step, total, xp.sin(y) * 2]

        return tuple(loop(xp, body, [x, x], count=count, reverse=True))

    graph = graph_of(function, np.array(2.0))
    for got, want in zip(run_on_cpu(graph, np.array(2.0)), interpret(graph, np.array(2.0)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-13)


def test_a_large_body_is_shared_among_threads():
    x = np.linspace(0, 1, 50_000)
    graph = graph_of(lambda xp, x: loop(xp, lambda i, y: [xp.tanh(y[::-1]) + x], [x], count=3)[0], x)
    backends.set_num_threads(2)
    try:
        executable = Executable(plan(lower(graph)))
    finally:
        backends.set_num_threads(None)
    assert executable.threads == 2
    np.testing.assert_allclose(execute(executable, [x])[1], interpret(graph, x)[0], rtol=1e-14)


def test_a_tiny_body_calls_nothing_and_gathers_its_functions_into_vectors(monkeypatch):
    def body(xp, y):
        return xp.concatenate([xp.exp(y)[1:], (y[0] * y[1])[None]], 0) / 4

    x, texts = np.arange(3.0), []
    library = Module.__str__
    monkeypatch.setattr(Module, "__str__", lambda self: texts.append(library(self)) or texts[-1])
    graph = graph_of(lambda xp, x: loop(xp, lambda i, y: [body(xp, y)], [x], count=9)[0], x)
    np.testing.assert_allclose(run_on_cpu(graph, x)[0], interpret(graph, x)[0], rtol=1e-14)
    (text,) = [text for text in texts if "fmuladd" in text]
    assert "call void" not in text.replace("call void @llvm.masked.store", "")  # which is one instruction
    assert "fmuladd.f64" not in text
