"""The table that gives Tensor its operators and methods."""

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd import methods
from tapegrad.autograd.interop.pytorch import torch_spellings
from tapegrad.autograd.jit.trace import StandIn

OWN_ARGUMENTS = {"add", "compress", "flatten", "partition", "repeat", "sort"}


def test_an_operator_is_the_function_itself():
    assert Tensor.__mul__ is tg.multiply
    assert Tensor.__matmul__ is tg.matmul
    assert Tensor.__neg__ is tg.negative


def test_a_method_is_the_function_of_the_same_name():
    shared = [name for name in methods.METHODS if name in vars(tg) and name not in OWN_ARGUMENTS]
    assert len(shared) > 100
    assert [name for name in shared if getattr(Tensor, name) is not getattr(tg, name)] == []


def test_no_name_stands_in_two_tables():
    names = [*methods.OPERATORS, *methods.PROPERTIES, *methods.METHODS, *methods.PROTOCOLS, *torch_spellings.METHODS]
    assert len(names) == len(set(names))


def test_dir_lists_the_members():
    x = Tensor([1.0, 2.0])
    assert {*methods.METHODS, *methods.PROPERTIES, "backward", "grad"} <= set(dir(x))


def test_no_member_is_hidden_on_the_tensors_that_jit_passes_in():
    assert tg.jit(lambda x: x.trace())(Tensor([[1.0, 2.0], [3.0, 4.0]])).item() == 5
    assert not vars(StandIn).keys() & {*methods.METHODS, *methods.PROPERTIES, *torch_spellings.METHODS}
