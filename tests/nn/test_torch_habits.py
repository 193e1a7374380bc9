"""Programs as a PyTorch user writes them from memory."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn, optim

F = nn.functional


def assert_same_state(model, twin):
    for (name, x), y in zip(model.state_dict().items(), twin.state_dict().values(), strict=True):
        assert_allclose(x.numpy(), y.numpy(), atol=1e-9, err_msg=name)


class Block(nn.Module):
    def __init__(self, recompute):
        super().__init__()
        self.recompute, self.relu = recompute, nn.ReLU(inplace=True)
        self.add_module("body", nn.Sequential(nn.Conv2d(2, 2, 3, 1, 1, bias=False), nn.BatchNorm2d(2), nn.Dropout(0.2)))

    def branch(self, x):
        out = self.body(x)
        out += x
        return self.relu(out)

    def forward(self, x):
        return tg.checkpoint(self.branch, x) if self.recompute else self.branch(x)


def test_a_recomputed_compiled_and_resumed_resnet_equals_a_plain_one(tmp_path):
    def train(epochs, recompute, **options):
        tg.manual_seed(0)
        data = tg.randn(12, 2, 4, 4), tg.randint(2, (12,))
        model = nn.Sequential(Block(recompute), nn.AdaptiveAvgPool2d(1), nn.Flatten()).double()
        optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9, nesterov=True)
        nn.fit(model, data, loss=F.cross_entropy, optimizer=optimizer, epochs=epochs, batch_size=6, **options)
        return model

    train(1, True, jit=False, checkpoint=tmp_path / "run")
    assert_same_state(train(3, True, checkpoint=tmp_path / "run"), train(3, False, jit=False))


def test_a_compiled_gan_equals_an_eager_one():
    def train(wrap):
        tg.manual_seed(0)
        maker = nn.MLP([2, 4, 1]).double()
        judge = nn.Sequential(nn.Linear(1, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1), nn.Sigmoid()).double()
        making, judging = (optim.SGD(x.parameters(), 0.1, momentum=0.5) for x in (maker, judge))

        @wrap
        def step(real):
            judge.zero_grad()
            label, fake = tg.ones((8, 1)), maker(tg.randn(8, 2))
            F.binary_cross_entropy(judge(real), label).backward()
            F.binary_cross_entropy(judge(fake.detach()), label.fill_(0)).backward()
            judging.step()
            maker.zero_grad()
            F.binary_cross_entropy(judge(fake), label.fill_(1)).backward()
            making.step()

        for _ in range(4):
            step(tg.randn(8, 1) + 2)
        return nn.ModuleList([maker, judge])

    assert_same_state(train(tg.jit), train(lambda step: step))


def test_a_model_that_differentiates_itself_is_fitted_and_validated():
    class Decay(nn.MLP):
        @tg.enable_grad()
        def forward(self, x):
            x = x.detach().requires_grad_()
            u = 1 + x * super().forward(x)
            return tg.autograd.grad(u.sum(), x, create_graph=True)[0] + u

    tg.manual_seed(0)
    model, x = Decay([1, 8, 1], nn.Tanh).double(), np.linspace(0, 1, 9)[:, None]
    optimizer = optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe")
    history = nn.fit(model, (x, 0 * x), loss=F.mse_loss, optimizer=optimizer, epochs=2, validation=(x, 0 * x))
    assert history["val_loss"][-1] < 1e-4


def test_a_tied_weight_loads_from_one_key_but_not_from_two_that_differ():
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3, bias=False))
    model[1].weight = model[0].weight
    assert model.load_state_dict({"0.weight": np.ones((3, 2))}) == ([], [])
    model.load_state_dict({"0.weight": np.ones((3, 2)), "1.weight": np.ones((3, 2))})
    with pytest.raises(ValueError, match=r"0\.weight and 1\.weight are one tied tensor"):
        model.load_state_dict({"0.weight": np.zeros((3, 2)), "1.weight": np.full((3, 2), 2.0)})
    assert (model[1].weight == 1).all()


def test_a_buffer_need_not_be_saved():
    model = nn.Linear(1, 1, bias=False)
    model.register_buffer("mask", tg.ones(2), persistent=False)
    assert list(model.state_dict()) == ["weight"] and model.float().cpu().mask.dtype == "float32"
    assert nn.functional_call(model, dict(model.named_buffers()), tg.ones(1).to("cpu")).shape == (1,)


def test_parameters_cannot_be_hidden_by_accident():
    model = nn.Module()
    for value in (tg.jit(nn.Linear(1, 1)), [tg.jit(nn.Linear(1, 1))]):
        with pytest.raises(TypeError, match="hides its parameters"):
            model.part = value
    with pytest.raises(TypeError, match=r"pass an nn\.Parameter"):
        model.register_parameter("scale", tg.ones(1))
    with pytest.raises(AttributeError, match="data_parallel"):
        nn.DataParallel(model)
    model.part = nn.Linear(1, 1)
    model.fast = tg.jit(model.part)
    assert model.num_parameters() == 2


def test_validation_columns_in_another_order_are_refused():
    x = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    with pytest.raises(ValueError, match=r"validation data has \['b', 'a'\]"):
        nn.fit(nn.Linear(2, 1), (x, x[["a"]]), loss=F.mse_loss, epochs=1, validation=(x[["b", "a"]], x[["a"]]))


def test_accuracy_skips_the_label_that_the_loss_ignores():
    model = nn.Linear(3, 3, bias=False)
    model.weight.data = np.diag([-1.0, 1.0, 1.0])
    loss = nn.CrossEntropyLoss(ignore_index=0)
    assert nn.fit(model, (np.eye(3), [0, 1, 2]), loss=loss, epochs=1, metrics="accuracy")["accuracy"] == [1]


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit], ids=["eager", "jit"])
def test_one_hot_and_normalize(wrap):
    one_hot = wrap(lambda labels: F.one_hot(labels, 3))
    assert one_hot(tg.tensor([2, 0])).tolist() == F.one_hot([2, 0]).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(IndexError, match="label 3 is out of range"):
        one_hot(tg.tensor([3, 0]))
    assert_allclose(wrap(F.normalize)(tg.tensor([[3.0, 4.0], [0.0, 0.0]])).numpy(), [[0.6, 0.8], [0, 0]])


def test_orthogonal_and_truncated_starts():
    tg.manual_seed(0)
    wide = nn.init.orthogonal_(nn.Conv1d(2, 3, 4).weight, gain=2).numpy().reshape(3, 8)
    tall = nn.init.orthogonal_(nn.Linear(3, 8).weight).numpy()
    assert_allclose([wide @ wide.T / 4, tall.T @ tall], [np.eye(3)] * 2, atol=1e-6)
    values = nn.init.trunc_normal_(tg.zeros(20_000), mean=1, a=-1, b=3).numpy()
    assert abs(values - 1).max() < 2 and values.std() == pytest.approx(0.88, abs=0.02)


@pytest.mark.parametrize(("a", "b"), [(9, 10), (-10, -9), (0.5, 2)])
def test_trunc_normal_draws_from_either_tail(a, b):
    tg.manual_seed(0)
    values = nn.init.trunc_normal_(tg.zeros(5000), a=a, b=b).numpy()
    assert scipy.stats.kstest(values, scipy.stats.truncnorm(a, b).cdf).pvalue > 1e-4
    with pytest.raises(ValueError, match="not multiples of std"):
        nn.init.trunc_normal_(tg.zeros(5), std=0.01, a=a, b=b)
