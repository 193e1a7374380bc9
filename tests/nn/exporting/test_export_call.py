"""The arguments of `tg.onnx.export`, the state of the model, and the file."""

import dataclasses
import io
import os
import subprocess
import sys

import numpy as np
import pytest
from onnx_trips import Exported, floats, integers, onnx, session_of, trip

import tapegrad as tg
from tapegrad import nn
from tapegrad.autograd.interop.onnx import protobuf


def rows(n):
    return floats(n, 4)


def noisy():
    return nn.Sequential(nn.Linear(4, 300), nn.BatchNorm1d(300), nn.Dropout(), nn.Linear(300, 2))


def weights_of(model):
    return {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer if not x.name.startswith("constant")}


def test_weights_keep_their_keys_and_values():
    model = nn.Sequential(noisy(), nn.LSTM(2, 3))
    weights, state = weights_of(Exported(model, rows(3)).model), model.state_dict()
    assert weights.keys() == state.keys() - {"0.1.num_batches_tracked"}
    assert all(np.array_equal(x, state[name].numpy()) for name, x in weights.items())


def test_the_weights_of_a_function_are_named_after_its_models():
    encoder, decoder, shift = nn.Linear(4, 2), nn.Linear(2, 4, bias=False), tg.ones(4, dtype="float32")
    names = weights_of(trip(lambda x: decoder(encoder(x)) + shift, rows).model).keys()
    assert names == {"encoder.weight", "encoder.bias", "decoder.weight", "shift"}
    assert weights_of(Exported(encoder.forward, rows(1)).model).keys() == {"weight", "bias"}


def test_a_tied_weight_is_stored_once():
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    assert list(weights_of(trip(model, lambda n: integers(5, n)).model)) == ["0.weight"]


@pytest.mark.parametrize("wrapped", [lambda model: model, lambda model: lambda x: model(x), tg.jit])
def test_a_model_is_exported_in_eval_mode_and_left_as_it_was(wrapped):
    model, x = noisy(), rows(5)
    model[0].eval()
    state, stream = model.state_dict(), tg.get_rng_state()
    exported = Exported(wrapped(model), rows(1))
    assert [layer.training for layer in model.modules()] == [True, False, True, True, True]
    assert tg.get_rng_state() == stream and all((state[key] == y).all() for key, y in model.state_dict().items())
    np.testing.assert_allclose(exported(x)[0], model.eval()(x).numpy(), 1e-5, 1e-5)


@pytest.mark.parametrize("training", [True, tg.onnx.TrainingMode.PRESERVE])
def test_training_mode_on_request(training):
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.25))
    exported, x = Exported(model, rows(3), training=training), 5 + rows(2000)
    assert model[0].num_batches_tracked == 0
    (y,), standard = exported(x), model[0](x).numpy()
    assert 0.2 < (y == 0).mean() < 0.3
    np.testing.assert_allclose(y[y != 0], standard[y != 0] / 0.75, 1e-4, 1e-4)


def test_state_that_would_change_is_warned_of_and_does_not_change(capsys):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", tg.zeros(4, dtype="float32"))
            self.seen = []

        def forward(self, x):
            self.total += x.sum(0)
            self.seen.append(x)
            print(x)
            return x + self.total

    model = Counter()
    with pytest.warns(UserWarning, match="keeps no state.*`total`"):
        exported = Exported(model, rows(2))
    assert not model.total.any() and not model.seen and not capsys.readouterr().out
    exported.check(rows(3))


@dataclasses.dataclass
class Result:
    mean: tg.Tensor
    same: tg.Tensor


def test_nested_arguments_and_results():
    def function(batch, pair, power, *, scale=1.0):
        x = batch["x"] ** power * batch["mask"]
        return {"sum": x + pair[0] * scale, "more": [pair[1].argmax(1), None, Result(x.mean(), x), x, 2]}

    def arguments(n):
        return {"x": rows(n), "mask": rows(n) > 0}, [rows(n), integers(9, n, 3).astype("int32")], 2

    outputs = ["sum", "more_0", "more_2_mean", "more_2_same", "more_3", "more_4"]
    assert list(trip(function, arguments).shapes) == ["batch_x", "batch_mask", "pair_0", "pair_1", *outputs]
    exported = Exported(function, *arguments(2), kwargs={"scale": np.ones(())}, input_names=["a"], output_names=["b"])
    assert list(exported.shapes)[:6] == ["a", "batch_mask", "pair_0", "pair_1", "scale", "b"]


def test_one_tensor_that_is_passed_twice_makes_two_inputs():
    x = tg.ones((2, 4), dtype="float32")
    Exported(lambda a, b: a - 2 * b, x, x).check(rows(3), rows(3))


