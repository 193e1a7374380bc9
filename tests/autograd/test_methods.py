"""The table that gives Tensor its operators and methods."""

import pytest

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd import methods
from tapegrad.autograd.interop.torch_spellings import REFUSALS
from tapegrad.autograd.jit.trace import StandIn

OWN_ORDER_OF_ARGUMENTS = {"compress", "partition", "sort"}


def test_an_operator_is_the_function_itself():
    assert Tensor.__mul__ is tg.multiply
    assert Tensor.__matmul__ is tg.matmul
    assert Tensor.__neg__ is tg.negative


def test_a_method_is_the_function_of_the_same_name():
    shared = [name for name in methods.METHODS if name in vars(tg) and name not in OWN_ORDER_OF_ARGUMENTS]
    assert len(shared) > 100
    assert [name for name in shared if getattr(Tensor, name) is not getattr(tg, name)] == []


def test_no_name_stands_in_two_tables():
    names = [*methods.OPERATORS, *methods.PROPERTIES, *methods.METHODS, *methods.PROTOCOLS, *REFUSALS]
    assert len(names) == len(set(names))


def test_dir_lists_the_real_members_and_not_the_spellings_that_only_raise():
    x = Tensor([1.0, 2.0])
    assert {*methods.METHODS, *methods.PROPERTIES, "backward", "grad"} <= set(dir(x))
    assert not REFUSALS.keys() & dir(x)
    with pytest.raises(AttributeError, match="PyTorch's spelling"):
        x.unsqueeze(0)


def test_no_member_is_hidden_on_the_tensors_that_jit_passes_in():
    assert tg.jit(lambda x: x.trace())(Tensor([[1.0, 2.0], [3.0, 4.0]])).item() == 5
    assert not vars(StandIn).keys() & {*methods.METHODS, *methods.PROPERTIES}
