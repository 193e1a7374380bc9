"""L-BFGS. Its steps depend on the values that it sees, so it runs eagerly, around a function that may be compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.grad_modes import enable_grad
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.nn.optim.line_search import Point, strong_wolfe
from tapegrad.nn.optim.optimizer import Optimizer, Params
from tapegrad.nn.optim.update_kernels import Settings
from tapegrad.nn.optim.vectors import flatten, gradients_of, unflatten


def _largest(vector: Array) -> float:
    return float(abs(vector).max())


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth, full-batch problems. One `step` makes up to `max_iter` iterations.

    It estimates the curvature from the last `history_size` of them. `line_search_fn="strong_wolfe"`
    searches for each step's length, which is far more reliable than the fixed `lr`.

    >>> w = Tensor([0.0, 0.0], requires_grad=True)
    >>> optimizer = optim.LBFGS([w], max_iter=50, line_search_fn="strong_wolfe")
    >>> @tg.jit
    ... def closure():
    ...     optimizer.zero_grad()
    ...     loss = (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2
    ...     loss.backward()
    ...     return loss
    >>> _ = optimizer.step(closure); w.numpy().round(3)
    array([1., 1.])
    """

    _guarded_attributes = (*Optimizer._guarded_attributes, "_memory")  # type: ignore[assignment]

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        limits = {"max_iter": max_iter, "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        super().__init__(
            params, {"lr": lr, **limits, **tolerances, "history_size": history_size, "line_search_fn": line_search_fn}
        )
        # Of all the parameters as one vector, under PyTorch's keys: the last direction "d" and step length "t", and
        # past changes of the gradient and of the weights, with the reciprocals of their dot products.
        self._memory: dict[str, Any] = {"n_iter": 0, "func_evals": 0, "old_dirs": [], "old_stps": [], "ro": []}

    def add_param_group(self, param_group: Settings) -> None:
        if self.param_groups:
            raise ValueError("LBFGS: it moves all parameters as one vector, so it takes one group; pass a single list")
        super().add_param_group(param_group)

    def check(self, settings: Settings) -> None:
        if settings["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: line_search_fn is None or 'strong_wolfe', but got {settings['line_search_fn']!r}")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` clears the gradients, computes the loss, calls `backward` and returns the loss.

        The result is its first one, from before any change.
        """
        if current_trace() is not None:
            raise TraceError("LBFGS.step chooses its steps from the loss; call it outside, and jit its closure instead")
        if closure is None:
            raise TypeError("LBFGS: step needs a function that computes the loss and calls backward: step(closure)")
        settings, memory = self._settings(self.param_groups[0]), self._memory
        last_evaluation, tolerance = memory["func_evals"] + settings["max_eval"], settings["tolerance_change"]
        result, loss, grad = self._evaluate(closure)
        if _largest(grad) <= settings["tolerance_grad"]:
            if not gradients_of(self._parameters()):
                self._warn_of_no_gradients()
            return result

        for iteration in range(1, int(settings["max_iter"]) + 1):
            direction = self._direction(grad, int(settings["history_size"]))
            length = settings["lr"] * (1.0 if memory["n_iter"] else min(1.0, 1 / float(abs(grad).sum())))
            memory.update(n_iter=memory["n_iter"] + 1, d=direction, t=length, prev_flat_grad=grad, prev_loss=loss)
            start = Point(0.0, loss, float(grad @ direction), grad)
            if not start.slope <= -tolerance:
                break
            origin = flatten([x._data for x in self._parameters()])
            probe = functools.partial(self._probe, closure, origin, direction)
            if settings["line_search_fn"]:
                retries = int(last_evaluation - memory["func_evals"])
                length, loss, _, grad = strong_wolfe(probe, start, length, 1e-9 / _largest(direction), retries)
                memory["t"] = length
            elif iteration < settings["max_iter"]:
                _, loss, _, grad = probe(length)
            self._move_to(origin + length * direction)
            is_still = _largest(direction) * length <= tolerance or abs(loss - start.loss) < tolerance
            if is_still or _largest(grad) <= settings["tolerance_grad"] or memory["func_evals"] >= last_evaluation:
                break
        return result

    def _direction(self, grad: Array, history_size: int) -> Array:
        """Learns from the last step, and multiplies -grad by the estimate of the inverse Hessian."""
        memory = self._memory
        if not memory["n_iter"]:
            memory["H_diag"] = 1.0
            return -grad
        change, move = grad - memory["prev_flat_grad"], memory["d"] * memory["t"]
        if (curvature := float(change @ move)) > 1e-10:
            for key, newest in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
                memory[key] = [*memory[key], newest][-max(history_size, 1) :]
            memory["H_diag"] = curvature / float(change @ change)

        history = list(zip(memory["old_dirs"], memory["old_stps"], memory["ro"]))
        direction, weights = -grad, []
        for change, move, scale in reversed(history):
            weights.append(float(move @ direction) * scale)
            direction = direction - weights[-1] * change
        direction = direction * memory["H_diag"]
        for (change, move, scale), weight in zip(history, reversed(weights)):
            direction = direction + (weight - float(change @ direction) * scale) * move
        return direction

    def _evaluate(self, closure: Callable[[], Any]) -> tuple[Any, float, Array]:
        """What the closure returns, that as a number, and the gradient as one vector."""
        with enable_grad():
            result = closure()
        if result is None:
            raise TypeError("LBFGS: the closure returned None; end it with `return loss`")
        loss = as_tensor(result).detach()
        if self._average is not None:
            loss = self._average(loss)
        self._memory["func_evals"] += 1
        grads = [
            namespace_of(x._data).full(x.shape, 0, x.dtype) if x.grad is None else x.grad._data
            for x in self._parameters()
        ]
        return result, float(loss.item()), flatten(grads)

    def _probe(self, closure: Callable[[], Any], origin: Array, direction: Array, length: float) -> Point:
        self._move_to(origin + length * direction)
        try:
            _, loss, grad = self._evaluate(closure)
        except BaseException:  # such as Ctrl-C, which must not leave the weights at a wild guess
            self._move_to(origin)
            raise
        return Point(length, loss, float(grad @ direction), grad)

    def _move_to(self, vector: Array) -> None:
        parameters = self._parameters()
        for x, values in zip(parameters, unflatten(vector, [x._data for x in parameters])):
            x._data = values

    def state_dict(self) -> dict[str, Any]:
        memory = trees.map_leaves(lambda x: wrap(x) if hasattr(x, "shape") else x, self._memory)
        return super().state_dict() | {"state": {0: memory}}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        parameters = self._parameters()
        vector = wrap(flatten([x._data for x in parameters]))

        def restored(x: Any) -> Any:
            if not hasattr(x, "shape"):
                return x
            if x.shape and tuple(x.shape) != vector.shape:
                raise ValueError(
                    f"load_state_dict: the parameters hold {vector.size} numbers but the state has shape "
                    f"{tuple(x.shape)}, so nothing was changed; use the same kind of optimizer, on the same parameters"
                )
            return Tensor(x, dtype=vector.dtype, device=vector.device)._data if x.shape else x.item()

        memory = trees.map_leaves(restored, dict(state_dict.get("state", {}).get(0, {})))
        super().load_state_dict({**state_dict, "state": {}})
        self._memory = {"n_iter": 0, "func_evals": 0, "old_dirs": [], "old_stps": [], "ro": []} | memory
