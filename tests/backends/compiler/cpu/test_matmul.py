"""The generator of matrix products, with any mix of sizes that are known and sizes that are given at run time."""

import ctypes
import mmap
import os
import string

import numpy as np
import pytest
from processors import OTHERS, assembly, every_other_processor

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, INT64
from tapegrad.backends.compiler.cpu.division import shares
from tapegrad.backends.compiler.cpu.llvm_text import Module
from tapegrad.backends.compiler.cpu.matmul import blocking
from tapegrad.backends.compiler.cpu.matmul.problem import Axis, Problem
from tapegrad.backends.compiler.cpu.target import Library, host


@pytest.fixture(autouse=True)
def small_caches(monkeypatch):
    """Makes small products take several blocks along every axis."""
    monkeypatch.setattr(blocking, "PANEL_BYTES", 2048)
    monkeypatch.setattr(blocking, "BLOCK_BYTES", 16384)
    monkeypatch.setattr(blocking, "STRIPE_BYTES", 8192)
    monkeypatch.setattr(blocking, "NEAR_BYTES", 4096)


def fenced(count, dtype, at_end):
    """An array that touches, with its last element or its first, a page that may not be read or written."""
    if os.name != "posix":
        return np.zeros(count, dtype)
    page, nbytes = mmap.PAGESIZE, count * dtype.itemsize
    inside = -(-nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for start in 0, page + inside:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    return memory[page + (inside - nbytes) * at_end :][:nbytes].view(dtype)


class Case:
    """A random product. Its axes are (*batch, rows, columns, *inner)."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.dtype = (FLOAT32, FLOAT64)[seed % 2]
        batch, window = (random.integers(1, 4, random.choice([0, 0, 1, 2])).tolist() for _ in range(2))
        self.shape = [*batch, *random.choice([1, 2, 3, 7, 16, 33, 70, 130], 3).tolist()]
        self.shape[-1:-1] = window
        self.inner_count, every = 1 + len(window), range(len(self.shape))
        rows, columns = len(batch), len(batch) + 1
        self.axes_of = [
            [i for i in every if i != columns],
            [i for i in every if i > rows or (i < rows and random.random() < 0.5)],
            [*range(columns + 1)],
            [i for i in range(columns + 1) if i == columns or random.random() < 0.5],
        ][: random.choice([3, 4])]
        self.memory, self.arrays = zip(*(self.operand(axes, i >= 2) for i, axes in enumerate(self.axes_of)))
        self.numbers = np.zeros((len(self.shape), 5), INT64)
        self.numbers[:, 0] = self.shape
        for i, (axes, x) in enumerate(zip(self.axes_of, self.arrays)):
            self.numbers[axes, 1 + i] = np.array(x.strides) // x.itemsize
        self.is_known = random.random(self.numbers.shape) < random.choice([0, 0.5, 0.8, 1])

    def operand(self, axes, has_contiguous_rows):
        """Some memory, and a view of it whose axes may be permuted, reversed or spaced out."""
        random = self.random
        steps, order = random.choice([1, 1, 1, 1, -1, 2], len(axes)), random.permutation(len(axes))
        if has_contiguous_rows:
            steps[-1], order = 1, np.arange(len(axes))
        lengths = (np.array([self.shape[i] for i in axes]) - 1) * abs(steps) + 1
        memory = fenced(int(lengths.prod()), self.dtype, at_end=random.random() < 0.75)
        memory[:] = random.integers(-4, 5, memory.size)
        stored = memory.reshape(lengths[order]).transpose(order.argsort())
        return memory, stored[tuple(slice(None, None, step) for step in steps)]

    def define(self, module):
        def body(function, words, *pointers):
            axes = [
                Axis(*(number if self.is_known[i, k] else words[5 * i + k] for k, number in enumerate(line)))
                for i, line in enumerate(self.numbers.tolist())
            ]
            blocking.emit_product(function, Problem.of(axes, self.inner_count, pointers))

        return module.define(body, INT64, *[self.dtype] * len(self.arrays))

    def expected(self):
        a, b, c, *addend = self.arrays
        in_a, in_b, in_c, *_ = ("".join(string.ascii_lowercase[i] for i in axes) for axes in self.axes_of)
        product = np.einsum(f"{in_a},{in_b}->{in_c}", a, b)
        for d in addend:
            product = product + np.expand_dims(d, [i for i in range(c.ndim) if i not in self.axes_of[3]])
        return product


def check(seed, target):
    """The code has the tiles and vectors of `target`, and LLVM translates it for the processor that runs the test."""
    case, module = Case(seed), Module(target)
    name = case.define(module)
    library, result = Library(str(module), host(), module.symbols), case.arrays[2]
    result[...] = case.expected()
    wanted = case.memory[2].copy()  # with whatever lies between the rows
    result[...] = np.nan
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * (1 + len(case.arrays)))(library.address(name))
    run(*(x.ctypes.data for x in (case.numbers, *case.arrays)))
    np.testing.assert_array_equal(case.memory[2], wanted, err_msg=f"seed {seed}")


@every_other_processor
def test_random_products_are_right_and_stay_inside_their_arrays(other):
    for seed in range(40):
        check(100 * OTHERS.index(other) + seed, other)


@every_other_processor
def test_code_for_other_processors_is_valid_and_compiles(other):
    module = Module(other)
    for seed in range(8):
        Case(seed).define(module)
    assert ("fmla" if "aarch64" in other.triple else "mul") in assembly(module)


@pytest.mark.parametrize(
    ("length", "threads", "unit", "expected"),
    [
        (10, 3, 1, [(0, 3), (3, 6), (6, 10)]),
        (100, 2, 16, [(0, 48), (48, 100)]),
        (20, 4, 16, [(0, 16), (16, 20)]),
        (5, 4, 16, [(0, 5)]),
    ],
)
def test_shares_are_even_and_never_empty(length, threads, unit, expected):
    assert shares(length, threads, unit) == expected
