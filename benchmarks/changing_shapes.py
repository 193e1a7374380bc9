"""Times eager steps on data whose shape keeps changing, beside PyTorch. Run nothing else meanwhile.

Each step runs three times. The first is at a shape that is new, and the last at one that is known.
The exit status is 1 if tapegrad's results differ from PyTorch's.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import report
from engines import EAGER, TORCH, Engine
from measure import TOLERANCE, write_bytecode

TOKENS, WIDTH, HEADS = 65, 64, 4

Steps = Iterator[Callable[[], Any]]
"""A step for each shape, which returns a tensor. In a program, `m` is tapegrad or PyTorch."""


def seeded(m: Any, *layers: Any) -> Any:
    """The layers, with the same float32 weights in either library."""
    model, random = m.nn.ModuleList(layers), np.random.default_rng(0)
    with m.no_grad():
        for _, x in sorted(model.to(m.float32).named_parameters(), key=lambda item: item[0]):
            x.copy_(m.tensor(random.normal(0, 0.1, tuple(x.shape)).astype("float32")))
    return model


def shuffled(*ranges: range) -> list[tuple[int, ...]]:
    shapes = list(itertools.product(*ranges))
    return [shapes[i] for i in np.random.default_rng(1).permutation(len(shapes))]


def training(m: Any, model: Any, forward: Callable[[Any], Any], batches: Iterator[tuple[Any, Any]]) -> Steps:
    optimizer = m.optim.SGD(model.parameters(), lr=0.001)
    for inputs, labels in batches:

        def step(x: Any = m.tensor(inputs), y: Any = m.tensor(labels)) -> Any:  # noqa: B008
            optimizer.zero_grad()
            loss = m.nn.functional.cross_entropy(forward(x), y)
            loss.backward()
            optimizer.step()
            return loss

        yield step


def texts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    random = np.random.default_rng(2)
    for batch, length in shuffled(range(8, 33), range(10, 65)):
        text = random.integers(0, TOKENS, (batch, length + 1))
        yield text[:, :-1].copy(), text[:, 1:].flatten()


def convnet(m: Any) -> Steps:
    nn, random = m.nn, np.random.default_rng(2)
    first = nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(16, 32, 3, stride=2, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    model = seeded(m, nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32, 10)))
    batches = (
        (random.normal(size=(batch, 3, *image)).astype("float32"), random.integers(0, 10, batch))
        for batch, *image in shuffled(range(8, 41), range(20, 49), range(20, 49))
    )
    return training(m, model, model[0], batches)


def decoder(m: Any) -> tuple[Any, Callable[..., Any]]:
    """Two blocks. Given the keys and values of the earlier tokens, it takes just the next, and adds its own."""
    nn = m.nn

    def block() -> Any:
        mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        return nn.ModuleList([nn.LayerNorm(WIDTH), *(nn.Linear(WIDTH, WIDTH) for _ in range(4)), mlp])

    embed, head, *blocks = model = seeded(m, nn.Embedding(TOKENS, WIDTH), nn.Linear(WIDTH, TOKENS), block(), block())

    def forward(tokens: Any, past: list[Any] | None = None) -> Any:
        x = embed(tokens)
        for i, (norm, *projections, out, mlp) in enumerate(blocks):
            normed = norm(x)
            q, k, v = (f(normed).reshape(*tokens.shape, HEADS, -1).swapaxes(1, 2) for f in projections)
            if past is not None:
                k, v = past[i] = [m.concatenate(pair, 2) for pair in zip(past[i], (k, v))] or [k, v]
            seen = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=past is None)
            x = x + out(seen.swapaxes(1, 2).reshape(*x.shape))
            x = x + mlp(x)
        return head(x).reshape(-1, TOKENS)

    return model, forward


def transformer(m: Any) -> Steps:
    return training(m, *decoder(m), texts())


def gru(m: Any) -> Steps:
    nn = m.nn
    layers = nn.Embedding(TOKENS, 32), nn.GRU(32, WIDTH, batch_first=True), nn.Linear(WIDTH, TOKENS)
    embed, recur, head = model = seeded(m, *layers)

    def forward(tokens: Any) -> Any:
        states, _ = recur(embed(tokens))
        return head(m.softmax(states @ states.mT, -1) @ states).reshape(-1, TOKENS)

    return training(m, model, forward, texts())


def generation(m: Any) -> Steps:
    (_, forward), caches = decoder(m), [[[], []]] * 2

    def step() -> Any:
        caches[1] = list(caches[0])
        with m.no_grad():
            return forward(token, caches[1])[0, 0]

    for position in itertools.count():
        token = m.tensor(np.array([[position % TOKENS]]))
        yield step
        caches[0] = caches[1]


PROGRAMS = {program.__name__: program for program in (convnet, transformer, gru, generation)}


def timed(name: str, count: int, engine: Engine, settings: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The milliseconds of each step's three runs, and the results of the first steps."""
    times, results = [], []
    for step in itertools.islice(PROGRAMS[name](engine.load().library(**settings)), count):
        for _ in range(3):
            start = time.perf_counter()
            results.append(step().item())
            times.append(1e3 * (time.perf_counter() - start))
    return np.reshape(times, (count, 3)), np.array(results[:30])


def in_a_new_process(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, *arguments).result()


def figures(times: np.ndarray) -> list[float]:
    """The medians at a new shape and at a known one, and then the total at new shapes, with all compiling."""
    return [*np.median(times[:, ::2], axis=0), times[:, 0].sum()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of {', '.join(PROGRAMS)}; all by default")
    parser.add_argument("--shapes", type=int, default=200, help="how many (default 200)")
    options = parser.parse_args()
    if not set(options.names) <= set(PROGRAMS) or not 1 <= options.shapes <= 1000:
        parser.error(f"choose from {', '.join(PROGRAMS)}, and from 1 to 1000 shapes")
    write_bytecode()
    rows, status, peers = [], 0, TORCH.variants if importlib.util.find_spec("torch") else []
    for name in options.names or PROGRAMS:
        times, results = in_a_new_process(name, options.shapes, EAGER, EAGER.variants[0])
        theirs = [in_a_new_process(name, options.shapes, TORCH, settings) for settings in peers]
        if any(abs(results - expected).max() > TOLERANCE * abs(expected).max() for _, expected in theirs):
            print(f"tapegrad's results differ from PyTorch's on {name}", file=sys.stderr)
            status = 1
            continue
        new, known, total = figures(times)
        best = list(map(report.number, min(figures(x) for x, _ in theirs))) if theirs else [""] * 3
        rows.append([name, *map(report.number, (new, known)), f"{new / known:.2f}x", report.number(total), *best])
    header = ["program", "new", "known", "ratio", "all new", "PyTorch new", "PyTorch known", "PyTorch all new"]
    print(report.about("cpu"), report.markdown("Eager steps at changing shapes, ms", header, rows), sep="\n\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
