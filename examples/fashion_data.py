"""Reads Fashion-MNIST: 70,000 images of clothing, of 28x28 pixels, in ten classes.

On Debian and Ubuntu, `apt install dataset-fashion-mnist` puts its four files in `FOLDER`.
"""

import gzip
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def _read(path: Path) -> np.ndarray:
    """An IDX file of bytes: a word that ends in the number of axes, a word for each length, then the values."""
    if not path.exists():
        raise SystemExit(f"{path} is missing; install dataset-fashion-mnist, or name the folder that holds its files")
    data = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def load(folder: str | Path = FOLDER) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`train_x, train_y, test_x, test_y`: images as float32 in [0, 1] of shape (n, 28, 28), and labels from 0 to 9."""

    def images(part: str) -> np.ndarray:
        return _read(Path(folder, f"{part}-images-idx3-ubyte.gz")) / np.float32(255)

    def labels(part: str) -> np.ndarray:
        return _read(Path(folder, f"{part}-labels-idx1-ubyte.gz")).astype(np.int64)

    return images("train"), labels("train"), images("t10k"), labels("t10k")
