import pickle
import traceback

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn
from tapegrad.scipy.integrate import odeint

X, Y = np.ones((8, 3), "float32"), np.ones((8, 1), "float32")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(nn.Linear(3, 4), nn.Residual(nn.Sequential(nn.Linear(5, 4))))

    def forward(self, x):
        return self.blocks(x)


def step(model, x):
    model(x).sum().backward()


def wrong(x, *unused):
    return (x * tg.ones(3) + tg.ones(4)).sum()


def frames(error):
    """The functions in a traceback: those of this file, and the rest."""
    stack = traceback.extract_tb(error.__traceback__)
    return [x.name for x in stack if x.filename == __file__], [x.name for x in stack if x.filename != __file__]


@pytest.mark.parametrize(
    "run",
    [
        lambda: step(Net(), X),
        lambda: tg.jit(step)(Net(), X),
        lambda: nn.fit(Net(), (X, Y), loss=nn.MSELoss(), epochs=1),
    ],
    ids=["eager", "jit", "fit"],
)
def test_a_mistake_in_a_model_shows_the_users_frames_and_names_the_layer(run):
    with pytest.raises(ValueError, match="make this layer's in_features 4") as caught:
        run()
    users, others = frames(caught.value)
    assert users[-1] == "forward" and not others
    assert caught.value.__notes__ == ["This happened in layer blocks.1.body.0 (Linear) of Net"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "run",
    [
        lambda: tg.grad(tg.grad(wrong))(1.0),
        lambda: tg.jit(tg.vmap(tg.grad(wrong)))(np.ones(2)),
        lambda: tg.hessian(wrong)(np.ones(3)),
        lambda: tg.scan(wrong, 1.0, length=2),
        lambda: tg.while_loop(lambda x: x < 2, wrong, 1.0),
        lambda: odeint(wrong, [1.0], [0, 1]),
    ],
)
def test_transforms_and_solvers_hide_their_depths(run):
    with pytest.raises(ValueError, match="do not broadcast") as caught:
        run()
    users, others = frames(caught.value)
    assert users[-1] == "wrong" and len(others) <= 2


def test_an_error_of_a_compiled_program_has_no_frame_of_ours():
    with pytest.raises(IndexError) as caught:
        tg.jit(lambda x, i: x[i])(tg.ones(3), tg.tensor([5]))
    assert not frames(caught.value)[1] and not hasattr(caught.value, "__notes__")


def test_the_switch_shows_everything(monkeypatch):
    monkeypatch.setenv("TAPEGRAD_TRACEBACKS", "full")
    with pytest.raises(ValueError) as caught:
        step(Net(), X)
    assert frames(caught.value)[1][-1] == "linear"


def test_an_error_that_we_did_not_explain_points_to_the_switch():
    layer = nn.Linear(3, 1)
    del layer.weight
    with pytest.raises(AttributeError) as caught:
        nn.Sequential(layer)(X)
    assert sum("TAPEGRAD_TRACEBACKS=full" in note for note in caught.value.__notes__) == 1


def test_a_library_that_the_user_called_keeps_its_frames():
    with pytest.raises(np.linalg.LinAlgError) as caught:
        tg.grad(lambda x: x * np.linalg.inv(np.zeros((2, 2))).sum())(1.0)
    assert "inv" in frames(caught.value)[1] and not hasattr(caught.value, "__notes__")


def test_a_place_in_a_notebook_is_a_cell():
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    cells = ["import tapegrad as tg", "x = tg.ones(2)\nwith tg.detect_anomaly():\n    tg.log(-x)"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, allow_errors=True).execute()
    assert "at Cell In[2], line 3" in notebook.cells[1].outputs[-1].evalue


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: nn.Linear(12, 2)(tg.ones((5, 3, 4))), "flatten each example first, with nn.Flatten"),
        (lambda: nn.Linear(10, 2)(tg.ones((5, 2, 3, 4))), "flatten each example first, and make in_features 24"),
        (lambda: nn.Linear(3, 2)(tg.ones((3, 5))), r"swap the last two axes with x\.T"),
        (lambda: tg.ones((5, 3)) @ tg.ones((2, 3)), r"try a @ b\.T$"),
        (lambda: tg.ones((3, 5)) @ tg.ones((3, 2)), r"try a\.T @ b$"),
        (lambda: tg.ones((3, 5)) @ tg.ones((2, 3)), "try b @ a$"),
        (lambda: tg.ones((3, 5)) @ tg.ones((4, 2)), "change one of these two lengths"),
        (lambda: tg.ones((5, 3)) + tg.ones(5), r"with x\[:, None\]"),
        (lambda: tg.ones(3) * tg.ones((5, 3, 8, 8)), r"with x\[:, None, None\]"),
        (lambda: tg.ones((5, 3)) + tg.ones((3, 5)), "transpose one"),
    ],
)
def test_the_remedy_fits_the_case(mistake, remedy):
    with pytest.raises(ValueError, match=remedy):
        mistake()
