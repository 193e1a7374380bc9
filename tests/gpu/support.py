"""What several of the GPU tests share."""

import functools
import importlib
import sys
from pathlib import Path

import pytest
from op_table import ROWS
from op_table.core_rows import in_float32, tensors, weights_for

import tapegrad as tg
from tapegrad.autograd.jit import launcher, program
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.compiler.cuda.source import Source
from tapegrad.backends.compiler.cuda.translation import CudaProgram
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.compiler.targets import compile_plan

_BATCH = 16
BATCHES = [ROWS[i : i + _BATCH] for i in range(0, len(ROWS), _BATCH)]
every_batch = pytest.mark.parametrize("rows", BATCHES, ids=lambda rows: f"from {rows[0].name}")


def value_and_gradients(function, arguments):
    out = function(*arguments)
    inputs = [x for x in arguments if isinstance(x, tg.Tensor) and x.requires_grad]
    gradients = tg.autograd.grad(out, inputs, weights_for(out), allow_unused=True) if out.requires_grad else ()
    return [x.detach() for x in (out, *gradients) if x is not None]


def cases_of(rows):
    return [(row, sample) for row in rows for sample in (*row.samples, in_float32(row.samples[0]))]


def run_cases(cases, device, wrap=lambda function: function):
    """The value and gradients for each case, and the one function that computed them all."""
    functions = [row.function for row, _ in cases]
    run = wrap(lambda arguments: [value_and_gradients(*pair) for pair in zip(functions, arguments)])
    return run([tensors(sample, requires_grad=True, device=device) for _, sample in cases]), run


def benchmark_module(name):
    folder = str(Path(__file__).parents[2] / "benchmarks")
    sys.path.insert(0, folder)
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(folder)


TRAINING = benchmark_module("worker").TRAINING


class _Planned(Exception):
    pass


def planned(call):
    """The CUDA program for the jitted function that `call()` reaches, with its `levels`. Nothing is compiled or run."""
    levels, add = [], Source.add

    def intercept(plan, device, volatile):
        raise _Planned(CudaProgram(plan, volatile))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(_Planned) as caught:
        patch.setattr(Source, "add", lambda source, level: levels.append(level) or add(source, level))
        patch.setattr(launcher, "lower", lambda graph, device: lower(graph, "cuda"))  # the tensors may be on the CPU
        patch.setattr(launcher, "plan", lambda nodes, joins_loops: plan(nodes))
        patch.setattr(program, "compile_plan", intercept)
        call()
    caught.value.args[0].levels = levels
    return caught.value.args[0]


@functools.cache
def cuda_program(workload):
    step, batches = benchmark_module("engines.with_tapegrad").training_step(TRAINING[workload], jit=True)
    return planned(lambda: step(*batches[0]))


def execute(executable, inputs):
    """All slots after a run on copies of the inputs."""
    xp = resolve("cupy")
    fresh = [xp.empty(slot.shape, slot.dtype) for slot in executable.slots[len(inputs) :]]
    items = (*map(xp.asarray, inputs), *fresh)
    status = executable.run(items)
    items = executable.conform(status, items)
    executable.finish(status, items)
    return [x.get() for x in items]


def in_both_orders(gpu, planned, inputs, volatile=()):
    executable = compile_plan(planned, "cuda", volatile)
    for backwards in (True, False) if gpu else (False,):
        if gpu:
            gpu.backwards = backwards
        yield execute(executable, inputs)
