"""Trains on handwritten digits in several processes: `mpiexec -n 2 python examples/data_parallel.py`.

It prints the same for any number of processes, to rounding. It needs the `mpi` extra and scikit-learn.
"""

from collections.abc import Iterable
from typing import Any

from sklearn.datasets import load_digits

import tapegrad as tg
from tapegrad import Tensor, nn, optim

pixels, digits = load_digits(return_X_y=True)
training, held_out = (pixels[:1500] / 16, digits[:1500]), (pixels[1500:] / 16, digits[1500:])


def start() -> tuple[nn.Module, optim.Optimizer]:
    tg.manual_seed(0)
    model = nn.MLP([64, 64, 10])
    return model, optim.Adam(model.parameters(), lr=1e-2)


def with_a_loop() -> nn.Module:
    model, optimizer = start()
    loader: Iterable[Any] = nn.DataLoader(training, batch_size=64, shuffle=True)
    loader = nn.data_parallel(model, optimizer, loader)  # the one added line

    @tg.jit
    def step(x: Tensor, y: Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    for _ in range(10):
        for x, y in loader:
            step(x, y)
    return model


def with_fit() -> nn.Module:
    model, optimizer = start()
    nn.fit(model, training, loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=10, batch_size=64, parallel=True)
    return model


if __name__ == "__main__":
    for train in (with_a_loop, with_fit):
        guesses = train()(held_out[0]).argmax(axis=1)
        print(f"{train.__name__}: {(guesses == held_out[1]).mean():.1%} of the held-out images")