@pytest.mark.parametrize("example", [np.ones((2, 4), "float32"), [[1.0] * 4], np.ones((3, 4))])
def test_plain_data_as_the_example(example, tmp_path):
    model = nn.Linear(4, 2)
    tg.onnx.export(model, example, tmp_path / "a.onnx")
    x = rows(5).astype(np.asarray(example).dtype)
    np.testing.assert_allclose(session_of(tmp_path / "a.onnx").run(None, {"input": x})[0], model(x).numpy(), 1e-5, 1e-6)


def test_pytorchs_keywords():
    options = {"export_params": True, "opset_version": 11, "do_constant_folding": True, "verbose": False}
    axes = {"in": {0: "n"}, "out": {0: "n", 1: "twice"}}
    names = {"input_names": ["in"], "output_names": ["out"]}
    exported = trip(lambda x: tg.concatenate([x @ x.T] * 2, 1), rows, dynamic_axes=axes, **names, **options)
    assert exported.shapes == {"in": ["n", 4], "out": ["n", "twice"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_names": ["a", "b"]}, "at most one name for each"),
        ({"input_names": ["a"], "output_names": ["a"]}, "no name twice"),
        ({"dynamic_axes": {"x": [0]}}, r"has 'x', but the inputs are \['input'\]"),
        ({"dynamic_axes": {"input": [2]}}, "which has 2 axes"),
        ({"dynamic_axes": {"input": {0: "n", 1: "n"}}}, "give another name"),
        ({"opset_version": 9}, "from 11 to"),
        ({"export_params": False}, "pass them in args"),
        ({"training": "no"}, "use a bool"),
        ({"external_data": True}, "pass a path"),
        ({"f": "a.onnx"}, "expected one path"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Exported(nn.Linear(4, 2), rows(3), **options)


def test_bad_arguments(tmp_path):
    model, path = nn.Linear(4, 2), tmp_path / "a.onnx"
    for arguments, error, message in [
        ((model.state_dict(), rows(1), path), TypeError, "expected a model or a function"),
        ((model, rows(1), io.StringIO()), TypeError, "'wb'"),
        ((model, rows(1), tmp_path), IsADirectoryError, "onnx.export"),
        ((model, rows(1), path / "b"), FileNotFoundError, "onnx.export"),
        ((model, floats(1, 5), path), ValueError, r"\(1, 5\)"),
        ((lambda x: "cat", rows(1), path), tg.TraceError, "returns a str"),
        ((lambda x: None, rows(1), path), tg.TraceError, "returns no tensor"),
    ]:
        with pytest.raises(error, match=message):
            tg.onnx.export(*arguments)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["no ending", "modèle.json", "a.b.txtpb"])
def test_any_name_gets_the_same_bytes(name, tmp_path):
    model, file = noisy(), io.BytesIO()
    tg.onnx.export(model, rows(1), f=file)
    tg.onnx.export(model, rows(1), os.fsencode(tmp_path / name))
    assert (tmp_path / name).read_bytes() == file.getvalue()


def test_large_weights_go_in_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(protobuf, "MOST_BYTES", 1000)
    model, x = noisy().eval(), rows(3)
    for _ in range(2):
        tg.onnx.export(model, x, tmp_path / "a.onnx")
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}_moved"))
    assert sorted(os.listdir(moved)) == ["a.onnx", "a.onnx.data"] and (moved / "a.onnx").stat().st_size < 2000
    onnx.checker.check_model(moved / "a.onnx")
    np.testing.assert_allclose(session_of(moved / "a.onnx").run(None, {"input": x})[0], model(x).numpy(), 1e-5, 1e-5)


def test_a_failed_export_leaves_the_old_files(tmp_path, monkeypatch):
    def write_apart(self, file, location):
        file.write(b"half")
        raise OSError("the disk is full")

    path, model = tmp_path / "a.onnx", noisy()
    tg.onnx.export(model, rows(1), path, external_data=True)
    before = {x.name: x.read_bytes() for x in tmp_path.iterdir()}
    monkeypatch.setattr(protobuf.Writer, "write_apart", write_apart)
    with pytest.raises(OSError, match="full"):
        tg.onnx.export(model, rows(1), path, external_data=True)
    with pytest.raises(tg.TraceError):
        tg.onnx.export(lambda x: tg.linalg.svdvals(model(x)), rows(2), path)
    assert {x.name: x.read_bytes() for x in tmp_path.iterdir()} == before and model.training


def test_without_the_onnx_package():
    code = "import sys; sys.modules['onnx'] = None; import tapegrad as tg; tg.onnx.export(abs, tg.ones(2), 'a.onnx')"
    assert (
        'pip install "tapegrad[onnx]"'
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
