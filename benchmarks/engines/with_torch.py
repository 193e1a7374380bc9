"""PyTorch, with a fused optimizer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from workloads import Workload

from engines.torch_style import build_batches, build_inference, build_loss, build_model, build_step


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.body(x)


def _configure(threads: int) -> None:
    torch.set_flush_denormal(True)  # Adam's moments decay into them; set first, so that new threads inherit it
    torch.set_num_threads(threads)
    torch.backends.cudnn.allow_tf32 = False  # as for matrix products, where it is the default
    torch.backends.cudnn.benchmark = True


def _as_cuda_graph(step: Callable[..., Any], model: nn.Module, optimizer: Any, batch: Any) -> Callable[..., Any]:
    """The whole step as one replay. Capture needs steps to warm up, whose effects are then undone."""
    inputs, weights = [x.clone() for x in batch], [x.detach().clone() for x in model.parameters()]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step(*inputs)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    optimizer.zero_grad()
    with torch.cuda.graph(graph, stream=side):
        loss = step(*inputs).detach()
    with torch.no_grad():
        for parameter, weight in zip(model.parameters(), weights):
            parameter.copy_(weight)
            for x in optimizer.state[parameter].values():
                x.zero_()

    def replay(x: torch.Tensor, y: torch.Tensor, alive: Any = step) -> torch.Tensor:  # a graph holds no tensor
        inputs[0].copy_(x)
        inputs[1].copy_(y)
        graph.replay()
        return loss

    return replay


def training_step(
    workload: Workload, threads: int = 1, compiled: bool = False, device: str = "cpu", graphed: bool = False
) -> tuple[Callable[..., Any], list[Any]]:
    _configure(threads)
    model, batches = build_model(torch, workload, Block).to(device), build_batches(torch, workload, device)
    if workload.image:
        model.to(memory_format=torch.channels_last)
    if not workload.optimizer:
        return build_inference(torch, torch.compile(model) if compiled else model), batches
    options = {"capturable": True} if graphed and workload.optimizer == "Adam" else {}
    optimizer = getattr(torch.optim, workload.optimizer)(model.parameters(), **workload.settings, **options, fused=True)
    loss_of = build_loss(torch, workload, model)
    step = build_step(torch.compile(loss_of) if compiled else loss_of, optimizer)
    return _as_cuda_graph(step, model, optimizer, batches[0]) if graphed else step, batches


def library(threads: int) -> Any:
    _configure(threads)
    return torch


def leaf_maker(threads: int) -> Callable[[Any], Any]:
    _configure(threads)
    return lambda value: torch.tensor(value, dtype=torch.float64 if type(value) is float else None, requires_grad=True)
