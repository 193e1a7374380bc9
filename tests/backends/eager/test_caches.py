"""Compiled code and its temporaries take bounded memory, however many shapes pass through."""

import gc
import tracemalloc

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn
from tapegrad.backends.compiler.cpu import launch
from tapegrad.backends.compiler.cpu.target import Library
from tapegrad.backends.eager import cache

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _on_the_cpu():
    if tg.ones(1).device != "cpu":
        pytest.skip("it is about the CPU")


@pytest.fixture
def held():
    """A function that gives the bytes of the arrays that were made during the test and are still alive."""

    def measure():
        gc.collect()
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
        return sum(trace.size for trace in arrays.traces)

    tracemalloc.start()
    yield measure
    tracemalloc.stop()


def living_code():
    gc.collect()
    return sum(x.nbytes for x in gc.get_objects() if type(x) is Library)


def convolutions():
    return nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1))


def test_eager_convolutions_keep_nothing_for_each_image_size(held):
    model = convolutions()
    for extra in range(3):
        with tg.no_grad():
            model(tg.ones((1, 3, 480, 640 + extra), dtype="float32"))
    del model
    assert held() < launch.MOST_SCRATCH_BYTES + MIB


def test_batch_norm_keeps_little_for_each_row_count(held):
    model = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64))

    def held_after(counts):
        for rows in counts:
            model(tg.randn(rows, 64, dtype="float32")).square().sum().backward()
        return held() + living_code()

    before = held_after([1000])
    assert held_after(range(1001, 1005)) - before < 4 * MIB / 2


def test_old_code_is_freed_and_compiled_again_when_it_is_needed(monkeypatch):
    monkeypatch.setattr(cache, "MOST_CODE_BYTES", MIB // 2)

    def pool(channels):
        x = np.arange(20.0 * channels).reshape(channels, 20)
        np.testing.assert_array_equal(nn.functional.max_pool1d(x, 2).numpy(), x[:, 1::2])

    pool(300)
    before = living_code()
    for channels in [*range(301, 330), 300]:
        pool(channels)
    assert living_code() - before < cache.MOST_CODE_BYTES


def test_the_tables_for_each_length_are_bounded(monkeypatch):
    monkeypatch.setattr(cache, "MOST_CALLS", 5)
    for length in range(3000, 3020):
        tg.ones(length).exp()
    assert len(cache.calls) <= 5


def test_programs_share_their_temporaries_and_free_them(held):
    model = convolutions()
    compiled = tg.jit(lambda x: model(x).mean())
    with tg.no_grad():
        images = [tg.randn(1, 3, 120, 160 + extra, dtype="float32") for extra in range(4)]
        expected, before = [model(x).mean().item() for x in images], held()
        np.testing.assert_allclose(compiled(images[0]).item(), expected[0], 1e-4)
        arena_bytes = compiled.programs[0].executable.arena_bytes
        np.testing.assert_allclose([compiled(x).item() for x in images * 2], expected * 2, 1e-4)
    assert held() - before < 1.5 * arena_bytes
    compiled.clear_cache()
    assert held() - before < MIB


def test_a_program_that_another_calls_midway_does_not_overwrite_its_temporaries():
    def centred(x, middle):
        grown = x.exp()
        return (grown - middle(grown.mean())).max()

    x = np.linspace(0, 1, 300_000)
    inner = tg.jit(lambda x: centred(x, lambda mean: mean))
    other = tg.tensor(-x)
    inner(other)

    def call_inner(mean):
        if mean > 1:  # which the value that a trace makes up is not
            inner(other)
        return mean

    detour = tg.primitive(call_inner, lambda g, out, mean: g)
    outer = tg.jit(lambda x: centred(x, detour))
    for _ in range(2):
        assert outer(tg.tensor(x)).item() == pytest.approx(np.e - np.exp(x).mean())
    assert outer.programs[0].executable.arena_bytes > MIB


def test_a_failed_check_is_found_in_a_borrowed_arena():
    pick = tg.jit(lambda x, i: (x.exp() - x.exp().mean())[i])
    x = tg.zeros(300_000)
    with pytest.raises(IndexError, match="index 300000"):
        pick(x, tg.tensor([300_000]))
    assert pick(x, tg.tensor([5])).tolist() == [0]
    assert pick.programs[0].executable.arena_bytes > MIB
