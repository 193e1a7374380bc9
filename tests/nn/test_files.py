"""`save` and `load`: other libraries' files, bad files, odd paths, and saves that fail."""

import os
import pickle
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy

import tapegrad as tg
from tapegrad import Tensor, nn, optim

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links and limits")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::-1, ::2],
        lambda x: np.broadcast_to(x[0], (2, 4)),
        lambda x: x[1, 1],
        lambda x: x[:0],
    ],
)
@pytest.mark.parametrize("make", [Tensor, lambda x: x, lambda x: x.astype(">f4")], ids=["tensor", "array", "swapped"])
def test_a_view_is_saved_by_its_values(view, make, path):
    x = view(make(np.arange(12.0).reshape(3, 4)))
    tg.save(x, path)
    assert (tg.load(path).shape, tg.load(path).tolist()) == (x.shape, x.tolist())


def test_keys_that_spell_the_same_path_stay_apart(path):
    x = [Tensor(i) for i in range(5)]
    state = {"a.b": x[0], "a": {"b": x[1]}, 1: x[2], "1": x[3], "__metadata__": x[4], (1, "\udcff"): x[4]}
    tg.save(state, path)
    assert tg.load(path) == state


def test_a_loaded_tensor_is_an_ordinary_one(path, mode):
    tg.save([nn.Parameter([1.0, 2.0])], path)
    (x,) = tg.load(path)
    assert not x.requires_grad
    mode(lambda: x.__iadd__(1))()
    assert x.tolist() == [2, 3] and tg.load(path)[0].tolist() == [1, 2]


@pytest.mark.parametrize("kind", [optim.AdamW, optim.RMSprop, lambda params: optim.SGD(params, 0.1, 0.9)])
def test_a_resumed_run_equals_an_unbroken_one(kind, path, mode):
    def start():
        model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5), nn.Linear(8, 1))
        optimizer = kind(model.parameters())
        parts = {"model": model, "optimizer": optimizer, "schedule": optim.lr_scheduler.CosineAnnealingLR(optimizer, 9)}

        @mode
        def step():
            optimizer.zero_grad()
            (loss := model(tg.randn(4, 3)).square().mean()).backward()
            optimizer.step()
            return loss

        return parts, lambda: [(step().item(), parts["schedule"].step()) for _ in range(4)]

    parts, train = start()
    train()
    tg.save({name: x.state_dict() for name, x in parts.items()} | {"random": tg.get_rng_state()}, path)
    unbroken = train()
    (parts, train), saved = start(), tg.load(path)
    for name, x in parts.items():
        x.load_state_dict(saved[name])
    tg.set_rng_state(saved["random"])
    assert train() == unbroken


def test_the_random_state_is_a_snapshot(mode):
    state, draw = tg.get_rng_state(), mode(lambda: tg.rand(2))
    first = [draw().tolist() for _ in range(3)]
    tg.set_rng_state(state)
    assert [draw().tolist() for _ in range(3)] == first
    with pytest.raises(ValueError, match="manual_seed"):
        tg.set_rng_state(3)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_pytorchs_weights_load_here_and_ours_there(dtype, path):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    theirs, ours = torch.nn.Linear(3, 2).to(getattr(torch, dtype)), nn.Linear(3, 2)
    safetensors.torch.save_file(theirs.state_dict() | {"scalar": theirs.bias[0].detach().clone()}, path)
    loaded = tg.load(path)
    assert loaded.pop("scalar").item() == theirs.bias[0].item() and loaded["weight"].dtype == "float32"
    ours.load_state_dict(loaded)
    tg.save(ours.state_dict(), path)
    (again := torch.nn.Linear(3, 2)).load_state_dict(safetensors.torch.load_file(path))
    assert again.weight.tolist() == ours.weight.tolist() == theirs.weight.tolist()


@posix
@pytest.mark.parametrize("name", ["a b.x", "∂θ/../模型", "-", "x" * 255, b"caf\xe9", "~/state"], ids=range(6))
def test_odd_paths(name, tmp_path, monkeypatch):
    if isinstance(name, bytes) and sys.platform == "darwin":
        pytest.skip("names must be UTF-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    tg.save([Tensor(1)], name)
    assert tg.load(name) == [1] and len(os.listdir()) == 1


@posix
def test_links_and_permissions_are_kept(path, tmp_path):
    tg.save(1, path)
    (plain := tmp_path / "plain").touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    tg.save(2, link)
    assert link.is_symlink() and tg.load(path) == 2 and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda path: tg.save({"model": nn.ReLU()}, path), r"model is a ReLU.*\.state_dict\(\)"),
        (lambda path: tg.save({"a": [{1}]}, path), r"a\.0 is a set"),
        (lambda path: tg.save({"names": np.array(["a"])}, path), "cannot save names"),
        (lambda path: tg.save(path, {}), r"tg\.save\(state, path\)"),
        (lambda path: tg.save({}, path / "inner"), "folder does not exist"),
        (lambda path: tg.save({}, path.parent), "is a folder"),
        (lambda path: tg.load(path), "state.safetensors"),
    ],
)
def test_a_bad_call_writes_nothing(call, message, path):
    with pytest.raises((TypeError, OSError, tg.TraceError), match=message):
        call(path)
    assert not list(path.parent.iterdir())


def test_every_truncation_is_noticed(path):
    tg.save({"w": tg.ones(3)}, path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"state\.safetensors .*cut short"):
            tg.load(path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"a,b\n1,2\n3,4\n", "not a safetensors file"),
        (pickle.dumps({"w": 1}), "pickle"),
        (b"PK\x03\x04" + bytes(30), r"torch\.save"),
        (safetensors.numpy.save({}, {"tapegrad.format": "3"}), "format 3.*upgrade"),
        (safetensors.numpy.save({}, {"tapegrad.format": "1", "tapegrad.structure": '{"tensor": "w"}'}), "damaged"),
    ],
    ids=range(5),
)
def test_a_foreign_file_is_named_as_such(contents, message, path):
    path.write_bytes(contents)
    with pytest.raises(ValueError, match=message):
        tg.load(path)


@posix
def test_a_full_disk_leaves_the_old_file_whole(path):
    tg.save("old", path)
    script = (
        "import resource, sys, tapegrad as tg; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096));"
        "tg.save(tg.ones(10_000), sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True, timeout=60)
    assert "OSError: save: could not write" in result.stderr
    assert tg.load(path) == "old" and list(path.parent.iterdir()) == [path]


@posix
def test_a_kill_leaves_a_whole_file(path):
    script = (
        "import sys, tapegrad as tg\nx = tg.ones(2_000_000)\nwhile True: tg.save(x, sys.argv[1]); print(flush=True)"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        while process.poll() is None and len(os.listdir(path.parent)) == 1:  # until a save is under way
            time.sleep(0.0005)
        process.kill()
    assert process.returncode == -signal.SIGKILL and tg.load(path).sum() == 2_000_000


def test_an_open_file_serves_for_a_path(tmp_path):
    with open(tmp_path / "state", "wb") as file:
        tg.save({"x": tg.arange(3), "epoch": 2}, file)
    with open(tmp_path / "state", "rb") as file:
        states = [tg.load(file), tg.load(tmp_path / "state")]
    assert all(state["x"].tolist() == [0, 1, 2] and state["epoch"] == 2 for state in states)
    with open(tmp_path / "state") as file, pytest.raises(TypeError, match="open as text"):
        tg.load(file)
