"""Hooks on modules, eager and under jit."""

import copy
import gc
import weakref

import pytest

import tapegrad as tg
from tapegrad import Tensor, nn


class Product(nn.Module):
    def forward(self, a, b=3.0):
        return a * b, a + b


def doubler():
    layer = nn.Linear(1, 1, bias=False)
    layer.weight.data = 2
    return layer


def slope(model, x):
    x = x.detach().requires_grad_()
    return tg.autograd.grad(model(x).sum(), x)[0]


def test_forward_hooks_run_in_order_and_replace_values(mode):
    layer = doubler()
    layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    layer.register_forward_hook(lambda module, args, output: output + args[0])
    layer.register_forward_hook(lambda module, args, output: None)
    layer.register_forward_hook(lambda module, args, output: output * 10)
    assert mode(layer)(tg.ones(1)).item() == 60


@pytest.mark.parametrize(
    ("register", "hook"),
    [
        ("register_forward_pre_hook", lambda module, args: args[0] * 5),
        ("register_forward_hook", lambda module, args, output: output * 5),
        ("register_full_backward_hook", lambda module, grad_input, grad_output: (grad_input[0] * 5,)),
    ],
)
def test_adding_and_removing_is_noticed(mode, register, hook):
    model, x = nn.Sequential(doubler()), tg.ones(1)
    run = mode(lambda x: slope(model, x))
    assert run(x).item() == 2
    first = getattr(model[0], register)(hook)
    assert run(x).item() == 10
    with getattr(model[0], register)(hook):
        assert run(x).item() == 50
    assert run(x).item() == 10
    first.remove(), first.remove()
    assert run(x).item() == 2


def test_a_hook_reads_current_values_and_writes_tensors(mode):
    layer, settings, total = doubler(), {"scale": 1}, tg.zeros(1)

    def hook(module, args, output):
        total[...] += output.detach() * settings["scale"]

    layer.register_forward_hook(hook)
    run = mode(layer)
    for settings["scale"] in (1, 1, 10):
        run(tg.ones(1))
    assert total.item() == 24


@pytest.mark.parametrize("register", ["register_forward_hook", "register_full_backward_hook"])
def test_under_jit_a_hook_runs_on_every_call(register):
    layer, seen = doubler(), []
    getattr(layer, register)(lambda *args: seen.append(1))
    jitted = tg.jit(lambda x: slope(layer, x))
    jitted(tg.ones(1)), jitted(tg.ones(1))
    assert seen == [1, 1]


def test_a_backward_hook_sees_this_module_s_share_of_each_gradient():
    module, seen = Product(), []
    module.register_full_backward_hook(lambda _, *both: seen.append([[x and x.item() for x in xs] for xs in both]))
    a, b = Tensor(2.0, requires_grad=True), Tensor(5.0, requires_grad=True)
    product, total = module(a, b)
    (product + 10 * total + 100 * a).backward()
    module(a, 4.0)[0].backward()
    assert seen == [[[15, 12], [1, 10]], [[4, None], [1, None]]]
    assert (a.grad.item(), b.grad.item()) == (119, 12)


def test_a_backward_hook_runs_when_no_input_needs_a_gradient():
    layer, seen = doubler(), []
    layer.register_full_backward_hook(lambda _, inputs, outputs: seen.append((inputs, outputs[0].item())))
    loss = (3 * layer(tg.ones(1))).sum()
    loss.backward(retain_graph=True), loss.backward()
    assert seen == [((None,), 3)] * 2 and layer.weight.grad.item() == 6


def test_higher_derivatives_and_transforms_pass_through(mode):
    layer = nn.Sequential(lambda x: x**3)
    layer.register_full_backward_hook(lambda *args: None)
    assert mode(tg.grad(tg.grad(layer)))(2.0) == 12
    assert mode(tg.vmap(tg.grad(layer)))(Tensor([1.0, 2.0])).tolist() == [3, 12]


@pytest.mark.parametrize(("result", "message"), [((None, None), "2 gradients for 1"), ((tg.ones(3),), "shape")])
def test_a_replacement_must_fit(result, message):
    layer = doubler()
    layer.register_full_backward_hook(lambda *args: result)
    with pytest.raises(ValueError, match=message):
        slope(layer, tg.ones(1))


def test_a_hook_must_be_callable():
    with pytest.raises(TypeError, match="register_forward_hook: expected a function"):
        doubler().register_forward_hook(3)


def test_a_copy_has_hooks_of_its_own():
    layer = doubler()
    with layer.register_forward_hook(lambda module, args, output: -output):
        twin = copy.deepcopy(layer)
    assert (layer(tg.ones(1)).item(), twin(tg.ones(1)).item()) == (2, -2)


def test_hooks_make_no_reference_cycle():
    gc.disable()
    try:
        layer = doubler()
        handle, reference = layer.register_full_backward_hook(lambda *args: None), weakref.ref(layer)
        slope(layer, tg.ones(1))
        del layer
        assert reference() is None
        handle.remove()
    finally:
        gc.enable()
