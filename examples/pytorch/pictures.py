"""Pictures to train on, so that the programs need no download."""

import numpy as np


def rings(count, size, channels=1):
    """Rings of random place, radius and colour, in shape (count, channels, size, size), with values from 0 to 1."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:size, :size] / size
    centre_x, centre_y = rng.uniform(0.35, 0.65, (2, count, 1, 1, 1))
    radius = rng.uniform(0.15, 0.3, (count, 1, 1, 1))
    colour = rng.uniform(0.5, 1, (count, channels, 1, 1))
    distance = np.hypot(x - centre_x, y - centre_y) - radius
    return (colour * np.clip(1.5 - np.abs(distance) / 0.05, 0, 1)).astype(np.float32)


def show(picture):
    """Prints one channel, with values from 0 to 1, as text."""
    for row in np.clip(picture, 0, 1)[::2]:
        print("".join(" .:+#"[round(4 * value)] for value in row))
