"""Takes a function to an ONNX file, and through ONNX Runtime."""

import io

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.autograd import pytrees

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

STOPS = tuple(
    getattr(runtime.capi.onnxruntime_pybind11_state, name) for name in ("Fail", "InvalidArgument", "RuntimeException")
)
_random = np.random.default_rng(0)


def floats(*shape, dtype="float32"):
    return _random.standard_normal(shape).astype(dtype)


def integers(high, *shape):
    return _random.integers(0, high, shape)


def in_parts(x):
    x = np.asarray(x.numpy() if isinstance(x, tg.Tensor) else x)
    return np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x


def as_tensors(args):
    return pytrees.map_leaves(lambda x: tg.Tensor(x) if isinstance(x, np.ndarray) else x, args)


class Exported:
    """Call it with the function's own arguments."""

    def __init__(self, function, *args, **options):
        file = io.BytesIO()
        tg.onnx.export(function, as_tensors(args), file, **options)
        self.function, self.model = function, onnx.load_from_string(file.getvalue())
        onnx.checker.check_model(self.model, full_check=True)
        self.session = session_of(file.getvalue())

    def __call__(self, *args):
        arrays = [in_parts(x) for x in pytrees.leaves(args) if isinstance(x, (np.ndarray, tg.Tensor))]
        return self.session.run(None, dict(zip([x.name for x in self.model.graph.input], arrays, strict=True)))

    def check(self, *args, tolerance=None):
        """That the file gives what eager code does."""
        expected = [in_parts(x) for x in pytrees.leaves(self.function(*as_tensors(args)))]
        is_single = any(getattr(x, "dtype", np.dtype(int)).char in "fF" for x in (*expected, *pytrees.leaves(args)))
        tolerance = tolerance or (3e-5 if is_single else 1e-11)
        for actual, wanted in zip(self(*args), expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(actual, wanted, tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(actual, wanted, strict=True)
        return self

    @property
    def ops(self):
        return [node.op_type for node in self.model.graph.node]

    @property
    def shapes(self):
        graph = self.model.graph
        return {
            x.name: [n.dim_param or n.dim_value or None for n in x.type.tensor_type.shape.dim]
            for x in (*graph.input, *graph.output)
        }


def session_of(model):
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def trip(function, make, sizes=(3, 1, 2, 7), **options):
    """Exports the function for the arguments `make(sizes[0])`, and checks it at all the sizes."""

    def arguments(size):
        made = make(size)
        return made if type(made) is tuple else (made,)

    exported = Exported(function, *arguments(sizes[0]), **options)
    for size in sizes:
        exported.check(*arguments(size))
    return exported
