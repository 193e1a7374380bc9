"""Refuses memory that the system would promise but could not give. Linux would end the process when it was used."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path

_UNCHECKED_BYTES = 16 << 20  # Asking takes about 0.1 ms.
_RESERVE_BYTES = 256 << 20  # for all else that the process and its neighbours do meanwhile

_ROOT = Path("/")
# For each version of control groups: where they are, and the names of the limit, the use, and the idle file cache.
_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def _figure(path: Path, name: str) -> int:
    found = re.search(rf"^{name}:?[ \t]+(\d+)", path.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def _limits() -> Iterator[int]:
    """What the machine has free, and what each control group around this process, such as a container's, has left."""
    with contextlib.suppress(OSError):
        if free := _figure(_ROOT / "proc/meminfo", "MemAvailable"):
            yield 1024 * (free + _figure(_ROOT / "proc/meminfo", "SwapFree"))
        for line in (_ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in _GROUPS:
                (top, limit, use, idle), group = _GROUPS[controller], Path(name.lstrip("/"))
                for folder in (_ROOT / top / x for x in (group, *group.parents)):
                    with contextlib.suppress(OSError, ValueError):  # The limit may be missing, or be "max".
                        left = int((folder / limit).read_text()) - int((folder / use).read_text())
                        yield left + _figure(folder / "memory.stat", idle)


def require_memory(nbytes: int, purpose: str, held: int = 0) -> None:
    """Raises a `MemoryError` if the system says that so many more bytes are not to be had.

    The more that is `held` for this purpose already, the more must be left for others.
    """
    reserve = max(min(nbytes, _RESERVE_BYTES), held // 16)
    if nbytes > _UNCHECKED_BYTES and nbytes + reserve > (free := min(_limits(), default=math.inf)):
        raise MemoryError(f"{purpose} would take {nbytes >> 20:,} MiB more, and only {int(free) >> 20:,} MiB are free")
