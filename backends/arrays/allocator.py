"""Keeps the C library from handing memory back to the system between one training step and the next."""

from __future__ import annotations

import ctypes
import functools
import sys

_BLOCK_BYTES = 31 << 20  # glibc takes no notice of a block of 32 MiB or more


@functools.cache
def keep_freed_memory() -> None:
    """Lets glibc keep up to 62 MiB of freed memory. It affects the whole process, so it waits for the first kernel.

    glibc returns memory once it has more free than twice the largest block that it has seen freed. A backward pass
    frees far more than that, and the next step would spend most of its time on page faults. Freeing one large block,
    unlike `mallopt`, only does what any large array would, and leaves alone the limits that a user has set.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(_BLOCK_BYTES))))
