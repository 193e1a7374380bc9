"""The processes of an MPI job, and the collectives between them. None of these can wait for a rank that has gone."""

from __future__ import annotations

import atexit
import os
import sys
import zlib
from typing import Any

import numpy as np

_LEAVING = -1

# Where launchers say how many processes they started. One may run inside another, so the innermost come first.
_LAUNCHED = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE", "SLURM_NTASKS")

_joined: Ranks | None = None


def _check_launcher(size: int) -> None:
    """Under another MPI's launcher, each process believes that it is alone."""
    name = next((name for name in _LAUNCHED if os.environ.get(name, "").isdigit()), None)
    if name is not None and int(os.environ[name]) != size:
        raise RuntimeError(
            f"data_parallel: the launcher's {name} is {os.environ[name]}, but MPI has a job of size {size}; start "
            "the program with the mpiexec of the MPI that mpi4py uses, or with srun and its --mpi option"
        )


class Ranks:
    """This process's link to the other ranks.

    A collective that is `optional` lets a rank go on alone once others have left, as rank 0 may after training.
    """

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError(f'data-parallel training needs MPI; pip install "tapegrad[mpi]" ({error})') from None
        _check_launcher(MPI.COMM_WORLD.Get_size())
        self._world, self._maximum = MPI.COMM_WORLD.Dup(), MPI.MAX
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()
        self.sums = 0  # how many have been taken
        self.has_users_loop = False  # whether `data_parallel` has been called
        self._is_alone = False

    def _all_intend(self, code: int) -> bool:
        """Whether all ranks are about to do the same. Leaving starts with this too, so it never waits in vain."""
        if self._is_alone:
            return False
        extremes = np.empty(2, np.int64)
        self._world.Allreduce(np.array([code, -code], np.int64), extremes, self._maximum)
        self._is_alone = bool(-extremes[1] == _LEAVING)
        return bool(extremes[0] == -extremes[1])

    def _begin(self, action: str, optional: bool) -> bool:
        """Announces a collective, and returns whether the other ranks take part in it."""
        if self._all_intend(zlib.crc32(action.encode())):
            return True
        if not (optional and self._is_alone):
            self.abort(
                f"rank {self.rank} wants to {action.partition(':')[0]}, but another has left or does something else; "
                "all ranks must take the same steps, with gradients for the same parameters"
            )
        return False

    def sum(self, array: np.ndarray, label: str = "", optional: bool = False) -> np.ndarray:
        """The sum of all ranks' arrays. They must agree on the shape, the dtype and the `label`."""
        self.sums += 1
        if not self._begin(f"add up its results: {array.shape} {array.dtype.char} {label}", optional):
            return array * self.size
        total = np.empty(array.shape, array.dtype)
        self._world.Allreduce(np.ascontiguousarray(array), total)
        return total

    def broadcast(self, value: Any, optional: bool = False) -> Any:
        """Gives every rank the `value` of rank 0."""
        return self._world.bcast(value) if self._begin("share rank 0's state", optional) else value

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
            atexit.register(ranks._all_intend, _LEAVING)
        if ranks.rank:
            sys.stdout.flush()
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
    return _joined


def size() -> int:
    """How many ranks this process works with, itself included."""
    return 1 if _joined is None else _joined.size


def shares_a_loop() -> bool:
    """Whether the user's own loop may have only a part of each batch."""
    return _joined is not None and _joined.has_users_loop and _joined.size > 1


def is_first() -> bool:
    """Whether this process is alone, or rank 0."""
    return _joined is None or _joined.rank == 0
