"""Trains a 784-256-128-10 network on Fashion-MNIST with one call to `nn.fit`.

Run it with `python examples/fashion_mlp.py [folder]`. With `--checkpoint run.safetensors`, a run
that you stop with Ctrl-C goes on from its last epoch. `--plot history.png` draws the curves.
"""

import argparse
import time

import fashion_data

import tapegrad as tg
from tapegrad import nn, optim


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=fashion_data.FOLDER, help="where the four .gz files are")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoint", help="a file to save the run to, and to resume it from")
    parser.add_argument("--plot", help="a file for a picture of the history")
    arguments = parser.parse_args()

    tg.manual_seed(0)
    train_x, train_y, test_x, test_y = fashion_data.load(arguments.folder)
    model = nn.MLP([784, 256, 128, 10])
    optimizer = optim.Adam(model.parameters(), lr=1e-3)

    start = time.perf_counter()
    history = nn.fit(
        model,
        (train_x.reshape(-1, 784), train_y),
        loss=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        schedule=optim.lr_scheduler.StepLR(optimizer, step_size=4, gamma=0.3),
        epochs=arguments.epochs,
        batch_size=128,
        validation=(test_x.reshape(-1, 784), test_y),  # only watched: nothing is chosen by it
        metrics=["accuracy"],
        checkpoint=arguments.checkpoint,
    )
    if history.epochs:
        accuracy, seconds = history["val_accuracy"][-1], time.perf_counter() - start
        print(f"test accuracy after {history.epochs} epochs: {accuracy:.1%}, in {seconds:.1f} s")
    if arguments.plot:
        history.plot().savefig(arguments.plot)


if __name__ == "__main__":
    main()
