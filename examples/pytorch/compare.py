"""Runs a program of this folder on PyTorch, on tapegrad, and with its `train_step` under `jit`, and prints the losses.

Run it with `python examples/pytorch/compare.py vae`. It needs PyTorch. Rounding errors grow as training goes on,
so only the first steps can be expected to agree.
"""

import argparse
import contextlib
import io
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np

import tapegrad as tg

FOLDER = Path(__file__).parent
PROGRAMS = ["vae", "dcgan", "diffusion", "translator", "actor_critic", "dqn", "graph_network", "gpt"]
ENGINES = ["PyTorch", "eager", "jit"]


def load(name: str, engine: str) -> Any:
    """A new copy of a program's module. For PyTorch, the library's name in the imports is all that changes."""
    path = FOLDER / f"{name}.py"
    source = path.read_text("utf-8")
    if engine == "PyTorch":
        source = re.sub(r"(?m)^(import|from) tapegrad\b", r"\1 torch", source)
    program: Any = ModuleType(name)
    with mock.patch.object(sys, "path", [str(FOLDER), *sys.path]):
        exec(compile(source, path, "exec"), vars(program))
    if engine == "jit":
        program.train_step = tg.jit(program.train_step)
    return program


@contextlib.contextmanager
def same_random_numbers() -> Iterator[None]:
    """Makes PyTorch take its random numbers from tapegrad's stream: first weights, noise, dropout, batches and all."""
    import torch

    def theirs(x: tg.Tensor) -> torch.Tensor:
        return torch.tensor(x.numpy())

    def filling(initialise: Callable[..., tg.Tensor]) -> Callable[..., torch.Tensor]:
        return lambda x, *args, **_: x.copy_(theirs(initialise(tg.zeros(x.shape, dtype="float32"), *args)))

    def dropout(x: torch.Tensor, p: float, training: bool, inplace: bool = False) -> torch.Tensor:
        return x * theirs(tg.nn.functional.dropout(tg.ones(x.shape, dtype="float32"), p, training))

    def shuffled(sampler: torch.utils.data.RandomSampler) -> Iterator[int]:
        (rows,) = tg.utils.data.DataLoader(tg.arange(len(sampler)), len(sampler), shuffle=True)
        return iter(rows.tolist())

    def choose(policy: torch.distributions.Categorical) -> torch.Tensor:
        return theirs(tg.distributions.Categorical(logits=policy.logits.detach().numpy()).sample())

    replacements = {
        "torch.manual_seed": tg.manual_seed,
        "torch.randn": lambda *shape, **_: theirs(tg.randn(*shape, dtype="float32")),
        "torch.randn_like": lambda x: theirs(tg.randn(x.shape, dtype="float32")),
        "torch.randint": lambda *args, **_: theirs(tg.randint(*args)),
        "torch.randperm": lambda n: theirs(tg.randperm(n)),
        "torch.multinomial": lambda x, num_samples: theirs(tg.multinomial(x.numpy(), num_samples)),
        "torch.Tensor.uniform_": filling(tg.nn.init.uniform_),
        "torch.Tensor.normal_": filling(tg.nn.init.normal_),
        "torch.nn.functional.dropout": dropout,
        "torch.utils.data.RandomSampler.__iter__": shuffled,
        "torch.distributions.Categorical.sample": choose,
    }
    with contextlib.ExitStack() as patches:
        for name, replacement in replacements.items():
            patches.enter_context(mock.patch(name, replacement))
        yield


class _Enough(Exception):
    """Ends a program early."""


def run(program: Any, limit: int | None = None, **sizes: int) -> tuple[list[Any], list[tuple[Any, ...]], Any]:
    """Calls `main` in silence, for at most `limit` steps. It gives each step's loss and arguments, and the result."""
    step, losses, arguments, result = program.train_step, [], [], None

    def watched(*args: Any) -> Any:
        losses.append(step(*args))
        arguments.append(args)
        if len(losses) == limit:
            raise _Enough
        return losses[-1]

    with (
        contextlib.nullcontext() if program.torch is tg else same_random_numbers(),
        mock.patch.object(program, "train_step", watched),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(_Enough),
    ):
        result = program.main(**sizes)
    return losses, arguments, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("--steps", type=int, default=10, help="how many steps to compare (default 10)")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be 1 or more")
    columns = [run(load(options.program, engine), options.steps)[0] for engine in ENGINES]
    print("step", *(f"{engine:>22}" for engine in ENGINES))
    for step, row in enumerate(zip(*columns), 1):
        print(f"{step:4}", *(f"{', '.join(f'{x:.6f}' for x in np.ravel(losses)):>22}" for losses in row))


if __name__ == "__main__":
    main()
