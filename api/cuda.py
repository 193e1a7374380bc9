"""The questions that PyTorch's programs ask about the GPU. `tapegrad.backends` is what chooses one."""

from typing import SupportsIndex

from tapegrad.autograd.ops import random
from tapegrad.backends.arrays import switch

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all", "synchronize"]


def is_available() -> bool:
    """Whether tensors can be put on "cuda"."""
    return "cupy" in switch.available()


def device_count() -> int:
    """1 if there is a GPU, since tapegrad uses no more than that in a process, and else 0."""
    return int(is_available())


def manual_seed(seed: SupportsIndex) -> None:
    """The CPU and the GPU share one random stream, so this is `tg.manual_seed` if there is a GPU."""
    if is_available():
        random.manual_seed(seed)


manual_seed_all = manual_seed


def synchronize() -> None:
    """Waits until the GPU has done all that it was given."""
    switch.resolve("cuda")
    import cupy

    cupy.cuda.Device().synchronize()


def empty_cache() -> None:
    """Hands back the GPU memory that no tensor uses."""
    if is_available():
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()
