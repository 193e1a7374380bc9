"""The processes of an MPI job, and the collectives between them. None of these can wait for a rank that has gone."""

from __future__ import annotations

import atexit
import os
import sys
import zlib
from typing import Any

import numpy as np

_joined: Ranks | None = None


class Ranks:
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError(f'data-parallel training needs MPI; pip install "tapegrad[mpi]" ({error})') from None
        self._world, self._maximum = MPI.COMM_WORLD.Dup(), MPI.MAX
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()

    def _all_intend(self, action: str) -> bool:
        """Every collective starts with this one, and so does leaving: so it always finds a partner."""
        code = zlib.crc32(action.encode())
        extremes = np.empty(2, np.int64)
        self._world.Allreduce(np.array([code, -code], np.int64), extremes, self._maximum)
        return bool(extremes[0] == -extremes[1])

    def _begin(self, action: str) -> None:
        if not self._all_intend(action):
            self.abort(
                f"rank {self.rank} wants to {action.partition(':')[0]}, but another has left or does something else; "
                "all ranks must take the same steps, with gradients for the same parameters"
            )

    def sum(self, array: np.ndarray, label: str = "") -> np.ndarray:
        """The sum of all ranks' arrays. They must agree on the shape, the dtype and the `label`."""
        self._begin(f"add up its results: {array.shape} {array.dtype.char} {label}")
        total = np.empty(array.shape, array.dtype)
        self._world.Allreduce(np.ascontiguousarray(array), total)
        return total

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value."""
        self._begin("share rank 0's state")
        return self._world.bcast(value)

    def abort(self, reason: str) -> None:
        print(f"data_parallel: {reason}", file=sys.stderr, flush=True)
        sys.stdout.flush()
        os._exit(1)  # mpiexec then ends the others; MPI's own Abort can lose what was just printed


def join() -> Ranks:
    """This process's place in the job. From now on, an error here ends all ranks, and only rank 0 prints and saves."""
    global _joined
    if _joined is None:
        ranks = _joined = Ranks()
        if ranks.size > 1:
            report = sys.excepthook

            def end_job(*error: Any) -> None:
                report(*error)
                ranks.abort(f"the error above, in rank {ranks.rank}, ends the job")

            sys.excepthook = end_job
            atexit.register(ranks._all_intend, "leave")
        if ranks.rank:
            sys.stdout.flush()
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
    return _joined


def is_first() -> bool:
    """Whether this process is alone, or rank 0."""
    return _joined is None or _joined.rank == 0
