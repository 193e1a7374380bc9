"""The losses and metrics that `fit` reports are those of all the rows as one batch."""

from functools import partial

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import nn, optim

F = nn.functional
both = pytest.mark.parametrize("jit", [False, True], ids=["eager", "jit"])
RANDOM = np.random.default_rng(0)
LOGITS, WEIGHTS = RANDOM.normal(size=(7, 3)), [1.0, 5.0, 0.5]
LABELS, PADDED = np.array([0, 0, 1, 2, 1, 1, 2]), np.array([0, 1, -100, -100, -100, 2, 1])
SOFT = RANDOM.dirichlet(np.ones(3), 7)


class Echo(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(1.0)

    def forward(self, x):
        return x * self.scale


def figures(data, loss, metrics="accuracy", **options):
    """Those of one epoch, in which the outputs are the inputs and stay so."""
    model = Echo()
    if isinstance(data, tuple):
        options = {"batch_size": 2, "shuffle": False} | options
    history = nn.fit(
        model, data, loss=loss, optimizer=optim.SGD(model.parameters(), 0), epochs=1, validation=data, metrics=metrics,
        **options,
    )  # fmt: skip
    results = {name[4:]: values[0] for name, values in history.items() if name.startswith("val_")}
    assert results == pytest.approx({name: history[name][0] for name in results})
    return results


def squared(p, y):
    return (p - y.reshape(p.shape)).square().mean()


def flattened(p, y):
    return F.cross_entropy(p.reshape(-1, p.shape[-1]), y.reshape(-1), ignore_index=0)


PROBABILITIES, ANSWERS = [0.1, 0.2, 0.3, 0.9], [0, 0, 0, 1]
MANY = [[2.0, 1, -1], [-1, -2, 3]], [[1, 1, 0], [1, 0, 1]]
CLASSES = [[2.0, 1], [0, 1], [0, 1], [3, 1]]
SEQUENCES = np.eye(3)[[[1, 2, 2], [2, 1, 1]]]  # (batch, time, classes), with as many steps as classes
TOKENS = [[1, 2, 0], [1, 1, 0]]
ACCURACIES = {
    "BCELoss": (PROBABILITIES, ANSWERS, nn.BCELoss(), 1),
    "its function": (PROBABILITIES, ANSWERS, F.binary_cross_entropy, 1),
    "weighted, in a lambda": (PROBABILITIES, ANSWERS, lambda p, y: F.binary_cross_entropy(p, y, 2.0), 1),
    "a column": (np.c_[PROBABILITIES], ANSWERS, lambda p, y: F.binary_cross_entropy(p[:, 0], y), 1),
    "a sigmoid in the loss": (
        [0.2, 0.3, -1, 2],
        [1, 1, 0, 0],
        lambda p, y: F.binary_cross_entropy(p.sigmoid(), y),
        0.75,
    ),
    "logits": (PROBABILITIES, ANSWERS, nn.BCEWithLogitsLoss(), 0.25),
    "soft answers": (PROBABILITIES, [0.4, 0.6, 0.1, 0.7], nn.BCELoss(), 0.75),
    "least squares": ([-0.2, 0.2, 0.3, 1.1], ANSWERS, nn.MSELoss(), 1),
    "labels of -1 and 1": ([0.1, 0.2, -0.3, 0.9], [1, 1, -1, -1], nn.MSELoss(), 0.75),
    "own loss of probabilities": (PROBABILITIES, ANSWERS, squared, 1),
    "own loss of logits": ([0.1, 0.2, -3, 0.9], [1, 1, 0, 0], lambda p, y: (F.softplus(p) - p * y).mean(), 0.75),
    "multi-label logits": (*MANY, nn.BCEWithLogitsLoss(), 5 / 6),
    "multi-label probabilities": ([[0.9, 0.6], [0.4, 0.1]], [[1, 0], [0, 0]], nn.BCELoss(), 0.75),
    "multi-label with own loss": (*MANY, squared, 5 / 6),
    "masks": (np.reshape(PROBABILITIES, (1, 1, 2, 2)), np.reshape(ANSWERS, (1, 1, 2, 2)), nn.BCELoss(), 1),
    "labels": (CLASSES, [0, 1, 0, 0], nn.CrossEntropyLoss(), 0.75),
    "log-probabilities": (CLASSES, [0, 1, 0, 0], nn.NLLLoss([1.0, 9.0]), 0.75),
    "padding": (CLASSES, [0, 1, -100, -100], nn.CrossEntropyLoss(), 1),
    "uneven padding": (CLASSES, [0, 1, 0, -100], F.cross_entropy, 2 / 3),
    "ignore_index": (CLASSES, [0, 1, 0, 7], partial(F.cross_entropy, ignore_index=7), 2 / 3),
    "soft labels": (CLASSES, [[0.9, 0.1], [0.6, 0.4], [0.2, 0.8], [0, 0]], nn.CrossEntropyLoss(), 2 / 3),
    "KL": (CLASSES, [[0.9, 0.1], [0.6, 0.4], [0.2, 0.8], [1, 0]], nn.KLDivLoss(reduction="batchmean"), 0.75),
    "one-hot least squares": (CLASSES, np.eye(2)[[0, 1, 0, 0]], nn.MSELoss(), 0.75),
    "labels with own loss": (CLASSES, [0, 1, 0, -100], lambda p, y: p.mean(), 2 / 3),
    "classes on axis 1": (SEQUENCES.swapaxes(1, 2), TOKENS, nn.CrossEntropyLoss(ignore_index=0), 0.75),
    "classes last": (SEQUENCES, TOKENS, flattened, 0.75),
    "classes last with own loss": (SEQUENCES[:, :2], [[1, 2], [1, 1]], lambda p, y: p.mean(), 0.75),
}


@both
@pytest.mark.parametrize("name", ACCURACIES)
def test_accuracy(name, jit):
    outputs, labels, loss, right = ACCURACIES[name]
    assert figures((outputs, labels), loss, jit=jit)["accuracy"] == pytest.approx(right)


def test_labels_that_do_not_go_with_the_outputs_are_named():
    with pytest.raises(ValueError, match=r"shape \(2, 3\) do not go with labels of shape \(2, 2\)"):
        figures((LOGITS, LOGITS[:, :2]), lambda p, y: p.mean(), jit=False)


LOSSES = {
    "padding": (nn.CrossEntropyLoss(), PADDED),
    "weights": (nn.CrossEntropyLoss(WEIGHTS), LABELS),
    "all at once": (nn.CrossEntropyLoss(WEIGHTS, ignore_index=1, label_smoothing=0.1), LABELS),
    "all ignored": (nn.CrossEntropyLoss(), np.full(7, -100)),
    "nll": (partial(F.nll_loss, weight=WEIGHTS), PADDED),
    "scaled in a lambda": (lambda p, y: 2 * F.cross_entropy(p / 3, y, WEIGHTS), PADDED),
    "sum": (nn.CrossEntropyLoss(WEIGHTS, reduction="sum"), PADDED),
    "sum in a lambda": (lambda p, y: F.mse_loss(p, y, reduction="sum"), SOFT),
    "sum over the rows": (lambda p, y: F.mse_loss(p, y, reduction="sum") / len(y), SOFT),
    "none, then a mean": (lambda p, y: F.cross_entropy(p, y, reduction="none").mean(), PADDED),
    "soft": (nn.CrossEntropyLoss(WEIGHTS), SOFT),
    "batchmean": (nn.KLDivLoss(reduction="batchmean"), SOFT),
    "binary sum": (nn.BCEWithLogitsLoss(reduction="sum", pos_weight=WEIGHTS), SOFT),
}


@both
@pytest.mark.parametrize("name", LOSSES)
def test_the_loss_is_that_of_one_whole_batch(name, jit):
    loss, target = LOSSES[name]
    whole = loss(tg.tensor(LOGITS), tg.tensor(target)).item()
    assert figures((LOGITS, target), loss, {"same": loss}, jit=jit) == pytest.approx({"loss": whole, "same": whole})


def test_sequences_of_different_lengths_count_by_their_elements():
    data = [(np.ones((2, 1)), np.zeros((2, 1))), (np.full((2, 3), 3.0), np.zeros((2, 3)))]
    assert figures(data, nn.MSELoss(), "mae") == {"loss": 7, "mae": 2.5}


@both
def test_a_loss_may_be_compiled_or_mapped_by_itself(jit):
    mapped = lambda p, y: tg.vmap(F.cross_entropy)(p, y).mean()  # noqa: E731
    whole = {"loss": F.cross_entropy(LOGITS, LABELS).item(), "accuracy": (LOGITS.argmax(1) == LABELS).mean()}
    for loss in (tg.jit(F.cross_entropy), mapped):
        assert figures((LOGITS, LABELS), loss, jit=jit) == pytest.approx(whole)
