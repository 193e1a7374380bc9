import contextlib
import gc
import signal

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.recording.hooks import HOOKED
from tapegrad.backends.arrays.threads import state_lock


class TestAnomaly:
    @pytest.mark.parametrize("data", [-1.0, [1.0, -1.0]])
    def test_forward_names_the_op_and_the_line(self, mode, data):
        function = mode(lambda x: tg.exp(tg.log(x * 2)))
        with np.errstate(all="ignore"):
            function(Tensor(data))
        message = r"log made a NaN in the forward pass.*test_debugging.*\n.*tg.log"
        with pytest.raises(tg.AnomalyError, match=message), tg.detect_anomaly():
            function(Tensor(data))

    @pytest.mark.parametrize("data", [0.0, [1.0, 0.0]])
    def test_backward_names_the_forward_line(self, data):
        x = Tensor(data, requires_grad=True)
        with tg.detect_anomaly():
            root = tg.sqrt(x * x)
            with pytest.raises(tg.AnomalyError, match=r"gradient of sqrt made an infinity.*\n *root = tg.sqrt"):
                root.sum().backward()
        assert x.grad is None

    def test_masks_and_unselected_branches_are_no_anomaly(self):
        x = Tensor([0.0, 4.0], requires_grad=True)
        with tg.detect_anomaly():
            tg.softmax(tg.where(x > 0, tg.sqrt(x), -np.inf) + 1)[1].backward()
        assert x.grad.tolist() == [0, 0]

    def test_it_ends_with_the_block(self):
        with pytest.raises(tg.AnomalyError), tg.detect_anomaly():
            Tensor(1.0) / 0
        with np.errstate(all="ignore"):
            assert (Tensor(1.0) / 0).item() == np.inf


class TestHooks:
    @pytest.mark.parametrize("shape", [(), (2,)])
    def test_a_hook_sees_the_whole_gradient_and_may_replace_it(self, shape):
        x, seen = tg.ones(shape, requires_grad=True), []
        h = 3 * x
        h.register_hook(lambda g: seen.append(g.sum().item() / g.size))
        h.register_hook(lambda g: -g)
        (h * h + h).sum().backward()
        assert seen == [7]
        assert (x.grad == -21).all()

    def test_a_leaf_keeps_its_hook_until_it_is_removed(self):
        x = Tensor(1.0, requires_grad=True)
        handle = x.register_hook(lambda g: g * 10)
        x.requires_grad_(False).requires_grad_()
        (2 * x).backward()
        handle.remove()
        (2 * x).backward()
        assert x.grad.item() == 22

    def test_a_hook_is_differentiated_with_the_rest(self):
        x = Tensor(2.0, requires_grad=True)
        h = x * x
        with h.register_hook(lambda g: g * x):
            (slope,) = tg.autograd.grad(h, x, create_graph=True)
        assert tg.autograd.grad(slope, x)[0].item() == 8

    def test_a_hook_inside_a_compiled_step(self, mode):
        x = Tensor([1.0, 2.0], requires_grad=True)

        def step():
            h = x * 5
            h.register_hook(lambda g: g.clip(0, 6))
            (h * h / 2).sum().backward()

        mode(step)()
        assert x.grad.tolist() == [25, 30]

    def test_a_hook_added_after_compiling_is_not_skipped(self):
        x = Tensor(1.0, requires_grad=True)
        slope = tg.jit(lambda: tg.autograd.grad(x * x, x)[0])
        slope()
        with x.register_hook(lambda g: g * 0), pytest.raises(tg.TraceError, match="hook"):
            slope()
        assert slope().item() == 2

    def test_hooks_go_with_their_tensor(self):
        gc.collect()
        before = len(HOOKED)
        tg.ones(2, requires_grad=True).register_hook(print)
        assert len(HOOKED) == before

    def test_errors(self):
        with pytest.raises(RuntimeError, match="requires_grad"):
            Tensor(1.0).register_hook(print)
        x = tg.ones(2, requires_grad=True)
        with x.register_hook(lambda g: g[:1]), pytest.raises(ValueError, match=r"hook: .*\(2,\).*\(1,\)"):
            x.sum().backward()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no timer signals on this platform")
@pytest.mark.parametrize(
    "block",
    [tg.no_grad(tg.is_grad_enabled), lambda: tg.checkpoint(int), lambda: tg.vmap(lambda x: x)(np.ones(1))],
    ids=["no_grad", "checkpoint", "vmap"],
)
def test_an_interrupt_never_leaves_a_mode_on(block):
    context = current_context()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for attempt in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 1e-7)
                while True:
                    block()
            except KeyboardInterrupt:  # a notebook keeps the traceback, and so all the frames that it passed through
                assert tg.is_grad_enabled() and current_context() is context
                assert not state_lock._is_owned()
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_a_mode_can_be_entered_by_hand_and_again():
    mode = tg.no_grad()
    with contextlib.ExitStack() as stack:
        stack.enter_context(mode)
        with tg.enable_grad(), mode:
            assert not tg.is_grad_enabled()
        assert not tg.is_grad_enabled()
    assert tg.is_grad_enabled()
