"""A routine gives the same results in every namespace."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.backends.arrays.routines import Routine


@pytest.mark.parametrize("takes_stacks", [True, False])
def test_a_routine_runs_on_each_example(mode, takes_stacks):
    def rolled(x, y, places):
        assert x.shape == y.shape and (takes_stacks or x.ndim == 1)
        return np.roll(x, places, -1) + y, x.sum(-1)

    def types(x, y, places):
        return [(x.shape, x.dtype), (x.shape[:-1], x.dtype)]

    routine = Routine("rolled", rolled, types, takes_stacks=takes_stacks)
    op = Op("rolled", lambda xp, x, y: xp.multiply(*xp.routine(routine, (x, y), 1)), [None, None])
    x, y = np.arange(6.0).reshape(2, 3), np.arange(3.0)
    result = mode(tg.vmap(lambda row: apply(op, row, tg.tensor(y))))(tg.tensor(x))
    assert result.tolist() == ((np.roll(x, 1, 1) + y) * x.sum(1, keepdims=True)).tolist()
