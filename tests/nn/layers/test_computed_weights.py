"""Layers that change or compute their weights in each call train as PyTorch's do, and so do bags of embeddings."""

import copy
import pickle

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")

IMAGES = np.random.default_rng(0).normal(size=(2, 3, 4, 4))
IDS, OFFSETS = np.array([1, 4, 1, 0, 2, 2]), np.array([0, 3, 3, 4, 6])
CASES = {
    "weight norm": (lambda nn: nn.utils.weight_norm(nn.Linear(4, 3)), [IMAGES]),
    "one length": (lambda nn: nn.utils.weight_norm(nn.Linear(4, 3), dim=None), [IMAGES]),
    "spectral norm": (lambda nn: nn.utils.spectral_norm(nn.Linear(4, 3), n_power_iterations=2), [IMAGES]),
    "transposed": (lambda nn: nn.utils.spectral_norm(nn.ConvTranspose2d(3, 2, 2)), [IMAGES]),
    "max_norm": (lambda nn: nn.Embedding(6, 3, max_norm=1.5, sparse=True), [IDS]),
    "mean of bags": (lambda nn: nn.EmbeddingBag(6, 3), [IDS, OFFSETS]),
    "max of bags": (lambda nn: nn.EmbeddingBag(6, 3, mode="max"), [IDS, OFFSETS]),
    "sum of rows": (lambda nn: nn.EmbeddingBag(6, 3, mode="sum"), [IDS.reshape(2, 3)]),
}


def step(layer, optimizer, *inputs):
    optimizer.zero_grad()
    loss = (layer(*inputs).sin() * layer(*inputs)).mean()
    loss.backward()
    optimizer.step()
    return loss.item()


@pytest.mark.parametrize(("make", "inputs"), CASES.values(), ids=CASES)
def test_training_is_pytorchs(make, inputs, mode):
    ours, theirs, our_step = make(nn).double(), make(torch.nn).double(), mode(step)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    with torch.no_grad():
        for name, x in theirs.state_dict().items():
            x.copy_(torch.tensor(ours.state_dict()[name].numpy()))
    our_optimizer, their_optimizer = tg.optim.SGD(ours.parameters(), 0.5), torch.optim.SGD(theirs.parameters(), 0.5)
    for is_training in (True, True, True, False):
        expected = step(theirs.train(is_training), their_optimizer, *map(torch.tensor, inputs))
        assert our_step(ours.train(is_training), our_optimizer, *map(tg.tensor, inputs)) == pytest.approx(expected)
    for name, x in theirs.state_dict().items():
        np.testing.assert_allclose(ours.state_dict()[name].numpy(), x, atol=1e-6)


@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_a_copy_has_weights_of_its_own(norm):
    layer, x = norm(nn.Linear(4, 3)).eval(), tg.ones(4, dtype="float32")
    with tg.no_grad():
        before, copies = layer(x), [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
        for parameter in layer.parameters():
            parameter += 1
        assert all(each(x).tolist() == before.tolist() != layer(x).tolist() for each in copies)
    with pytest.raises(ValueError, match="apply it once"):
        norm(layer)


def test_starting_values_reach_a_weight_with_a_spectral_norm():
    layer = nn.utils.spectral_norm(nn.Linear(2, 1))
    nn.init.constant_(layer.weight.data, 3.0)
    assert layer.weight_orig.tolist() == [[3, 3]]


@pytest.mark.parametrize("offsets", [[1, 2], [0, 4, 2], [0, 7]])
def test_bad_offsets_are_refused(offsets, mode):
    with pytest.raises((ValueError, IndexError), match="offsets must start at 0"):
        mode(nn.EmbeddingBag(6, 3))(IDS, np.array(offsets))
