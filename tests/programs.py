"""Random programs of primitives, which run on any namespace, and the means to compile and compare them.

Inputs are small whole numbers, NaN and infinities, so most results are exact in any order of summing.
A result that was rounded goes only into ops that cannot magnify the error.
"""

import math
import random
from types import SimpleNamespace

import numpy as np

from tapegrad.backends.arrays.dtypes import SUPPORTED
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir import checker
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.compiler.targets import compile_plan

MATRIX, VECTOR = np.zeros((6, 8), "float32"), np.zeros(8, "float32")
LENGTHS = [1, 2, 3, 5, 8, 16, 17, 33, 70]
DTYPES = ["float32"] * 5 + ["float64"] * 3 + ["int64", "int32", "uint8", "bool"]
EXACT_UNARY = ["negative", "absolute", "sign", "floor", "invert"]
EXACT_BINARY = ["add", "subtract", "multiply"] * 2 + ["maximum", "minimum", "less", "equal", "greater_equal"]
EXACT_BINARY += ["not_equal", "bitwise_and", "bitwise_xor", "remainder", "floor_divide"]
ROUNDED_UNARY = ["exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "erf", "arctan"]


class Program:
    def __init__(self, seed, steps=25):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.lengths = self.random.choices(LENGTHS, k=3)
        self.inputs, self.lines, self.values, self.rounded = [], [], [], {}
        self.new_input(self.shape())
        makers = self.makers()
        while len(self.lines) < steps:
            self.random.choice(makers)(self.pick())
        self.outputs = sorted({len(self.values) - 1, *self.random.sample(range(len(self.values)), 6)})
        # Some inputs are overwritten, as weights are.
        self.replacements = {}
        for place, x in enumerate(self.inputs):
            alike = [i for i, y in enumerate(self.values) if (y.shape, y.dtype) == (x.shape, x.dtype)]
            if self.random.random() < 0.6:
                self.replacements[place] = self.random.choice(alike)

    def makers(self):
        makers = [self.unary, self.binary, self.binary, self.binary, self.where, self.cast, self.view, self.view]
        return [*makers, self.reduce, self.reduce, self.matmul, self.gather, self.update, self.concatenate]

    def shape(self):
        return tuple(self.random.choices(self.lengths, k=self.random.choice([0, 1, 2, 2, 2, 3])))

    def pick(self, fits=lambda x: True):
        found = [i for i, x in enumerate(self.values) if i not in self.rounded and fits(x)]
        return self.random.choice(found[-6:] if self.random.random() < 0.7 else found) if found else None

    def new_input(self, shape, dtype=None, low=-3, high=4):
        array = np.array(self.numbers.integers(low, high, shape)).astype(dtype or self.random.choice(DTYPES))
        if array.dtype.kind == "f" and self.random.random() < 0.3:
            odd = self.numbers.choice([np.nan, np.inf, -np.inf], shape)
            array = np.where(self.numbers.random(shape) < 0.02, odd, array).astype(array.dtype)
        self.inputs.append(array)
        self.lines.append((None, len(self.inputs) - 1))
        self.values.append(array)
        return len(self.values) - 1

    def partner(self, shape):
        """A value that broadcasts to `shape`."""
        found = self.pick(
            lambda x: x.ndim <= len(shape) and all(a in (1, b) for a, b in zip(x.shape[::-1], shape[::-1]))
        )
        if found is not None and self.random.random() < 0.7:
            return found
        tail = shape[self.random.choice([0, 0, self.random.randint(0, len(shape))]) :]
        return self.new_input(tuple(1 if self.random.random() < 0.2 else length for length in tail))

    def add(self, function, *operands, is_rounded=False):
        try:
            with np.errstate(all="ignore"):
                value = np.asarray(function(NUMPY, *(self.values[i] for i in operands)))
        except (TypeError, ValueError, OverflowError):  # NumPy has no such op for these dtypes, or no elements
            return None
        is_small = value.size < 30_000 and np.all(np.abs(value[np.isfinite(value)].astype(float)) < 500)
        if value.dtype not in SUPPORTED or not is_small:
            return None
        if is_rounded and value.dtype.kind == "f":
            inherited = [self.rounded.get(i, 0) for i in operands]
            self.rounded[len(self.values)] = max(10 * np.finfo(value.dtype).eps, *inherited)
        self.lines.append((function, operands))
        self.values.append(value)
        return len(self.values) - 1

    def unary(self, i):
        is_rounded = self.random.random() < 0.5
        name = self.random.choice(ROUNDED_UNARY if is_rounded else EXACT_UNARY)
        if name == "erf":
            self.add(lambda xp, x: xp.special(x * 1.0, name), i, is_rounded=True)
            return
        result = self.add(lambda xp, x: getattr(xp, name)(x), i, is_rounded=is_rounded)
        if result is not None and is_rounded:
            self.add(lambda xp, a, b: xp.multiply(a, b), result, self.partner(self.values[i].shape), is_rounded=True)

    def binary(self, i):
        name = self.random.choice([*EXACT_BINARY, "divide", "power"])
        is_rounded = name in ("divide", "power")
        if name in (
            "divide",
            "power",
            "floor_divide",
            "remainder",
        ):  # adding 0 turns -0, which sums need not keep, into 0
            number = self.random.choice([2, 3, -1, 0.5, 0, -2.0])
            return self.add(lambda xp, x: getattr(xp, name)(x + 0, number), i, is_rounded=is_rounded)
        if self.random.random() < 0.2:
            number = self.random.choice([0, 1, 2, -1.0, 1.0, math.inf])
            return self.add(lambda xp, x: getattr(xp, name)(number, x), i)
        return self.add(lambda xp, a, b: getattr(xp, name)(a, b), i, self.partner(self.values[i].shape))

    def where(self, i):
        others = [self.partner(self.values[i].shape) for _ in range(2)]
        self.add(lambda xp, a, b, c: xp.where(b > 0, a, c), i, *others)

    def cast(self, i):
        dtype, x = np.dtype(self.random.choice(DTYPES)), self.values[i]
        if dtype.kind in "fb" or x.dtype.kind != "f" or (np.isfinite(x).all() and dtype.kind == "i"):
            self.add(lambda xp, x: xp.astype(x, dtype), i)

    def basic_item(self, length):
        choices = [slice(None), slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 2), slice(-2)]
        return self.random.choice([*choices, self.random.randrange(-length, length)] if length else choices)

    def view(self, i):
        shape, kind = self.values[i].shape, self.random.randrange(5)
        order = tuple(self.random.sample(range(len(shape)), len(shape)))
        if kind == 0:
            self.add(lambda xp, x: xp.transpose(x, order), i)
        elif kind == 1:
            new = tuple(shape[axis] for axis in order)
            new = self.random.choice([new, (math.prod(new[:2]), *new[2:]), (*new, 1)])
            self.add(lambda xp, x: xp.reshape(x, new), i)
        elif kind == 2:
            length = self.random.choice(self.lengths)
            self.add(lambda xp, x: xp.broadcast_to(x, (length, *shape)), i)
        elif kind == 3:
            windows = [(axis, *self.random.choices([1, 2, 3], k=3)) for axis in order[:2]]
            slid = self.add(lambda xp, x: xp.windows(x, windows), i)
            if slid is not None and self.random.random() < 0.5:
                self.add(lambda xp, x: xp.add_windows(x, shape, windows), slid)
        else:
            index = tuple(map(self.basic_item, shape))
            self.add(lambda xp, x: xp.getitem(x, index), i)

    def reduce(self, i):
        x, name = self.values[i], self.random.choice(["sum", "sum", "sum", "max", "min", "prod", "argmax"])
        axes = tuple(axis for axis in range(x.ndim) if self.random.random() < 0.6)
        keepdims = self.random.random() < 0.6
        if name == "argmax" and axes:
            self.add(lambda xp, x: xp.argmax(x, axes[0]), i)
        elif name == "prod":
            self.add(lambda xp, x: xp.prod(xp.sign(x), axes, keepdims), i)
        elif name != "argmax":
            self.add(lambda xp, x: getattr(xp, name)(x, axes, keepdims), i)

    def matmul(self, i):
        shape = self.values[i].shape
        if shape:
            other = self.pick(lambda x: x.ndim > 1 and x.shape[-2] == shape[-1])
            if other is None or self.random.random() < 0.5:
                fresh = self.new_input((self.random.choice(LENGTHS), shape[-1]))
                other = self.add(lambda xp, x: xp.transpose(x, (1, 0)), fresh)
            if other is not None:
                self.add(lambda xp, a, b: xp.matmul(a, b), i, other)

    def index(self, shape):
        """A function from index arrays to an index, and the values that are those arrays."""
        places = [axis for axis, length in enumerate(shape) if length and self.random.random() < 0.4]
        picks, items = self.shape()[:2], list(map(self.basic_item, shape))
        arrays = [self.new_input(picks, "int64", -shape[axis], shape[axis]) for axis in places]
        return lambda *given: tuple(dict(zip(places, given)).get(axis, x) for axis, x in enumerate(items)), arrays

    def gather(self, i):
        index, arrays = self.index(self.values[i].shape)
        self.add(lambda xp, x, *arrays: xp.getitem(x, index(*arrays)), i, *arrays)

    def update(self, i):
        x, name = self.values[i], self.random.choice(["setitem", "add_at"])
        index, arrays = self.index(x.shape)
        shape = np.shape(x[index(*(self.values[k] for k in arrays))])
        value = self.partner(shape)

        def write(xp, x, value, *arrays):
            return getattr(xp, name)(x, xp.broadcast_to(value, shape), index(*arrays))

        if np.can_cast(self.values[value].dtype, x.dtype):
            self.add(write, i, value, *arrays)

    def concatenate(self, i):
        shape = self.values[i].shape
        if shape:
            axis = self.random.randrange(len(shape))
            self.add(lambda xp, *parts: xp.concatenate(parts, axis), i, self.pick(lambda x: x.shape == shape), i)

    def graph(self):
        def function(xp, *inputs):
            values = []
            for line, operands in self.lines:
                values.append(inputs[operands] if line is None else line(xp, *(values[i] for i in operands)))
            return tuple(values[i] for i in (*self.replacements.values(), *self.outputs))

        return nodes_of(function, *self.inputs, replacing=self.replacements)

    def check(self, run, joins_loops=False):
        """`run(plan, inputs)` returns the arrays in all slots after the program has run."""
        slots = run(plan(self.graph(), joins_loops), self.inputs)
        expected = [(self.replacements.get(place), x) for place, x in enumerate(self.inputs)]
        for got, (i, unchanged) in zip(slots, [*expected, *((i, None) for i in self.outputs)], strict=True):
            want = unchanged if i is None else self.values[i]
            np.testing.assert_allclose(got, want, rtol=self.rounded.get(i, 0), atol=0, strict=True)


