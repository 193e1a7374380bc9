"""Which submodules `fit` trains in eval mode."""

import copy

import numpy as np
import pytest

from tapegrad import nn

X = np.random.default_rng(0).normal(size=(8, 2))


def network():
    return nn.Sequential(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), nn.BatchNorm1d(2))


def updates(model, jit=False, **options):
    """How often each batch norm moves its statistics in a `fit` of three steps."""
    norms = [x for x in model.modules() if isinstance(x, nn.BatchNorm1d)]
    before = [x.num_batches_tracked.item() for x in norms]
    nn.fit(model, (X, X), loss=nn.MSELoss(), epochs=3, validation=(X, X), jit=jit, **options)
    assert not any(x.training for x in model.modules())
    return [x.num_batches_tracked.item() - count for x, count in zip(norms, before)]


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("part", [lambda model: model[0], lambda model: model[0][1]], ids=["block", "layer"])
def test_a_submodule_in_eval_mode_stays_so_in_this_fit_and_the_next(part, jit):
    part(model := network()).eval()
    assert updates(model, jit) == updates(model) == updates(copy.deepcopy(model.eval())) == [0, 3]
    assert model[0][1].running_mean.tolist() == [0, 0]


def test_a_model_that_is_in_eval_mode_as_a_whole_is_trained():
    model = network().eval()
    assert updates(model) == updates(model) == [3, 3]
    assert updates(nn.Sequential(model, nn.BatchNorm1d(2))) == [3, 3, 3]


def test_modes_can_be_changed_between_two_fits():
    updates(model := network())
    model.train()[1].eval()
    assert updates(model) == [3, 0]
    model[1].train()
    assert updates(model) == [3, 3]


def test_a_callback_can_evaluate_the_model_and_freeze_more():
    def evaluate(history):
        model.eval()(X)
        model.train()

    (model := network())[0].eval()
    assert updates(model, callbacks=evaluate) == updates(model, callbacks=lambda history: model.eval()) == [0, 3]
    assert updates(model, callbacks=lambda history: history.epochs == 2 and model[1].eval()) == [0, 2]


def test_an_overridden_train_decides_too():
    class Thawing(nn.Sequential):
        is_frozen = True

        def train(self, mode=True):
            super().train(mode)
            self[0].train(mode and not self.is_frozen)
            return self

    model = Thawing(nn.BatchNorm1d(2), nn.Linear(2, 2))
    assert updates(model, callbacks=lambda history: setattr(model, "is_frozen", history.epochs < 2)) == [1]


def test_a_submodule_can_be_frozen_after_a_fit():
    updates(model := network())
    model[0].eval()
    assert updates(model) == [0, 3]
