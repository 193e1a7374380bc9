"""The jobs that `real_models.py` times, with their sizes, and the task that runs one on tapegrad or on PyTorch."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from engines import Engine
from models import Calls
from worker import Task

EXAMPLES = Path(__file__).parents[1] / "examples"
CHECKED = 3


class Job(NamedTuple):
    """`source` is a function in models/, as "file.function", or else a program in examples/pytorch/."""

    source: str
    sizes: dict[str, tuple[int, int, int]]  # the usual value of each, and the least and greatest that are drawn
    peers: tuple[str, ...] = ()  # beside PyTorch

    @property
    def draws_noise(self) -> bool:
        return "." not in self.source


_GPT2 = {"blocks": (6, 1, 6), "heads": (12, 2, 12), "tokens": (50257, 1000, 60000)}
_TEXTS = {"batch": (2, 1, 4), "length": (128, 16, 256)}
_PICTURES = {"side": (224, 48, 256), "width": (64, 16, 80)}
_JAX = ("jax", "old-jax")

JOBS = {
    "distilgpt2": Job("gpt2.training", _TEXTS | _GPT2, _JAX),
    "lora": Job("gpt2.lora", _TEXTS | _GPT2, _JAX),
    "token": Job("gpt2.one_token", {"length": (128, 16, 1024)} | _GPT2, (*_JAX, "onnx")),
    "load": Job("gpt2.loading", _GPT2),
    "resnet": Job("resnet.training", {"batch": (8, 2, 12)} | _PICTURES, _JAX),
    "infer-resnet": Job("resnet.inference", {"batch": (1, 1, 4)} | _PICTURES, (*_JAX, "onnx")),
    "dcgan": Job("dcgan", {"batch_size": (32, 4, 64), "width": (32, 8, 48), "depth": (3, 1, 3)}),
    "diffusion": Job("diffusion", {"batch_size": (32, 4, 64), "size": (28, 8, 40), "width": (32, 8, 48)}),
    "wgan-gp": Job("wgan.training", {"batch": (64, 8, 128), "side": (28, 12, 64), "width": (64, 8, 96)}, _JAX),
    "gpt": Job(
        "gpt", {"batch_size": (24, 2, 32), "context": (64, 8, 256), "width": (128, 32, 384), "layers": (4, 1, 6)}
    ),
    "vae": Job("vae", {"batch_size": (128, 8, 512), "hidden_dim": (400, 50, 1500), "latent_dim": (20, 2, 64)}),
}
MULTIPLES = {("diffusion", "size"): 2, ("diffusion", "width"): 4, ("gpt", "width"): 4}
"""The sizes that a model halves, or splits into groups."""


def _let_pytorch_stand_in() -> None:
    """From now on, what imports tapegrad gets PyTorch."""
    import torch.utils.data  # noqa: F401

    names = [name for name in sys.modules if name.partition(".")[0] == "torch"]
    sys.modules.update({name.replace("torch", "tapegrad", 1): sys.modules[name] for name in names})


def _tune(batch: tuple[Any, ...]) -> None:
    """Gives PyTorch its fused optimizers, and images with their channels last."""
    import torch

    for x in batch:
        if isinstance(x, torch.nn.Module):
            x.to(memory_format=torch.channels_last)
        for group in getattr(x, "param_groups", ()):
            group["fused"] = True


def _of_program(name: str, sizes: dict[str, int], borrows: bool) -> Calls:
    """The program's own step, and the arguments that its `main` passes first. `main` itself trains nothing."""
    import compare

    program = compare.load(name, "PyTorch" if borrows else "eager")
    step, program.train_step = program.train_step, lambda *_: np.zeros(2)
    _, batches, _ = compare.run(program, 4, **sizes, **{"steps": 100_000} if name == "gpt" else {})
    calls = itertools.count()

    def borrowing(*batch: Any) -> Any:
        with compare.same_random_numbers() if next(calls) < CHECKED else contextlib.nullcontext():
            return step(*batch)

    return borrowing if borrows else step, batches


def calls_of(job: Job, sizes: dict[str, int], on_pytorch: bool, borrows: bool = False) -> Calls:
    """If PyTorch `borrows`, it takes its random numbers from tapegrad until its results have been checked."""
    sys.path += [str(EXAMPLES), str(EXAMPLES / "pytorch")]
    if on_pytorch and not borrows:
        _let_pytorch_stand_in()
    if job.draws_noise:
        return _of_program(job.source, sizes, borrows)
    library = importlib.import_module("tapegrad")
    library.set_default_dtype(library.float32)
    file, function = job.source.split(".")
    return getattr(importlib.import_module(f"models.{file}"), function)(**sizes)


def task(job: Job, sizes: dict[str, int], engine: Engine, settings: dict[str, Any]) -> Task:
    if engine.module not in ("with_tapegrad", "with_torch"):
        return Task(*engine.load().calls_of(job, sizes), lambda x: [np.array(x)], CHECKED)
    settings = dict(settings)
    is_tuned, on_pytorch = settings.pop("tuned", False), engine.module == "with_torch"
    library = engine.load().library(**settings)
    step, batches = calls_of(job, sizes, on_pytorch, borrows=job.draws_noise and on_pytorch and not is_tuned)
    if is_tuned:
        _tune(batches[0])
    # Tuned PyTorch keeps its own random numbers, so that its first call and its memory owe nothing to tapegrad.
    is_checked = not (is_tuned and job.draws_noise)
    step = library.jit(step) if settings.get("jit") else step
    return Task(step, batches, lambda x: [np.array(np.asarray(x))] * is_checked, CHECKED)
