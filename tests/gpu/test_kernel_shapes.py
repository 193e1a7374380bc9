"""Whether generated kernels would keep a GPU busy: enough blocks, few waits for memory, and reads that lie together."""

import numpy as np
import pytest
from gpu.support import TRAINING, cuda_program, planned

import tapegrad as tg
from tapegrad import nn
from tapegrad.backends.compiler.cuda import splitting
from tapegrad.backends.compiler.cuda.teams import TERMS_AT_ONCE, form_teams, kept_axes, terms

PROCESSORS = 40  # of a T4. Each runs its own blocks
SECTOR_BYTES = 32


def chains(program):
    return [chain for level in program.levels for chain in level.chains]


def serial_trips(program):
    return sum(max(chain.trips for chain in level.chains) for level in program.levels)


def first_points(kernel, cut):
    """The coordinates of each thread's first few points in the first block, and which of those exist."""
    share, thread, turn = cut.share(kernel), np.arange(cut.threads), np.arange(TERMS_AT_ONCE)[:, None]
    count, size, are_neighbours = form_teams(kernel, share, cut.threads)
    team, member = np.divmod(thread, size) if are_neighbours else np.divmod(thread, count)[::-1]
    result, term = np.broadcast_arrays(team, member + size * turn) if kernel.reduced else (team[None], member[None])
    axes, exists = [*kept_axes(kernel), *kernel.reduced], (result < share) & (term < terms(kernel))
    points = np.unravel_index((result * terms(kernel) + term) * exists, [*(kernel.shape[axis] for axis in axes), 1])
    return dict(zip(axes, points)), exists


def waste(kernel, cut):
    """The bytes that a block's first trip moves, for each one that it uses. Memory moves whole sectors."""
    (points, exists), moved, used = first_points(kernel, cut), 0, 0
    for access in (x for x in kernel.accesses if x.buffer):
        size = access.buffer.dtype.itemsize
        addresses = size * np.unique(sum(points[axis] * x for axis, x in enumerate(access.strides))[exists])
        moved += len(np.unique(addresses // SECTOR_BYTES)) * SECTOR_BYTES
        used += max(len(addresses) * size, SECTOR_BYTES)
    return moved / used


def worst_waste(program):
    """It leaves out small loops, such as the edges beside tiles."""
    loops = [(x.coalesced(), chain.cut) for chain in chains(program) for x in chain.kernels]
    largest = max(kernel.points for kernel, _ in loops)
    return max(waste(kernel, cut) for kernel, cut in loops if kernel.points >= min(largest, 10_000))


@pytest.mark.parametrize("name", TRAINING)
def test_the_benchmarks_large_loops_have_a_block_for_each_processor(name):
    """A smaller loop is done after a few trips, on however few blocks."""
    for chain in chains(cuda_program(name)):
        assert chain.cut.blocks >= PROCESSORS or max(map(chain.cut.trips, chain.kernels)) <= 8, str(chain.largest)


@pytest.mark.parametrize("name", TRAINING)
def test_the_benchmarks_loops_use_the_bytes_that_they_move(name):
    assert worst_waste(cuda_program(name)) < 2.5


def test_a_large_transpose_goes_in_tiles(monkeypatch):
    def transposing():
        return planned(lambda: tg.jit(lambda x: x.T + 1)(tg.ones(1000, 1000, dtype="float32")))

    assert worst_waste(transposing()) == 1
    monkeypatch.setattr(splitting, "LARGE_TRANSPOSE", 10**9)
    assert worst_waste(transposing()) > 4


def test_the_largest_step_copies_only_its_batch():
    """cuBLAS needs that at a fixed address. It reads the weights where they lie, transposed or not."""
    copies = [x for chain in chains(cuda_program("huge")) for x in chain.kernels if x.is_copy and x.points > 100_000]
    assert [x.shape for x in copies] == [(4096 * 4096,)]


@pytest.mark.parametrize("batch", [1000, 4000, 10_000, 20_000, 32_000, 40_000])
def test_no_batch_size_leaves_a_sum_to_one_block(batch):
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))
    x = tg.zeros(batch, 2)
    assert serial_trips(planned(tg.jit(lambda: (model(x) ** 2).mean().backward()))) <= 60
