"""tapegrad, with its default settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workloads import Workload

import tapegrad as tg
from engines.torch_style import build_batches, build_inference, build_loss, build_model, build_step


class CheckpointedBlock(tg.nn.ResidualBlock):
    def forward(self, x: Any) -> Any:
        return tg.checkpoint(super().forward, x)


def training_step(
    workload: Workload, jit: bool, device: str = "cpu", checkpoint: bool = False
) -> tuple[Callable[..., Any], list[Any]]:
    tg.backends.use(device)
    model = build_model(tg, workload, CheckpointedBlock if checkpoint else tg.nn.ResidualBlock)
    if workload.optimizer:
        optimizer = getattr(tg.optim, workload.optimizer)(model.parameters(), **workload.settings)
        step = build_step(build_loss(tg, workload, model), optimizer)
    else:
        step = build_inference(tg, model)
    return tg.jit(step) if jit else step, build_batches(tg, workload, device)


def library(jit: bool) -> Any:
    return tg


def leaf_maker(jit: bool) -> Callable[[Any], Any]:
    return lambda value: tg.Tensor(value, requires_grad=True)
