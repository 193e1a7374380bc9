"""Loops and branches. The host drives large ones, and a small one runs inside one kernel."""

import gc
import signal
import weakref

import numpy as np
import pytest
from gpu import standin
from gpu.support import execute, in_both_orders
from programs import graph_of
from region_programs import Nested
from regions import branch, interpret, loop
from tangles import Tangle, agrees

import tapegrad as tg
from tapegrad.backends.arrays.switch import resolve
from tapegrad.backends.compiler.cuda import adapt, launches, residents
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.compiler.targets import compile_plan


@pytest.fixture
def few_threads(monkeypatch):
    """The stand-in runs each thread of a block in turn."""
    monkeypatch.setattr(launches, "THREADS", 4)


@pytest.fixture
def on_the_host(monkeypatch):
    monkeypatch.setattr(residents.Resident, "pays", lambda resident: False)


@pytest.fixture(params=["on the host", "in a kernel"])
def either_way(request, few_threads, monkeypatch):
    """A kernel makes three passes at a launch, so that even a short loop must take up where it left off."""
    monkeypatch.setattr(residents.Resident, "pays", lambda resident: request.param == "in a kernel")
    monkeypatch.setattr(residents.Resident, "stride", lambda *arguments: 3)


def compiled(graph):
    return compile_plan(plan(lower(graph, "cuda")), "cuda")


def test_random_nested_programs(gpu, first_seed):
    for seed in range(first_seed, first_seed + 2):
        program = Nested(seed, steps=5)
        for slots in in_both_orders(gpu, plan(lower(program.graph, "cuda")), program.inputs, volatile={0, 2}):
            program.check(lambda plan, inputs, slots=slots: slots)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.quick(seed=range(3))
def test_random_programs_on_rows_that_blocks_can_share(gpu, either_way, seed):
    program = Nested(seed, shapes=[(), (40,), (40,), (40, 3)], steps=3)
    for slots in in_both_orders(gpu, plan(lower(program.graph, "cuda")), program.inputs):
        program.check(lambda plan, inputs, slots=slots: slots)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.quick(seed=range(3))
def test_random_programs_that_may_fail(gpu, either_way, seed):
    tangle = Tangle(seed)
    agrees(
        lambda: [x for i, x in enumerate(execute(compiled(tangle.graph), tangle.inputs)) if i not in (0, 2)],
        tangle.graph,
        *tangle.inputs,
    )


@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 8])
def test_large_carries_that_change_places(gpu, either_way, count):
    def function(xp, a, b, count):
        def body(i, old, new):
            return [new, xp.getitem(new, (slice(None, None, -1),)) - 2 * old]

        return tuple(loop(xp, body, [a, b], count=count))

    inputs = np.arange(100.0), np.ones(100), np.array(count)
    graph = graph_of(function, *inputs)
    agrees(lambda: execute(compiled(graph), inputs)[3:], graph, *inputs)


@pytest.mark.parametrize(("unrolled", "bundled", "most_graphs"), [(2000, 200, 1), (0, 60, 16), (0, 0, 52)])
def test_a_counted_loop_needs_no_wait_or_upload(device, few_threads, monkeypatch, unrolled, bundled, most_graphs):
    def function(xp, h, rows, labels, weight):
        def body(i, h, row, label):
            h = xp.sign(xp.matmul(row, weight) + xp.getitem(h, (label,)))
            return [h, h]

        return tuple(loop(xp, body, [h], [rows, labels], count=len(inputs[1]), reverse=True))

    monkeypatch.setattr(adapt, "SMALL_PRODUCT", 0)
    monkeypatch.setattr("tapegrad.backends.compiler.cuda.capturing.MOST_UNROLLED", unrolled)
    monkeypatch.setattr("tapegrad.backends.compiler.cuda.capturing.MOST_BUNDLED", bundled)
    random = np.random.default_rng(0)
    inputs = [
        random.integers(-3, 4, shape).astype(kind)
        for shape, kind in [((4, 3), float), ((50, 4, 3), float), (50, int), ((3, 3), float)]
    ]
    graph = graph_of(function, *inputs)
    executable, xp = compiled(graph), resolve("cupy")
    items = (*map(xp.asarray, inputs), *[xp.empty(*x.type) for x in graph.results])
    executable.finish(0, items)
    device.counts.clear()
    executable.finish(0, items)
    counts = {name: device.counts[name] for name in ("gemm", "upload", "wait", "capture", "eager")}
    assert counts == {"gemm": 50, "upload": 0, "wait": 0, "capture": 0, "eager": 0}
    assert device.counts["graph"] <= most_graphs
    agrees(lambda: [x.get() for x in items[4:]], graph, *inputs)


def after_a_failure(function, inputs, error, match=None):
    """The first input, which the function's first result would have replaced. The program must still work."""
    executable, xp = compiled(graph_of(function, *inputs, replacing=[0])), resolve("cupy")
    items = tuple(map(xp.asarray, inputs))
    with pytest.raises(error, match=match):
        executable.finish(0, items)
    np.testing.assert_array_equal(items[0].get(), inputs[0])
    return executable


