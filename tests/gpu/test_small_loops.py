"""A small loop runs inside one kernel, and blocks share its examples."""

import numpy as np
import pytest
from gpu.simulations import SIMULATIONS, pendulum, square_root
from gpu.support import planned

import tapegrad as tg
from tapegrad.backends.compiler.cuda import launches, residents
from tapegrad.backends.compiler.cuda.outline import Decision


def loops(function, *arguments):
    return [x for x in planned(lambda: tg.jit(function)(*arguments)).steps if isinstance(x, Decision)]


@pytest.mark.parametrize("name", SIMULATIONS)
def test_the_results_are_the_cpus(gpu, monkeypatch, name):
    monkeypatch.setattr(launches, "THREADS", 8)
    function, shape = SIMULATIONS[name]
    examples, compiled = np.random.default_rng(0).random((43, *shape)), tg.jit(function)
    expected = function(tg.tensor(examples)).numpy()
    for backwards in (True, False):
        if gpu:
            gpu.backwards = backwards
        np.testing.assert_allclose(compiled(tg.tensor(examples, device="cuda")).to("cpu").numpy(), expected, 1e-9)


@pytest.mark.parametrize("name", [name for name in SIMULATIONS if name != "Newton"])
def test_every_example_has_a_thread_and_all_passes_are_one_launch(name):
    function, shape = SIMULATIONS[name]
    found = loops(function, tg.ones(20_000, *shape))
    assert found and all(loop.stride == 30 and loop.runs == 1 for loop in found)
    assert all(loop.regions[0][-1].blocks * loop.regions[0][-1].threads >= 20_000 for loop in found)


def test_a_large_loop_whose_rows_need_each_other_is_not_left_to_one_block():
    def heat(u):
        return tg.fori_loop(0, 50, lambda i, u: u + 0.1 * (tg.roll(u, 1) + tg.roll(u, -1) - 2 * u), u)

    def normalised(u):
        return tg.fori_loop(0, 50, lambda i, u: u / (u * u).sum() + 1, u)

    for function in (heat, normalised):
        assert [loops(function, tg.ones(size))[0].stride for size in (200, 200_000)] == [50, None]


def test_a_huge_body_keeps_its_launches_so_that_temporaries_share_room(monkeypatch):
    monkeypatch.setattr(residents, "_MOST_TEMPORARY_BYTES", 100_000)
    function, shape = SIMULATIONS["Lorenz"]
    assert loops(function, tg.ones(20_000, *shape))[0].stride is None


def test_a_launch_ends_in_time_for_ctrl_c():
    def nested(angle):
        return tg.fori_loop(0, 50, lambda i, angle: pendulum(angle, 10**9), angle)

    (outer,) = loops(nested, tg.ones(()))
    (inner,) = [x for x in outer.regions[0] if isinstance(x, Decision)]
    assert outer.stride is None and 1000 < inner.stride <= residents.LONGEST


@pytest.mark.parametrize(("function", "waits"), [(lambda x: pendulum(x, 5000), 0), (square_root, 1)])
def test_the_host_takes_no_part_in_a_pass(device, function, waits):
    compiled, x = tg.jit(function), tg.tensor(np.array(2.0), device="cuda")
    compiled(x)
    device.counts.clear()
    compiled(x)
    assert device.counts["wait"] == waits and device.counts["kernel"] <= 5
