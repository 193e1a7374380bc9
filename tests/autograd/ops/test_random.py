"""Random numbers: their distributions, and that a seed fixes them."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tapegrad as tg
from tapegrad import nn
from tapegrad.autograd.ops import random

COUNT = 50_000


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("draw", "distribution"), [(tg.rand, "uniform"), (tg.randn, "norm")])
def test_distribution(draw, distribution, dtype):
    first, second = draw(COUNT, dtype=dtype).numpy(), draw(COUNT, dtype=dtype).numpy()
    assert first.dtype == dtype
    assert stats.kstest(first, distribution).pvalue > 1e-3
    assert stats.pearsonr(first, second).pvalue > 1e-3
    assert stats.pearsonr(first[1:], first[:-1]).pvalue > 1e-3


def test_single_draws_and_neighbouring_seeds_are_uniform():
    assert stats.kstest([tg.rand().item() for _ in range(1000)], "uniform").pvalue > 1e-3
    assert stats.kstest([tg.manual_seed(seed) or tg.rand().item() for seed in range(1000)], "uniform").pvalue > 1e-3


def test_randint_is_uniform_and_excludes_high():
    values, counts = np.unique(tg.randint(-2, 5, COUNT).numpy(), return_counts=True)
    assert values.tolist() == list(range(-2, 5))
    assert stats.chisquare(counts).pvalue > 1e-3
    assert (tg.randint(3, (2, 2)).shape, tg.randint(3, size=2).shape, tg.randint(3).shape) == ((2, 2), (2,), ())


def test_randperm_gives_each_order_equally():
    orders, counts = np.unique([tg.randperm(3).numpy() for _ in range(1200)], axis=0, return_counts=True)
    assert np.sort(orders).tolist() == [[0, 1, 2]] * 6
    assert stats.chisquare(counts).pvalue > 1e-3


def _draw_all():
    single = tg.ones(5, dtype="float32")
    return tg.rand(2, 3), tg.randn(), tg.rand_like(single), tg.randn_like(single), tg.randint(-5, 5, 7), tg.randperm(9)


def test_seed_fixes_the_stream_eager_and_compiled(mode):
    expected = [*_draw_all(), *_draw_all(), *_draw_all()]
    tg.manual_seed(0)
    draw = mode(_draw_all)
    for actual, wanted in zip([*draw(), *_draw_all(), *draw()], expected, strict=True):
        assert_allclose(actual.numpy(), wanted.numpy(), 1e-5, 1e-6, strict=True)
    assert (expected[0] != expected[6]).all()


def _draw_large(shape):
    def filled(fill, *args):
        return fill(tg.zeros(shape, dtype="float32"), *args)

    return (
        *(draw(shape, dtype=dtype) for draw in (tg.rand, tg.randn) for dtype in ("float32", "float64")),
        tg.randint(-3, 1000, shape, dtype="int32"),
        tg.randperm(int(np.prod(shape))),
        nn.functional.dropout(tg.ones(shape), 0.3),
        filled(nn.init.uniform_, -2, 3),
        filled(nn.init.normal_, 1, 2),
        filled(nn.init.trunc_normal_),
        tg.vmap(lambda x: x + tg.rand(shape))(tg.zeros(2)),
    )


@pytest.mark.parametrize("shape", [(50_001,), (7, 6000), (2, 1, 30_000)])
def test_pieces_make_the_same_stream_as_one_compiled_draw(shape, monkeypatch):
    monkeypatch.setattr(random, "_PIECE", {"cpu": 20_000, "cuda": 20_000})
    expected = tg.jit(_draw_large)(shape)
    tg.manual_seed(0)
    for actual, wanted in zip(_draw_large(shape), expected, strict=True):
        assert_allclose(actual.numpy(), wanted.numpy(), 1e-5, 1e-6, strict=True)


LARGE = {
    "Embedding": lambda: nn.Embedding(12_000, 768).weight,
    "Linear": lambda: nn.Linear(3000, 3000).weight,
    "trunc_normal_": lambda: nn.init.trunc_normal_(tg.zeros(9_000_000, dtype="float32")),
    "constant_": lambda: nn.init.constant_(tg.zeros(9_000_000, dtype="float32"), 2),
    "rand": lambda: tg.rand(9_000_000, dtype="float32"),
    "randn": lambda: tg.randn(1, 4_500_000),
    "randint": lambda: tg.randint(0, 10, (9000, 1000), dtype="int32"),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_draw_needs_little_memory_beside_its_result(name):
    if tg.ones(1).device != "cpu":
        pytest.skip("it is about the CPU")
    tracemalloc.start()
    try:
        result = LARGE[name]()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.3 * result.size * result.dtype.itemsize


def test_an_initialiser_leaves_copies_alone_and_reaches_the_base_of_a_view():
    weight = nn.Parameter(tg.zeros(600, 500))
    before = weight.detach()
    nn.init.uniform_(weight, 1, 2)
    nn.init.normal_(weight[:400], -9, 0.1)
    nn.init.constant_(weight[-1], 5)
    assert (before == 0).all() and weight.is_leaf and weight.requires_grad
    assert (weight[:400] < 0).all() and (weight[400:] >= 1).all() and (weight[-1] == 5).all()


def test_random_tensor_can_be_a_leaf():
    w = tg.randn((2, 1), requires_grad=True)
    w.sum().backward()
    assert w.grad.tolist() == [[1], [1]]


def test_bad_arguments():
    with pytest.raises(TypeError, match="randint"):
        tg.rand(2, dtype="int64")
    with pytest.raises(ValueError, match=r"\[3, 3\)"):
        tg.randint(3, 3)
    with pytest.raises(ValueError, match="uint8"):
        tg.randint(0, 257, dtype="uint8")
    with pytest.raises(ValueError, match="negative"):
        tg.randint(0, 2, (-1,))
