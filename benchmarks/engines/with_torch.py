"""PyTorch, with a fused optimizer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from workloads import Workload

from engines.torch_style import build_batches, build_loss, build_model, build_step


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.body(x)


def _configure(threads: int) -> None:
    torch.set_flush_denormal(True)  # Adam's moments decay into them; set first, so that new threads inherit it
    torch.set_num_threads(threads)


def training_step(workload: Workload, threads: int, compiled: bool = False) -> tuple[Callable[..., Any], list[Any]]:
    _configure(threads)
    model = build_model(torch, workload, Block)
    if workload.image:
        model.to(memory_format=torch.channels_last)
    optimizer = getattr(torch.optim, workload.optimizer)(model.parameters(), **workload.settings, fused=True)
    loss_of = build_loss(torch, workload, model)
    return build_step(torch.compile(loss_of) if compiled else loss_of, optimizer), build_batches(torch, workload)


def leaf_maker(threads: int) -> Callable[[Any], Any]:
    _configure(threads)
    return lambda value: torch.tensor(value, dtype=torch.float64 if type(value) is float else None, requires_grad=True)
