"""Trains a residual network to read handwritten digits, with the whole training step compiled by `tg.jit`.

Run it with `python examples/digits.py`. The 1,797 images, of 8x8 pixels, come with scikit-learn.
"""

import math
import time

from sklearn.datasets import load_digits

import tapegrad as tg
from tapegrad import Tensor, nn, optim

EPOCHS = 30
BATCH_SIZE = 64
LEARNING_RATE = 3e-3


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    model.eval()  # turns dropout off
    with tg.no_grad():
        return (model(images).argmax(axis=1) == labels).mean().item()


def main(seed: int = 0) -> None:
    tg.manual_seed(seed)

    # One image to a row, with pixels from 0 to 1. A random fifth is held out, and never trained on.
    pixels, digits = load_digits(return_X_y=True)
    images, labels = Tensor(pixels / 16, dtype="float32"), Tensor(digits)
    order = tg.randperm(len(images))
    held_out, training = order[: len(order) // 5], order[len(order) // 5 :]

    model = nn.Sequential(
        nn.Linear(64, 96),
        nn.ResidualBlock(96, dropout=0.2),
        nn.ResidualBlock(96, dropout=0.2),
        nn.LayerNorm(96),
        nn.Linear(96, 10),
    )
    optimizer = optim.Adam(model.parameters(), lr=LEARNING_RATE)
    print(f"{model.num_parameters():,} parameters, {len(training):,} training images")

    @tg.jit  # without this line it runs eagerly: more slowly, to the same result
    def step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    for epoch in range(1, EPOCHS + 1):
        model.train()
        shuffled = training[tg.randperm(len(training))]
        batches = [shuffled[i : i + BATCH_SIZE] for i in range(0, len(shuffled), BATCH_SIZE)]
        losses = [step(images[rows], labels[rows]).item() for rows in batches]
        # The rate falls along a cosine. Changing it does not compile the step again.
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 + math.cos(math.pi * epoch / EPOCHS)) / 2
        if epoch % 5 == 0:
            print(f"epoch {epoch:2}  loss {sum(losses) / len(losses):.4f}  {time.perf_counter() - start:.1f} s")

    print(f"accuracy on {len(held_out)} held-out images: {accuracy(model, images[held_out], labels[held_out]):.1%}")


if __name__ == "__main__":
    main()
