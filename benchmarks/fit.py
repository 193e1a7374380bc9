"""Times `nn.fit` against a hand-written loop, Fashion-MNIST beside PyTorch, and files beside PyTorch's.

Run it with `python benchmarks/fit.py [overhead] [fashion] [files]`. It prints Markdown tables.
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import report
from engines.torch_style import build_step

import tapegrad as tg
from tapegrad import nn, optim

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import fashion_data

FASHION = [784, 256, 128, 10]
TARGET, MOST_EPOCHS = 0.875, 20
Row = Sequence[str]


@functools.cache
def fashion(folder: Path) -> list[np.ndarray]:
    return [x.reshape(-1, 784) if x.ndim > 1 else x for x in fashion_data.load(folder)]


def digits_network() -> nn.Module:
    """That of examples/digits.py."""
    blocks = [nn.ResidualBlock(96, dropout=0.2) for _ in range(2)]
    return nn.Sequential(nn.Linear(64, 96), *blocks, nn.LayerNorm(96), nn.Linear(96, 10))


def by_hand(model: nn.Module, x: np.ndarray, y: np.ndarray, size: int) -> Callable[[], None]:
    """An epoch of the plainest jitted loop: it shuffles, slices and steps, and measures nothing."""
    optimizer, generator = optim.Adam(model.parameters()), np.random.default_rng(0)
    step = tg.jit(build_step(lambda x, y: nn.functional.cross_entropy(model(x), y), optimizer))

    def epoch() -> None:
        if size == len(x):
            step(x, y)
            return
        order = generator.permutation(len(x))
        for start in range(0, len(x), size):
            rows = order[start : start + size]
            step(x.take(rows, 0), y[rows])

    return epoch


def step_times(make: Callable[[], nn.Module], x: np.ndarray, y: np.ndarray, size: int, epochs: int) -> list[float]:
    """The median seconds for a step by hand, and in `fit`. They take turns, `epochs` at a time, in seven rounds."""
    epoch, model, steps = by_hand(make(), x, y, size), make(), epochs * -(-len(x) // size)
    optimizer, rounds = optim.Adam(model.parameters()), []
    options: dict[str, Any] = {"batch_size": None if size == len(x) else size, "epochs": epochs + 1, "progress": False}

    class Clock(optim.lr_scheduler.LRScheduler):  # unlike a callback, it does not make `fit` reset the model's mode
        def step(self) -> None:
            ticks.append(time.perf_counter())

    for _ in range(7):
        ticks: list[float] = []
        nn.fit(model, (x, y), loss=nn.CrossEntropyLoss(), optimizer=optimizer, schedule=Clock(optimizer), **options)
        epoch()  # neither side's first epoch counts, as it compiles
        start = time.perf_counter()
        for _ in range(epochs):
            epoch()
        rounds.append((time.perf_counter() - start, ticks[-1] - ticks[1]))
    return [statistics.median(times) / steps for times in zip(*rounds)]


def overhead(folder: Path) -> Iterator[Row]:
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    images, (clothes, kinds, *_) = np.ascontiguousarray(pixels / 16, np.float32), fashion(folder)
    small = functools.partial(nn.MLP, [64, 128, 10])
    yield "model", "batch", "by hand, µs a step", "`fit`, µs a step", "`fit` costs"
    for name, make, x, y, size, epochs in (
        ("digits, 64-128-10", small, images, labels, 64, 100),
        ("128 digits, 64-128-10, full batch", small, images[:128], labels[:128], 128, 2000),
        ("digits, residual", digits_network, images, labels, 64, 15),
        ("Fashion-MNIST, 784-256-128-10", functools.partial(nn.MLP, FASHION), clothes, kinds, 128, 1),
    ):
        hand, ours = step_times(make, x, y, size, epochs)
        yield name, str(size), f"{1e6 * hand:.1f}", f"{1e6 * ours:.1f}", f"{ours / hand - 1:+.0%}"


def tapegrad_accuracies(seed: int, x: Any, y: Any, test_x: Any, test_y: Any) -> list[float]:
    tg.manual_seed(seed)
    history = nn.fit(
        nn.MLP(FASHION), (x, y), loss=nn.CrossEntropyLoss(), epochs=MOST_EPOCHS, batch_size=128, progress=False,
        validation=(test_x, test_y), metrics="accuracy", callbacks=lambda so_far: so_far["val_accuracy"][-1] >= TARGET,
    )  # fmt: skip
    return history["val_accuracy"]


def torch_accuracies(seed: int, *arrays: np.ndarray) -> list[float]:
    import torch

    torch.manual_seed(seed)
    x, y, test_x, test_y = map(torch.from_numpy, arrays)
    layers = [layer for sizes in pairwise(FASHION) for layer in (torch.nn.Linear(*sizes), torch.nn.ReLU())]
    model, accuracies = torch.nn.Sequential(*layers[:-1]), [0.0]
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    while accuracies[-1] < TARGET and len(accuracies) <= MOST_EPOCHS:
        for rows in torch.randperm(len(x)).split(128):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            accuracies.append((model(test_x).argmax(1) == test_y).float().mean().item())
    return accuracies[1:]


def race(folder: Path) -> Iterator[Row]:
    import torch

    torch.optim.Adam([torch.zeros(1)])  # its first optimizer takes long to import things, which is not training
    data = fashion(folder)
    yield f"Fashion-MNIST to {TARGET:.1%}", "seed", "epochs", "accuracy", "seconds, with compiling", "seconds an epoch"
    for seed in range(3):
        for name, train in (("tapegrad, `nn.fit`", tapegrad_accuracies), ("PyTorch, fused Adam", torch_accuracies)):
            start = time.perf_counter()
            accuracies = train(seed, *data)
            seconds, count = time.perf_counter() - start, len(accuracies)
            yield name, str(seed), str(count), f"{accuracies[-1]:.1%}", f"{seconds:.2f}", f"{seconds / count:.2f}"


def milliseconds(function: Callable[..., Any], *arguments: Any) -> str:
    times = timeit.repeat(lambda: function(*arguments), number=1, repeat=7)
    return f"{1e3 * statistics.median(times):.1f}"


def files(_: Path) -> Iterator[Row]:
    import torch

    def save_to_disk(state: Any, path: str) -> None:
        with open(path, "wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())

    yield "weights", "`tg.save`, ms", "`torch.save`", "`torch.save` and fsync", "`tg.load`", "`torch.load`"
    for sizes in (FASHION, [2048] * 7):
        ours = (model := nn.MLP(sizes)).state_dict()
        theirs = {name: torch.from_numpy(x.numpy()) for name, x in ours.items()}
        with tempfile.TemporaryDirectory() as folder:
            a, b = os.path.join(folder, "ours"), os.path.join(folder, "theirs")
            calls = (
                (tg.save, ours, a),
                (torch.save, theirs, b),
                (save_to_disk, theirs, b),
                (tg.load, a),
                (torch.load, b),
            )
            yield f"{4e-6 * model.num_parameters():.0f} MB", *(milliseconds(*call) for call in calls)


def main() -> None:
    tables = {"overhead": overhead, "fashion": race, "files": files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(tables)}; all by default")
    parser.add_argument("--data", type=Path, default=fashion_data.FOLDER, help="Fashion-MNIST's folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - tables.keys():
        parser.error(f"there is no table {unknown.pop()!r}; choose from {', '.join(tables)}")
    os.environ["TAPEGRAD_CACHE_DIR"] = os.devnull  # No code can be kept there, so every fit compiles.
    for name in arguments.tables or tables:
        header, *rows = tables[name](arguments.data)
        print(report.markdown(name.capitalize(), header, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