class Loop(Program):
    """A run of writes to one array, between reads of it that are used at once, much later, or both."""

    def __init__(self, seed, steps=60):
        super().__init__(seed, steps)
        self.outputs = sorted({*self.outputs, self.versions[-1]})
        if self.random.random() < 0.5:
            self.replacements[self.state] = self.versions[-1]

    def makers(self):
        shape = tuple(self.random.choices([2, 3, 4, 6, 20], k=self.random.randint(1, 3)))
        start = self.new_input(shape, self.random.choice(["float32", "float64", "int32", "bool"]))
        self.state = len(self.inputs) - 1
        blank = self.add(lambda xp, x: xp.full(shape, 1, x.dtype), start)
        self.versions = [self.random.choice([start, start, blank, self.add(lambda xp, x: x * x, start)])]
        # Most indices have one form, as in a real loop.
        self.form = [self.random.choice([1, 1, 0, 2, 3]) for _ in shape]
        self.places = [self.place() for _ in range(6)]
        self.disorder = self.random.choice([0, 0.1, 0.5])
        return [*[self.write, self.read] * 5, self.binary, self.reduce, self.matmul, self.view, self.check_elements]

    def place(self):
        """A function from index arrays to an index, and the values that are those arrays."""
        items = []
        for width, length in zip(self.form, self.values[self.versions[0]].shape):
            start = self.random.randrange(length)
            all_but_one = slice(1, None) if start % 2 else slice(-1)
            items.append([slice(None), start, slice(start, start + 2), all_but_one][width])
        return lambda: tuple(items), []

    def locate(self):
        version = self.random.choice(self.versions) if self.random.random() < self.disorder / 2 else self.versions[-1]
        if self.random.random() < self.disorder:
            self.places.append(self.index(self.values[version].shape))
        return version, *self.random.choice(self.places[-6:])

    def read(self, _):
        version, index, arrays = self.locate()
        return self.add(lambda xp, x, *arrays: xp.getitem(x, index(*arrays)), version, *arrays)

    def write(self, _):
        version, index, arrays = self.locate()
        x, name = self.values[version], self.random.choice(["setitem", "add_at"])
        shape = np.shape(x[index(*(self.values[k] for k in arrays))])
        first, second = self.partner(shape), self.partner(shape)
        if (near := self.read(None)) and self.values[near].shape == shape and self.random.random() < 0.5:
            first = near
        combine = self.random.choice([lambda xp, a, b: a, lambda xp, a, b: xp.where(a > 0, a, b)])

        def write(xp, x, a, b, *arrays):
            value = combine(xp, a, b) if a.dtype == b.dtype == x.dtype else xp.astype(a > b, x.dtype)
            return getattr(xp, name)(x, xp.broadcast_to(value, shape), index(*arrays))

        self.versions.append(self.add(write, version, first, second, *arrays) or version)

    def check_elements(self, i):
        if self.values[i].dtype == "int32":
            self.add(lambda xp, x: xp.check_range(x, -500, 500, "{}"), i)


