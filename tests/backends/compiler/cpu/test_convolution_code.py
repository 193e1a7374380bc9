"""The products of convolutions, and copies that transpose. With whole numbers, every way to compute them is exact."""

import math

import numpy as np
import pytest
from processors import TARGETS
from programs import execute, nodes_of

import tapegrad as tg
from tapegrad import backends
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.cpu.matmul.window_axes import WINOGRAD, WINOGRAD_GRADIENT
from tapegrad.backends.compiler.cpu.transposed_copies import runs_of
from tapegrad.backends.compiler.cpu.unfolding import read_through_copies
from tapegrad.backends.compiler.plan import plan
from tapegrad.nn import functional as F


def whole_numbers(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(dtype)


def run(planned, arrays, target, threads):
    backends.set_num_threads(threads)
    try:
        return execute(Executable(planned, TARGETS[target]), arrays)[len(arrays) :]
    finally:
        backends.set_num_threads(None)


def convolution(step):
    """The result and a gradient of the filters, for images with their channels last and filters as `nn` keeps them."""

    def products(xp, x, filters):
        size, terms = filters.shape[-1], math.prod(filters.shape[1:])
        windows = xp.transpose(xp.windows(x, [(1, size, step, 1), (2, size, step, 1)]), (0, 1, 2, 4, 5, 3))
        matrix = xp.reshape(windows, (math.prod(windows.shape[:3]), terms))
        y = xp.matmul(matrix, xp.reshape(xp.transpose(filters, (2, 3, 1, 0)), (terms, filters.shape[0])))
        return y, xp.matmul(xp.transpose(matrix, (1, 0)), xp.sign(y))

    return products


@pytest.mark.parametrize(("target", "threads"), list(zip(TARGETS, [3, 1, 2], strict=False)))
@pytest.mark.parametrize(
    ("image", "outputs", "size", "step", "functions"),
    [
        ((2, 9, 12, 32), 48, 3, 1, [WINOGRAD, WINOGRAD_GRADIENT]),
        ((3, 8, 5, 128), 80, 3, 1, [WINOGRAD, WINOGRAD_GRADIENT]),
        ((2, 9, 8, 64), 136, 3, 2, [None, None]),
        ((3, 6, 7, 48), 100, 4, 1, [None, None]),
    ],
)
def test_large_filters_are_read_where_they_lie(target, threads, image, outputs, size, step, functions):
    arrays = [whole_numbers(*image), whole_numbers(outputs, image[-1], size, size)]
    planned = plan(nodes_of(convolution(step), *arrays))
    kernels = read_through_copies(planned)
    assert not any(kernel.is_copy for kernel in kernels)
    assert [kernel.function for kernel in kernels if kernel.kind == "matmul"] == functions
    for ours, theirs in zip(run(planned, arrays, target, threads), convolution(step)(NUMPY, *arrays), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def by_definition(x, weight):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weight, optimize=True)


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit], ids=["eager", "jit"])
def test_winograd_for_images_of_changing_size(wrap):
    @wrap
    def step(x, weight):
        (x_share, weight_share) = tg.grad(lambda x, w: (F.conv2d(x, w, padding=1) * x).sum(), (0, 1))(x, weight)
        return F.conv2d(x, weight, padding=1), x_share, weight_share

    weight = whole_numbers(32, 32, 3, 3)
    for batch, height, width in [(2, 6, 7), (3, 9, 5), (5, 8, 8), (4, 7, 11), (2, 1, 2)]:
        x = whole_numbers(batch, 32, height, width)
        y, x_share, weight_share = step(tg.tensor(x), tg.tensor(weight))
        np.testing.assert_array_equal(y, by_definition(x, weight))
        np.testing.assert_array_equal(x_share, y + by_definition(x, weight.swapaxes(0, 1)[..., ::-1, ::-1]))
        probe = whole_numbers(32, 32, 3, 3)[::-1]
        assert (weight_share.numpy() * probe).sum() == (by_definition(x, probe) * x).sum()


def test_winograd_keeps_to_its_error_bound_and_a_nan_to_its_windows():
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal((1, 64, 9, 9), "float32"), rng.standard_normal((32, 64, 3, 3), "float32")
    x[0, :, 2, 6] *= 1e6
    x[0, 5, 5, 3] = np.nan
    ours, exact = tg.jit(F.conv2d)(x, weight, padding=1).numpy(), by_definition(x.astype(float), weight)
    np.testing.assert_array_equal(np.isnan(ours), np.isnan(exact))
    scale = by_definition(abs(x), abs(weight).max((2, 3), keepdims=True) + np.zeros((3, 3)))
    assert np.nanmax(abs(ours - exact) / scale) < 8 * 2.0**-24


@pytest.mark.parametrize(("target", "threads"), list(zip(TARGETS, [3, 1, 2], strict=False)))
@pytest.mark.parametrize(
    ("shape", "order", "dtype"),
    [
        ((530, 270), (1, 0), "float32"),
        ((3, 3, 33, 70), (3, 2, 0, 1), "float64"),
        ((3, 19, 9, 21), (0, 2, 3, 1), "int32"),
    ],
)
def test_a_large_operand_is_transposed_in_squares(target, threads, shape, order, dtype):
    def function(xp, x, y):
        return (y * y + xp.transpose(x, order),)

    x = np.arange(math.prod(shape), dtype=dtype).reshape(shape)
    arrays = [x, whole_numbers(*x.transpose(order).shape, dtype=dtype)]
    planned = plan(nodes_of(function, *arrays), joins_loops=True)
    assert any(runs_of(kernel.coalesced()) for kernel in planned.kernels)
    np.testing.assert_array_equal(run(planned, arrays, target, threads)[0], function(NUMPY, *arrays)[0])


def test_eager_code_keeps_channels_last_through_a_write_and_stores_a_gradient_like_its_filters():
    layer = tg.nn.Conv2d(8, 8, 3)
    y = F.relu(layer(tg.randn(4, 8, 20, 20, dtype="float32")), inplace=True)
    y.sum().backward()
    assert y.numpy().strides[1] == 4 and layer.weight.grad.numpy().flags.c_contiguous


def test_the_gradient_of_overlapping_pooling_stores_nothing_for_each_place_in_a_window():
    gradient, x = tg.jit(tg.grad(lambda x: (F.max_pool2d(x, 3, 2, 1) ** 2).sum())), tg.randn(2, 16, 20, 20)
    np.testing.assert_allclose(gradient(x), gradient.__wrapped__(x))
    buffers = [access.buffer for kernel in gradient.programs[0].plan.kernels for access in kernel.accesses]
    assert max(buffer.size for buffer in buffers if buffer) < 1.5 * x.numpy().size


def test_images_with_their_channels_last_are_joined_in_that_order():
    def joined(xp, x, y):
        images = [xp.transpose(z, (0, 3, 1, 2)) for z in (x, y)]
        return (xp.transpose(xp.concatenate(images, 1), (0, 2, 3, 1)),)

    arrays = [whole_numbers(2, 5, 6, 8), whole_numbers(2, 5, 6, 3)]
    planned = plan(nodes_of(joined, *arrays))
    assert len(planned.kernels) == 2
    np.testing.assert_array_equal(run(planned, arrays, "host", 1)[0], np.concatenate(arrays, 3))
