"""The Array API standard's namespace, and the libraries that use it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
import tapegrad.array_api as xp
from tapegrad import Tensor

X = np.sin(np.arange(1.0, 13.0)).reshape(4, 3)


def test_a_tensor_names_the_namespace():
    x = Tensor(X)
    assert x.__array_namespace__() is x.T.__array_namespace__(api_version="2023.12") is xp
    with pytest.raises(ValueError, match=r"no version '2020\.01'"):
        x.__array_namespace__(api_version="2020.01")


def test_it_has_every_name_of_the_standard():
    strict = pytest.importorskip("array_api_strict")
    names = [name for name in strict.__all__ if "strict" not in name.lower() and name not in ("Device", "__version__")]
    for ours, wanted in ((xp, names), (xp.linalg, strict.linalg.__all__), (xp.fft, strict.fft.__all__)):
        assert [name for name in wanted if not hasattr(ours, name)] == []


def test_dtypes_and_devices():
    info, x = xp.__array_namespace_info__(), xp.ones(2, dtype=xp.float32)
    assert x.dtype in {xp.float32} and x.device == info.default_device() and x.device in info.devices()
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert (x * xp.finfo(xp.float64).eps).dtype == xp.result_type(x, 1.0) == xp.float32
    assert xp.iinfo(xp.astype(x, xp.int8)).max == 127 and not xp.can_cast(x, xp.int64)
    assert x.to_device("cpu").device == xp.asarray([1], device="cpu").device == "cpu"


def test_copy_is_obeyed():
    x = xp.zeros((2, 3))
    assert xp.asarray(x) is xp.asarray(x, copy=False) is x
    xp.asarray(x, copy=True)[0] = xp.reshape(x, (6,), copy=True)[0] = 1
    xp.reshape(x, (6,), copy=False)[5] = 2
    assert x.tolist() == [[0, 0, 0], [0, 0, 2]]
    for needs_copy in (lambda: xp.asarray(X, copy=False), lambda: xp.reshape(x.T, (6,), copy=False)):
        with pytest.raises(ValueError, match="leave copy=False out"):
            needs_copy()


def test_a_descending_sort_is_stable(mode):
    assert mode(lambda x: xp.argsort(x, descending=True))(Tensor([1, 2, 1, 2])).tolist() == [1, 3, 0, 2]


def test_sets_are_numpys(mode):
    x = np.array([[2.0, np.nan, -1.0], [2.0, np.nan, 0.0]])
    for ours, theirs in zip(mode(xp.unique_all)(Tensor(x)), np.unique_all(x), strict=True):
        assert_array_equal(ours.numpy(), theirs, strict=True)
    assert_array_equal(mode(xp.isin)(Tensor(x), Tensor([np.nan, 2, -3])).numpy(), np.isin(x, [np.nan, 2, -3]))
    assert mode(tg.grad(lambda x: xp.sum(xp.unique_values(x) ** 2)))(np.array([3.0, 1, 3])).tolist() == [6, 2, 0]


def test_shifts_are_operators(mode):
    assert mode(lambda x: ((1 << x) >> 1) << x)(tg.arange(3)).tolist() == [0, 2, 8]


@pytest.mark.parametrize("module", ["einops", "einops.array_api"])
def test_einops(mode, module):
    einops = pytest.importorskip(module)

    def f(x):
        blocks = einops.rearrange(x, "(a b) c -> b (c a)", a=2)
        pooled = einops.reduce([blocks, blocks**2], "k b (c a) -> c k", "max", a=2)
        packed, shapes = einops.pack([einops.repeat(pooled, "c k -> c (k r)", r=2), x[0]], "c *")
        wide, narrow = einops.unpack(np.sin(packed), shapes, "c *")
        return np.sum(sys.modules["einops"].einsum(wide, narrow, "c k, c -> k") ** 2)

    values, slopes = mode(tg.vmap(tg.value_and_grad(f)))(np.stack([X, -X]))
    assert_allclose(values, [f(X), mode(f)(-X)])
    assert_allclose(np.vdot(slopes[0], X), (f(X * (1 + 1e-6)) - f(X * (1 - 1e-6))) / 2e-6, rtol=1e-6)


def test_xarray_keeps_to_numpys_functions():
    xarray = pytest.importorskip("xarray")
    x = Tensor(X, requires_grad=True, device="cpu")
    xarray.DataArray(x * 1, dims=["a", "b"]).rolling(a=2).mean().sum().data.backward()
    assert x.grad[:, 0].tolist() == [0.5, 1, 1, 0.5]
    table = xarray.DataArray(tg.zeros(2, 2))
    table[[0, 1], [0, 1]] = 1
    assert table.data.sum() == 4


def test_scipys_functions_keep_gradients():
    """SciPy reads the variable when it is imported, so this takes a process of its own."""
    script = Path(__file__).with_name("scipy_on_tensors.py")
    subprocess.run([sys.executable, "-W", "error", script], env={**os.environ, "SCIPY_ARRAY_API": "1"}, check=True)