def graph_of(function, *arrays, replacing=()):
    """The checked graph of `function(xp, *arrays)`. Its first results overwrite the inputs numbered in `replacing`."""
    xp = Tracer()
    results = function(xp, *(xp.input(x.shape, x.dtype) for x in arrays))
    results = results if isinstance(results, tuple) else (results,)
    graph = xp.draft.finish([x.variable for x in results], [*replacing, *[None] * (len(results) - len(replacing))])
    checker.check(graph)
    return graph


def nodes_of(function, *arrays, replacing=()):
    return lower(graph_of(function, *arrays, replacing=replacing))


def ops(graph):
    return [node.op for node in graph.nodes() if node.op not in ("input", "constant")]


def kernels(function, *arrays, joins_loops=False, **options):
    return [str(kernel) for kernel in plan(nodes_of(function, *arrays, **options), joins_loops).kernels]


def named(name, kernel):
    """An op, as far as `xp.run` knows."""
    return SimpleNamespace(name=name, forward=kernel)


def run_on_cpu(graph, *inputs, first=None):
    """The slots from number `first` on, after the graph has run. By default they are its fresh results."""
    executable = compile_plan(plan(lower(graph), joins_loops=True), "cpu")
    return execute(executable, inputs)[len(inputs) if first is None else first :]


def execute(executable, inputs):
    """Runs a program on copies of the inputs, and returns all its slots."""
    fresh = [np.empty(slot.shape, slot.dtype) for slot in executable.slots[len(inputs) :]]
    items = (*(np.array(x) for x in inputs), *fresh)
    status = executable.run(items)
    items = executable.conform(status, items)
    executable.finish(status, items)
    return items