@pytest.mark.parametrize(("first", "second", "message"), [(5, 2, "second 12"), (2, 2, "first 12"), (2, 5, "first 12")])
def test_the_error_is_that_of_the_first_check_to_fail(gpu, either_way, first, second, message):
    def function(xp, weight, a, b):
        def body(i, weight, a, b):
            xp.check_range(a, 0, 9, "first {}")
            branch(xp, i > 0, lambda: [xp.check_range(b, 0, 9, "second {}")], lambda: [b])
            return [xp.setitem(weight, 7, (i % 4,))]

        return loop(xp, body, [weight], [a, b], count=8)[0]

    places = np.arange(8)
    inputs = np.zeros(4), *[places + 10 * (places >= start) for start in (first, second)]
    executable = after_a_failure(function, inputs, IndexError, message)
    assert (execute(executable, (np.zeros(4), places, places))[0] == 7).all()


def test_a_bad_index_stops_a_loop_that_would_never_end(gpu, either_way):
    def function(xp, x):
        return loop(xp, lambda i, flag, x: [xp.getitem(x, (i,)) > 0, x + 1], [np.True_, x], count=Count.WHILE)[1]

    after_a_failure(function, [np.ones(3)], IndexError, "index 3")


def test_an_error_of_a_host_call_changes_nothing(gpu, few_threads):
    def invert(x):
        return np.linalg.inv(x)

    def function(xp, total, rows):
        return loop(
            xp, lambda i, x, row: [x + xp.host_call(invert, [row], row.shape, row.dtype)], [total], [rows], count=3
        )[0]

    rows = np.eye(2) * np.array([1.0, 2, 0])[:, None, None]
    after_a_failure(function, [np.ones((2, 2)), rows], np.linalg.LinAlgError)


def there_and_back(xp, x, limit):
    def forward(i, flag, count, x):
        return [count + 1 != limit, count + 1, x + 1, x]

    _, count, last, stack = loop(xp, forward, [np.True_, np.int64(0), x], count=Count.WHILE)
    return loop(xp, lambda i, total, row: [total + row * i], [last], [stack], count=count, reverse=True)[0]


def test_a_stack_keeps_its_rows_as_it_grows(gpu, either_way):
    inputs = np.arange(1000.0), np.array(40)
    graph = graph_of(there_and_back, *inputs)
    np.testing.assert_array_equal(execute(compiled(graph), inputs)[2], interpret(graph, *inputs)[0])


def test_a_stack_that_outgrows_the_memory_changes_nothing_and_is_freed(device, either_way, monkeypatch):
    allocate, stacks = device.allocate, []

    def scarce(shape, dtype):
        if np.prod(shape) > 200_000:
            raise standin.device.OutOfMemoryError
        memory = allocate(shape, dtype)
        stacks.extend([weakref.ref(memory)] * (memory.size > 60_000))
        return memory

    monkeypatch.setattr(device, "allocate", scarce)
    executable = after_a_failure(there_and_back, [np.arange(1000.0), np.array(-1)], MemoryError)
    gc.collect()
    assert len(stacks) > 2 and not any(stack() is not None for stack in stacks)
    assert execute(executable, [np.zeros(1000), np.array(3)])[0][0] == 8


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer that sends a signal")
@pytest.mark.parametrize("count", [Count.WHILE, 2**60])
@pytest.mark.parametrize("in_a_kernel", [False, True])
def test_ctrl_c_stops_an_endless_loop_and_changes_nothing(gpu, few_threads, monkeypatch, count, in_a_kernel):
    monkeypatch.setattr(residents.Resident, "pays", lambda resident: in_a_kernel)

    def function(xp, x):
        return loop(xp, lambda i, flag, x: [i >= 0, x + 1], [np.True_, x], count=count)[1]

    executable, items = compiled(graph_of(function, np.ones(3), replacing=[0])), (resolve("cupy").asarray(np.ones(3)),)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            executable.finish(0, items)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert (items[0].get() == 1).all()


def test_a_long_loop_does_not_queue_more_than_ctrl_c_can_wait_for(device, few_threads, on_the_host, monkeypatch):
    executable = compiled(graph_of(lambda xp, x: loop(xp, lambda i, x: [x + 1], [x], count=100)[0], np.ones(3)))
    monkeypatch.setattr("tapegrad.backends.compiler.cuda.capturing.MOST_QUEUED_WORK", 10**7)
    device.counts.clear()
    assert (execute(executable, [np.ones(3)])[1] == 101).all()
    assert 10 <= device.counts["wait"] < 25


def simulate(x, rows):
    def step(h, row):
        h = tg.cond(h.sum() > 1, lambda: tg.tanh(h * row), lambda: h + tg.sort(row))
        return h, tg.linalg.solve(tg.eye(3, device=x.device) * 4 + h, row)

    h, outputs = tg.scan(step, x, rows)
    h = tg.while_loop(lambda h: (h * h).sum() < 50, lambda h: h * 1.5 + x.abs(), h)
    return tg.fori_loop(0, 3, lambda i, total: total + outputs[i].sum() * h[i], h.sum())


def test_gradients_through_loops_and_branches_are_the_cpus(gpu, few_threads):
    function, random = tg.value_and_grad(simulate), np.random.default_rng(0)
    arrays = random.random(3), random.random((5, 3))
    expected = function(*map(tg.tensor, arrays))
    for ours, theirs in zip(tg.jit(function)(*[tg.tensor(x, device="cuda") for x in arrays]), expected):
        assert ours.device == "cuda"
        np.testing.assert_allclose(ours.to("cpu").numpy(), theirs.numpy(), 1e-10)
