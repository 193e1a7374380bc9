"""Times jitted training on batches whose lengths keep changing, beside PyTorch. Run nothing else meanwhile.

Each run starts with an empty cache and takes 300 batches. The exit status is 1 if the losses differ from PyTorch's.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import report
from changing_shapes import decoder, seeded, texts
from engines import EAGER, TORCH, Engine
from measure import TOLERANCE, write_bytecode

WORDS, EMBEDDING, HIDDEN, BATCH = 2000, 128, 256, 32

Batches = Iterator[tuple[np.ndarray, ...]]
Job = tuple[Any, Callable[..., Any], Batches]
"""A model, its loss on a batch, and the batches. In a job, `m` is tapegrad or PyTorch."""


def sentence_pairs() -> Batches:
    """Each batch has sentences of like length, padded with 0 to its longest. There are 161 pairs of lengths."""
    random = np.random.default_rng(3)

    def padded(longest: int) -> np.ndarray:
        lengths = longest - random.integers(0, 3, (BATCH, 1))
        return random.integers(1, WORDS, (BATCH, longest)) * (np.arange(longest) < lengths)

    while True:
        length = int(random.integers(8, 31))
        yield padded(length), padded(length + int(random.integers(-3, 4)))


def _translator(m: Any, decoder_inputs: int) -> Any:
    nn = m.nn
    embeddings = nn.Embedding(WORDS, EMBEDDING), nn.Embedding(WORDS, EMBEDDING)
    layers = nn.GRU(EMBEDDING, HIDDEN, batch_first=True), nn.GRU(decoder_inputs, HIDDEN, batch_first=True)
    return seeded(m, *embeddings, *layers, nn.Linear(HIDDEN, WORDS))


def translator(m: Any) -> Job:
    """A GRU reads a sentence, and a second goes on from its state."""
    embed_source, embed_target, encode, decode, head = model = _translator(m, EMBEDDING)

    def loss(source: Any, target: Any) -> Any:
        states, _ = decode(embed_target(target[:, :-1]), encode(embed_source(source))[1])
        return m.nn.functional.cross_entropy(head(states).reshape(-1, WORDS), target[:, 1:].flatten(), ignore_index=0)

    return model, loss, sentence_pairs()


def attention(m: Any) -> Job:
    """The same, with a Python loop that attends to the source before each word."""
    embed_source, embed_target, encode, decode, head = model = _translator(m, EMBEDDING + HIDDEN)

    def loss(source: Any, target: Any) -> Any:
        (memory, state), words, states = encode(embed_source(source)), embed_target(target), []
        for t in range(target.shape[1] - 1):
            seen = m.softmax(state[0][:, None] @ memory.mT, -1) @ memory
            output, state = decode(m.concatenate([words[:, t][:, None], seen], 2), state)
            states.append(output[:, 0])
        scores = head(m.stack(states, 1)).reshape(-1, WORDS)
        return m.nn.functional.cross_entropy(scores, target[:, 1:].flatten(), ignore_index=0)

    return model, loss, sentence_pairs()


def transformer(m: Any) -> Job:
    """A small one, at a batch size and a length that never come twice."""
    model, forward = decoder(m)
    return model, lambda x, y: m.nn.functional.cross_entropy(forward(x), y), texts()


JOBS = {job.__name__: job for job in (translator, attention, transformer)}


def timed(name: str, count: int, engine: Engine, settings: dict[str, Any], is_jitted: bool) -> np.ndarray:
    """The milliseconds and the loss of each step."""
    with tempfile.TemporaryDirectory() as os.environ["TAPEGRAD_CACHE_DIR"]:
        m = engine.load().library(**settings)
        model, loss_of, batches = JOBS[name](m)
        optimizer, found = m.optim.Adam(model.parameters(), lr=0.001), []

        def step(*batch: Any) -> Any:
            optimizer.zero_grad()
            loss = loss_of(*batch)
            loss.backward()
            optimizer.step()
            return loss

        run = m.jit(step) if is_jitted else step
        for batch in itertools.islice(batches, count):
            tensors, start = list(map(m.tensor, batch)), time.perf_counter()
            loss = run(*tensors).item()
            found.append((1e3 * (time.perf_counter() - start), loss))
    return np.array(found).T


def in_a_new_process(*arguments: Any) -> np.ndarray:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, *arguments).result()


def figures(times: np.ndarray) -> list[float]:
    """The total of the first third, with all compiling, and the mean of the last."""
    first, _, last = np.array_split(times, 3)
    return [first.sum(), last.mean()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"any of {', '.join(JOBS)}; all by default")
    parser.add_argument("--batches", type=int, default=300, help="how many (default 300)")
    options = parser.parse_args()
    if not set(options.names) <= set(JOBS) or not 3 <= options.batches <= 1000:
        parser.error(f"choose from {', '.join(JOBS)}, and from 3 to 1000 batches")
    write_bytecode()
    rows, status, peers = [], 0, TORCH.variants if importlib.util.find_spec("torch") else []
    for name in options.names or JOBS:
        ours = [in_a_new_process(name, options.batches, EAGER, EAGER.variants[0], x) for x in (True, False)]
        theirs = [in_a_new_process(name, options.batches, TORCH, settings, False) for settings in peers]
        if any(abs(ours[0][1] - losses)[:10].max() > TOLERANCE * abs(losses).max() for _, losses in theirs):
            print(f"tapegrad's results differ from PyTorch's on {name}", file=sys.stderr)
            status = 1
            continue
        best = list(map(report.number, min(figures(times) for times, _ in theirs))) if theirs else [""] * 2
        rows.append([name, *(report.number(x) for times, _ in ours for x in figures(times)), *best])
    header = [
        "job",
        *(f"{engine}: {x}" for engine in ("jit", "eager", "PyTorch") for x in ("first third", "a later step")),
    ]
    print(report.about("cpu"), report.markdown("Training at changing lengths, ms", header, rows), sep="\n\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
