"""What users pickled with a release must open in every later one, and train on."""

import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import tapegrad as tg
from tapegrad import nn, optim

PICKLES = sorted((Path(__file__).parents[1] / "data").glob("release_*.pickle"))


@pytest.fixture
def objects(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    import released_objects

    return released_objects


@pytest.fixture(params=PICKLES, ids=lambda path: path.stem)
def saved(request, objects):
    return pickle.loads(request.param.read_bytes())


def test_a_tensor_keeps_its_gradient(saved):
    w = saved["tensor"]
    assert (type(w), w.name, w.tolist(), w.grad.tolist()) == (tg.Tensor, "w", [1, 2], [2, 4])
    w.sum().backward()
    assert w.grad.tolist() == [3, 5]


def test_training_goes_on_as_it_did_in_the_release(saved, objects):
    for run, expected in zip(saved["runs"], saved["next losses"], strict=True):
        assert [objects.train(*run) for _ in expected] == pytest.approx(expected, rel=1e-3)


def test_a_loaded_model_and_optimizer_can_be_compiled(saved, objects):
    model, criterion, optimizer, _ = saved["runs"][1]

    @tg.jit
    def step():
        optimizer.zero_grad()
        loss = criterion(model(objects.X), objects.LABELS)
        loss.backward()
        optimizer.step()
        return loss

    assert [step().item() for _ in range(2)] == pytest.approx(saved["next losses"][1][:2], rel=1e-3)


def test_loaded_objects_have_all_that_new_ones_have(saved, objects):
    def parts(run):
        return [*run[0].modules(), *run[1:]]

    for old, new in zip(saved["runs"], objects.runs(), strict=True):
        for a, b in zip(parts(old), parts(new), strict=True):
            assert type(a) is type(b)
            assert [name for name, x in vars(b).items() if type(getattr(a, name, ...)) is not type(x)] == []


def test_a_write_to_a_loaded_buffers_snapshot_is_refused(saved):
    with pytest.raises(RuntimeError, match="snapshot"):
        saved["runs"][0][0].shift.detach().zero_()


def test_a_loader_goes_on_and_a_history_is_whole(saved):
    loader, history = saved["loader"], saved["history"]
    assert [x.tolist() for x, _ in loader] == saved["next batches"]
    assert (type(history), history.epochs, history.stopped) == (nn.History, 2, "epochs")
    for data in (loader, nn.DataLoader(loader.dataset)):
        assert nn.fit(nn.Linear(4, 4), data, loss=nn.MSELoss(), epochs=1, jit=False).epochs == 1


def test_results_keep_their_fields(saved):
    assert [result._fields[0] for result in saved["results"]] == ["U", "Q", "eigenvalues", "sign"]
    assert saved["more results"][0].x.tolist() == [1, 1]


def test_every_public_name_is_found(saved):
    spaces = {"tg": tg, "linalg": tg.linalg, "nn": nn, "optim": optim, "backends": tg.backends}
    spaces |= {"functional": nn.functional, "init": nn.init, "utils": nn.utils, "lr_scheduler": optim.lr_scheduler}
    others = {key for key, thing in saved["public names"].items() if thing is not getattr(spaces[key[0]], key[1])}
    # These were other names for functions in `tg`. Where `tg.grad` was, there is now a module of that name.
    synonyms = {("functional", "sigmoid"), ("functional", "tanh"), ("tg", "positive"), ("tg", "amax"), ("tg", "amin")}
    assert others <= {*synonyms, ("tg", "grad")}


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
def test_a_pickle_opens_before_anything_has_imported_tapegrad(path):
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))['tensor'].grad)"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, cwd=Path(__file__).parent)
    assert done.stdout == "Tensor([2., 4.])\n", done.stderr


def test_no_stand_in_hides_a_real_module():
    packages = (tg.autograd, tg.backends, tg.nn)
    real = [x.name for package in packages for x in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    assert [name for name in real if name in sys.modules and sys.modules[name].__spec__ is None] == []
