"""Trains a small residual convnet on Fashion-MNIST, with the whole training step compiled by `tg.jit`.

Run it with `python examples/fashion_convnet.py`. `fashion_data.py` says where the images come from.
"""

import argparse
import math
import time

import fashion_data
import numpy as np

import tapegrad as tg
from tapegrad import Tensor, nn, optim

BATCH_SIZE = 64
LEARNING_RATE = 3e-3


def convolution(inputs: int, outputs: int) -> nn.Module:
    # Batch norm subtracts the mean, so a bias would do nothing.
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs))


def stage(inputs: int, outputs: int) -> nn.Module:
    """Widens the image and halves its size, then refines it with a residual block."""
    block = nn.Residual(nn.Sequential(convolution(outputs, outputs), nn.ReLU(), convolution(outputs, outputs)))
    return nn.Sequential(convolution(inputs, outputs), nn.MaxPool2d(2), nn.ReLU(), block, nn.ReLU())


def accuracy(model: nn.Module, images: np.ndarray, labels: np.ndarray) -> float:
    model.eval()  # batch norm now uses its running statistics
    with tg.no_grad():
        guesses = [model(images[i : i + 250]).argmax(axis=1) for i in range(0, len(images), 250)]
    return (tg.concatenate(guesses) == labels).mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=fashion_data.FOLDER, help="where the four .gz files are")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    tg.manual_seed(0)

    train_x, train_y, test_x, test_y = fashion_data.load(options.folder)
    train_x, test_x = train_x[:, None], test_x[:, None]  # (images, 1 channel, 28, 28)
    model = nn.Sequential(stage(1, 16), stage(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    optimizer = optim.Adam(model.parameters())
    print(f"{model.num_parameters():,} parameters, {len(train_x):,} training images")

    @tg.jit
    def step(x: np.ndarray, y: np.ndarray) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    for epoch in range(options.epochs):
        model.train()
        order, losses = tg.randperm(len(train_x)).numpy(), []
        for first in range(0, len(order), BATCH_SIZE):
            progress = (epoch + first / len(order)) / options.epochs
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 + math.cos(math.pi * progress)) / 2
            rows = order[first : first + BATCH_SIZE]
            losses.append(step(train_x[rows], train_y[rows]).item())
        print(f"epoch {epoch + 1}  loss {np.mean(losses):.4f}  {time.perf_counter() - start:.1f} s")

    print(f"accuracy on {len(test_x):,} test images: {accuracy(model, test_x, test_y):.1%}")


if __name__ == "__main__":
    main()
