"""Times each op, eager, forward and backward, beside PyTorch, and prints Markdown tables. Run nothing else meanwhile.

Sizes count float32 elements; products, factorisations and convolutions have shapes of comparable work.
The exit status is 1 if tapegrad failed, or if a value or a gradient differed from PyTorch's.
"""

from __future__ import annotations

import functools
import math
import statistics
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import report
from engines import EAGER, TORCH, TORCH_ALL_THREADS, TORCH_ONE_THREAD, Engine
from measure import Bench, check_options, command_line
from op_cases import CASES, FORWARD_ONLY, SIZES, uniform
from worker import Task

PEERS = dict(zip(SIZES, (TORCH_ONE_THREAD, TORCH, TORCH_ALL_THREADS)))
TOLERANCE = 5e-3  # the gradients of eigenvectors are this sensitive
SLOW = 0.5


def build(name: str, size: int, engine: Engine, settings: dict[str, Any]) -> Task:
    library, case = engine.load().library(**settings), CASES[name]
    function = case.theirs if case.theirs and engine.name == TORCH.name else case.ours
    differentiable = name not in FORWARD_ONLY
    operands = [
        library.tensor(x, requires_grad=differentiable and x.dtype == "float32") for x in case.operands(SIZES[size])
    ]
    leaves, gradient = [x for x in operands if x.requires_grad], None

    def step() -> list[Any]:
        nonlocal gradient
        out = function(library, *operands)
        if not out.requires_grad:
            return [out]
        if gradient is None:
            gradient = library.tensor(uniform(tuple(out.shape), seed=2), dtype=out.dtype)
        for x in leaves:
            x.grad = None
        out.backward(gradient)
        return [out, *(x.grad for x in leaves)]

    return Task(step, read=lambda tensors: [_sample(x.detach()) for x in tensors])


def _sample(x: Any) -> np.ndarray:
    """A hundred elements. They are picked first, since the clock is running and tapegrad's `numpy()` copies."""
    count = math.prod(x.shape)
    return x[np.unravel_index(range(0, count, count // 97 + 1), x.shape) if x.shape else None].numpy().astype(float)


def tables(results: dict[int, report.Results], everything: bool) -> Iterator[str]:
    summary = []
    for size, trials in results.items():
        figures = report.worst_first(report.microseconds(trials), EAGER.name)
        gains = {name: gain for name, row in figures.items() if (gain := report.gain(row, EAGER.name))}
        slow = {name: figures[name] for name, gain in gains.items() if gain < SLOW}
        if gains:
            summary.append(
                [f"{size:,}", str(len(gains)), f"{statistics.geometric_mean(gains.values()):.2f}x", str(len(slow))]
            )
        if shown := figures if everything else slow:
            title = f"{'Ops' if everything else 'Ops under half the speed of PyTorch'} at {size:,} elements, µs"
            yield report.table(title, shown, [("over PyTorch", EAGER.name, [TORCH.name])])
    yield report.markdown("Speed over PyTorch's", ["elements", "ops", "geometric mean", "under half"], summary)


def main() -> int:
    parser = command_line(__doc__, "ops, which are all printed; every op by default", rounds=3, seconds=0.005)
    parser.add_argument("--all", action="store_true", help="print every op, not only the slow ones")
    parser.add_argument("--size", type=int, choices=SIZES, action="append", help="only this size; may be repeated")
    options = parser.parse_args()
    check_options(parser, options, CASES)
    results: dict[int, report.Results] = {}
    for size in options.size or SIZES:
        with Bench([EAGER, PEERS[size]], options, TOLERANCE) as bench:
            results[size] = {
                name: bench.compare(f"{name} at {size:,}", functools.partial(build, name, size))
                for name in options.names or CASES
            }
    every = {f"{name} at {size:,}": trials for size in results for name, trials in results[size].items()}
    return report.show(every, tables(results, options.all or bool(options.names)))


if __name__ == "__main__":
    sys.exit(main())
