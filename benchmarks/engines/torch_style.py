"""What tapegrad and PyTorch share: both run this very code, with their own package as `library`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workloads import Workload


def build_model(library: Any, workload: Workload, block: Callable[[int], Any]) -> Any:
    nn = library.nn
    makers = {"linear": nn.Linear, "tanh": nn.Tanh, "relu": nn.ReLU, "block": block}
    model = nn.Sequential(*(makers[kind](*sizes) for kind, *sizes in workload.layers))
    model.load_state_dict(dict(zip(model.state_dict(), map(library.tensor, workload.weights()), strict=True)))
    return model


def build_loss(library: Any, workload: Workload, model: Any) -> Callable[[Any, Any], Any]:
    functional, grad = library.nn.functional, library.autograd.grad

    def laplacian(x: Any) -> Any:
        x = x.detach().requires_grad_()
        (slopes,) = grad(model(x).sum(), x, create_graph=True)
        first, *others = (grad(slopes[:, i].sum(), x, create_graph=True)[0][:, i : i + 1] for i in range(x.shape[1]))
        return sum(others, first)

    predict = laplacian if workload.loss == "laplacian" else model
    criterion = functional.cross_entropy if workload.loss == "cross_entropy" else functional.mse_loss
    return lambda x, y: criterion(predict(x), y)


def build_step(loss_of: Callable[[Any, Any], Any], optimizer: Any) -> Callable[[Any, Any], Any]:
    def step(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def build_batches(library: Any, workload: Workload) -> list[tuple[Any, Any]]:
    return [(library.tensor(x), library.tensor(y)) for x, y in workload.batches()]
