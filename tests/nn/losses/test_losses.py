"""Losses: their exact values, and the targets that they refuse."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import Tensor, nn

F = nn.functional


def test_mse_averages_over_every_entry(mode):
    assert mode(F.mse_loss)(tg.zeros((2, 2)), Tensor([[1, 2], [3, 4]])).item() == 7.5


@pytest.mark.parametrize("labels", [[2, 0], np.array([2, 0], "uint8"), pd.Series([2, 0]), Tensor([2, 0])], ids=type)
def test_the_gradient_of_the_logits_is_p_minus_y_over_the_batch(labels, mode):
    logits = tg.randn(2, 3, requires_grad=True)
    mode(lambda x, y: F.cross_entropy(x, y).backward())(logits, labels)
    p = np.exp(logits.numpy()) / np.exp(logits.numpy()).sum(1, keepdims=True)
    assert_allclose(logits.grad.numpy(), (p - np.eye(3)[[2, 0]]) / 2)


@pytest.mark.parametrize(
    "criterion",
    [nn.CrossEntropyLoss(), nn.CrossEntropyLoss([1, 2, 3], label_smoothing=0.1), nn.NLLLoss([1, 2, 3])],
)
def test_a_batch_of_nothing_but_padding_has_no_loss(criterion, mode):
    logits = tg.randn(2, 3, requires_grad=True)

    @mode
    def run(labels):
        loss = criterion(logits, labels)
        loss.backward()
        return loss

    assert run(Tensor([-100, -100])).item() == 0
    assert not logits.grad.numpy().any()


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (F.cross_entropy, [[1.0, 0.0]]),
        (F.kl_div, [[1.0, 0.0]]),
        (nn.KLDivLoss(log_target=True), [[0.0, -math.inf]]),
        (nn.CrossEntropyLoss([1, 0], label_smoothing=0.5), [0]),
    ],
)
def test_a_class_that_never_occurs_may_be_ruled_out(loss, target, mode):
    value, gradient = mode(tg.value_and_grad(loss))(np.array([[0.0, -math.inf]]), np.array(target))
    assert value == 0 and np.isfinite(gradient).all()


def test_a_certain_prediction_has_a_finite_binary_loss(mode):
    loss = tg.value_and_grad(nn.BCELoss(reduction="sum"))
    value, gradient = mode(loss)(np.array([0.0, 1.0, 0.0, 1.0]), np.array([0, 1, 1, 0]))
    assert value == 200 and gradient.tolist() == [0, 0, -1e12, 1e12]


def test_settings_and_weights_from_numpy_keep_the_loss_in_float32(mode):
    x, half, weight = tg.randn(2, 3, dtype="float32"), np.float64(0.5), pd.Series([1, 2, 3])
    criteria = [nn.HuberLoss(delta=half), nn.SmoothL1Loss(beta=half), nn.BCEWithLogitsLoss(pos_weight=weight)]
    criteria.append(nn.CrossEntropyLoss(weight, label_smoothing=half))
    assert all(loss.dtype == "float32" for loss in mode(lambda y: [f(x, y) for f in criteria])(np.eye(3)[:2]))


def test_the_logistic_loss_is_smooth_at_zero():
    def loss(z):
        return F.binary_cross_entropy_with_logits(z, True)

    assert [loss(0.0).item(), tg.grad(loss)(0.0), tg.grad(tg.grad(loss))(0.0)] == [math.log(2), -0.5, 0.25]


@pytest.mark.parametrize(
    ("loss", "shape", "target", "message"),
    [
        (F.mse_loss, (4, 1), np.ones(4), r"mse_loss: .*\(4, 1\).*\(4,\); use target\.reshape\(-1, 1\)"),
        (F.mse_loss, (4,), np.ones((4, 1)), r"mse_loss: .*\(4,\).*\(4, 1\); use target\.reshape\(-1\)"),
        (F.mse_loss, (4, 2), np.ones(2), r"mse_loss: .*\(4, 2\).*\(2,\); give one target"),
        (F.mse_loss, (4, 2), np.ones((2, 4)), r"mse_loss: .*\(4, 2\).*\(2, 4\); give one target"),
        (F.binary_cross_entropy_with_logits, (4, 1), np.ones(4), r"with_logits: .*\(4, 1\).*\(4,\).*reshape"),
        (F.binary_cross_entropy_with_logits, (2,), [1.0, -1.0], r"with_logits: .*0 to 1.*-1.*\(y \+ 1\) / 2"),
        (F.cross_entropy, (2, 3), [0, -1], r"cross_entropy: label -1 .*3 classes; use labels from 0 to 2"),
        (F.cross_entropy, (2, 3), [3, 0], r"cross_entropy: label 3 .*3 classes"),
        (F.cross_entropy, (2, 3), [0.0, 1.0], r"cross_entropy: .*integers.*float64.*astype"),
        (F.cross_entropy, (2, 3), np.eye(3, dtype=int)[:2], r"cross_entropy: .*\(2, 3\).*argmax\(axis=1\)"),
        (F.cross_entropy, (2, 1), [[0.0], [1.0]], r"cross_entropy: .*single class.*binary_cross_entropy_with_logits"),
        (F.cross_entropy, (3,), [0.0, 2.0, 1.0], r"cross_entropy: .*probabilities.*2\.0.*int64"),
        (nn.CrossEntropyLoss(ignore_index=0), (1, 2), [[0.5, 0.5]], r"cross_entropy: ignore_index needs integer"),
        (nn.CrossEntropyLoss([1, 2]), (2, 3), [0, 1], r"cross_entropy: weight .*\(2,\).*3 classes"),
        (nn.CrossEntropyLoss([1, 2, 3]), (2, 3), [0, 7], r"cross_entropy: label 7 .*3 classes"),
        (F.nll_loss, (2, 3), [0, -1], r"nll_loss: label -1 .*3 classes"),
        (F.l1_loss, (4, 1), np.ones(4), r"l1_loss: .*\(4, 1\).*\(4,\)"),
        (F.huber_loss, (4, 1), np.ones(4), r"huber_loss: .*\(4, 1\).*\(4,\)"),
        (nn.HuberLoss(delta=0), (4,), np.ones(4), r"huber_loss: delta .*0.*l1_loss"),
        (F.kl_div, (2,), [-0.5, -1.0], r"kl_div: .*-0\.5.*log_target=True"),
        (lambda x, y: F.binary_cross_entropy(x + 2, y), (1,), [1], r"entropy: predictions .*2\.0.*with_logits"),
        (nn.BCELoss(np.ones(4)), (4, 1), np.ones((4, 1)), r"binary_cross_entropy: weight .*\(4,\).*\(4, 1\)"),
        (F.cross_entropy, (2, 3), [[0], [1]], r"cross_entropy: .*\(2, 3\).*\(2, 1\).*shape \(2,\)"),
        (F.cross_entropy, (2, 4, 3), np.zeros((2, 4), int), r"cross_entropy: .*\(2, 4, 3\).*\(2, 4\).*axis 1"),
    ],
)
def test_errors_name_the_loss_both_sides_and_the_remedy(loss, shape, target, message, mode):
    with pytest.raises((TypeError, ValueError), match=message):
        mode(loss)(tg.zeros(shape), Tensor(target))


def test_an_unknown_reduction_is_refused():
    with pytest.raises(ValueError, match=r"MSELoss: .*'average'.*'mean'"):
        nn.MSELoss(reduction="average")


def test_pytorchs_retired_arguments_are_not_taken_for_others():
    with pytest.raises(TypeError, match="positional"):
        F.cross_entropy(tg.zeros((1, 2)), [0], None, False)
