"""Random programs on tensors, with nested loops and branches, written as Python source so that a failure can be read.

Each runs three ways: with the plain Python of `python_control.py`, eagerly, and compiled. The first letter of a name
gives its kind, as in `EXPRESSIONS`.
"""

import contextlib
import random
import re
from collections import namedtuple

import numpy as np
import python_control

import tapegrad as tg
from tapegrad import Tensor, nn
from tapegrad.autograd import trees

# A kind in braces is a smaller expression, and {c} is a constant. No comparison is with a number that a value may be.
EXPRESSIONS = {
    "v": [  # N float64
        *("tg.sin({v})", "tg.tanh({v} * {v})", "({v} * {c} + {v})", "({v} * tg.cos({s}))", "({v} - {s})"),
        *("tg.tanh({m} @ {v} / N)", "tg.sin({v} @ {m} / N)", "({m}[{i} % N] * {c})", "{m}.mean(0)", "({v} + ARRAY[0])"),
        *("tg.sort({v} + ARRAY[1])", "(tg.cumsum({v}) / N)", "solved({m}, {v})", "{h}.astype('float64')"),
        *("tg.concatenate([tg.stack([{s}, {s}]), {v}[:-2]])", "stop_gradient({v} * {c})", "{v}[np.arange(N) // 2]"),
        *("tg.softmax({v})", "rooted({v})", "({v}[::-1] / (2 + tg.sin({v})))", "tg.maximum({v}, 0.137)"),
        *("tg.where({b}, {v}, {v})", "tg.exp(-{v} ** 2)", "(PLAIN[{i} % N] * {v})", "(tg.roll({v}, 1) - {v})"),
    ],
    "s": [  # one float64, which may be a Python float
        *("{v}.mean()", "{v}[{i} % N]", "tg.sin({s})", "({s} * tg.cos({s}))", "tg.tanh({v} @ {v} / N)", "({s} + {n})"),
        *("{m}[{i} % N, {i} % N]", "({s} * {c} + {i} % 2)", "tg.logsumexp({v})", "tg.linalg.det({m}[:3, :3])"),
    ],
    "m": [  # N by N
        *("tg.outer(tg.sin({v}), {v})", "tg.tanh({m} @ {m} / N)", "({m}.T * {c} + {v})", "(PLAIN * {s})"),
        *("tg.cos({m})", "(tg.roll({m}, 1, 0) - tg.roll({m}, -1, 1))", "tg.sin({m} @ PLAIN.T / N)"),
    ],
    "h": ["{v}.astype('float32')", "tg.sin({h} * {n} + {k})", "({h} * {c} + {h})"],  # N float32
    "i": ["(({i} + {i}) % 5)", "({v} + ARRAY[2]).argmax()", "({v} > 0.137).sum()", "({k} + 1)"],  # an integer
    "b": ["({s} > 0.137)", "({v}[0] < 0.291)", "({i} % 2 == 0)", "({b} ^ ({s} < 0.419))", "({v} > 0.713).any()"],
    "n": ["({n} * 0.5 + 0.25)", "({k} * 0.125 - {n})"],  # a Python float, or what stands for one
    "k": ["({k} + 1)", "(({k} * 2 + {k}) % 7)", "(({k} > 0) + ({k} < 2))"],  # a Python int, likewise
}
WITH_WEIGHTS = {"v": ["tg.tanh(LAYER({v}))", "(WEIGHT_ROW * {v})", "tg.sin(WEIGHT[{i} % N])"], "m": ["(WEIGHT * {m})"]}
WITH_RANDOM = {"v": ["({v} + tg.randn(N, dtype='float64'))", "DROPOUT({v} * 0.5)"], "b": ["(tg.rand() < 0.5)"]}
STARTS = {
    "v": ["tg.ones(N, dtype='float64')"],
    "s": ["0.0", "0.75"],
    "m": ["tg.eye(N, dtype='float64')"],
    "h": ["tg.ones(N, dtype='float32')"],
    "i": ["0", "2"],
    "b": ["True", "False"],
    "n": ["0.0", "0.5"],
    "k": ["0", "1"],
}
AS_VECTOR = {"m": "{}.mean(1)", "h": "{}.astype('float64')", "b": "tg.where({}, 0.25, -0.5)"}
VIEWS = {"m": ["{m}.T", "{m}[::-1]"], "v": ["{v}", "{v}[::-1]", "{m}[{i} % N]", "{m}[:, 1]"]}
WRITES = {
    "v": ["[{i} % N] = {s}", "[1:] = {v}[:-1] * {c}", "[{i} % N] += {s}", "[...] = {v} * {c}", "[[0, 2]] *= {c}"],
    "m": [
        *("[{i} % N] = {v} * {c}", "[{i} % N, {i} % N] = {s}", "[:, {i} % N] += tg.sin({v})"),
        "[1:-1, 1:-1] = ({m}[2:, 1:-1] + {m}[1:-1, :-2]) * {c}",
    ],
}
GUARDS = [
    "{0} = tg.where({1} > 0.137, 1, 999); {0} = cond({0} < N, lambda: PLAIN[{0}].mean() * {1}, lambda: {1})",
    "{0} = cond({1} > 0.137, lambda: tg.linalg.cholesky({1} * tg.eye(2, dtype='float64')).sum(), lambda: -{1})",
    "{0} = while_loop(lambda y: (y > 0.137) & (y < 0.9), lambda y: tg.sqrt(y - 0.1) + 0.5, {1})",
    "{0} = cond({1} > 0.137, lambda: tg.log({1} - 0.1), lambda: tg.sqrt(0.2 - {1}))",
    "{0} = tg.sqrt({1} - 0.1); {0} = cond({1} > 0.137, lambda: tg.sin({0}), lambda: {1} * 0.5)",
    "{0} = tg.where({1} > 0.137, fori_loop(0, 2, lambda _, y: tg.sqrt(y), {1} - 0.1), 0.5)",
]
Pair = namedtuple("Pair", ["first", "rest"])


class Source:
    """`text` defines `f`, from three numbers to three. If it `is_mapped`, it writes to no tensor that outlives it."""

    def __init__(self, seed, is_mapped, depth):
        self.random = random.Random(seed)
        chance = self.random.random
        self.expressions = {kind: list(forms) for kind, forms in EXPRESSIONS.items()}
        self.has_weights, self.has_random, self.has_float32 = chance() < 0.4, chance() < 0.2, chance() < 0.25
        for extra in [WITH_WEIGHTS] * self.has_weights + [WITH_RANDOM] * self.has_random:
            for kind, forms in extra.items():
                self.expressions[kind] += forms * 2
        if not self.has_float32:
            self.expressions["v"].remove("{h}.astype('float64')")
        self.kinds = "vvvvsssmmibnk" + "hhn" * self.has_float32
        self.is_mapped, self.maps = is_mapped, is_mapped
        self.lines, self.indent, self.count, self.names, self.writable, self.helpers = [], 0, 0, [], set(), []
        self.size = self.random.choice([3] * 6 + [4, 8, 17, 40, 100])
        if chance() < 0.3:
            self.helper(depth - 1)
        with self.block("def f(x):"):
            self.assign("m", f"tg.outer({self.assign('v', 'x @ ARRAY[:3]')}, ARRAY[0]) + PLAIN")
            self.call()
            self.statements(depth, self.random.randint(0, 1))
            self.random.choice([self.scan, self.fori_loop, self.while_loop, self.cond])(depth - 1)
            self.statements(depth - 1, self.random.randint(0, 1))
            self.add(f"return x * 0.5 + ARRAY[:3] @ ({self.mixture(self.names)}) / N")
        self.text = "\n".join(self.lines)

    # Lines and names

    def add(self, line):
        self.lines.append("    " * self.indent + line)

    @contextlib.contextmanager
    def changed(self, **values):
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        yield
        vars(self).update(before)

    def block(self, header):
        self.add(header)
        return self.changed(indent=self.indent + 1, names=list(self.names))

    def fresh(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def declare(self, names):
        self.names += names
        self.writable.update(names)

    def assign(self, kind, expression):
        self.add(f"{(name := self.fresh(kind))} = {expression}")
        self.declare([name])
        return name

    def pick(self, kind, names=None):
        found = [name for name in (self.names if names is None else names) if name[0] == kind]
        return self.random.choice(found[-2:] if self.random.random() < 0.6 else found) if found else None

    # Expressions

    def expression(self, kind, depth=1):
        if kind == "c":
            return str(self.random.choice([0.5, -0.75, 0.3, 0.9]))
        if depth > 0:
            return self.filled(self.random.choice(self.expressions[kind]), depth - 1)
        name = self.pick(kind) or (self.pick("k") if kind == "i" else None)
        if name is None and kind in "sib" and depth == 0:
            return self.filled(self.random.choice(self.expressions[kind]), -1)
        return name or self.random.choice(STARTS[kind])

    def filled(self, form, depth=0):
        return re.sub(r"{(\w)}", lambda found: self.expression(found[1], depth), form)

    def start(self, kind):
        return self.random.choice(STARTS[kind]) if self.random.random() < 0.25 else self.expression(kind, 0)

    def mixture(self, names):
        """A vector that depends on most of these."""
        kept = [name for name in names if self.random.random() < 0.8]
        terms = [f"tg.sin({AS_VECTOR.get(name[0], '{}').format(name)} + ARRAY[1])" for name in kept]
        return " + ".join(terms) or STARTS["v"][0]

    def containers(self, count):
        """A form with places for so many values, nested in some way."""
        if count < 2:
            return self.random.choice(["%s", "%s", "[%s]", "{'only': %s, 'none': None}"]) if count else "None"
        cut = self.random.randrange(1, count)
        outer = self.random.choice(["(%s, %s)", "[%s, %s]", "{'a': %s, 'b': %s}", "Pair(%s, %s)"])
        return outer % (self.containers(cut), self.containers(count - cut))

    def unpack(self, kinds, tree):
        names = [self.fresh(kind) for kind in kinds]
        self.add(f"[{', '.join(names)}] = leaves({tree})")
        self.declare(names)
        return names

    def results(self, kinds, call):
        """What stood for a Python number inside is an ordinary number outside."""
        return self.unpack(kinds.replace("n", "s").replace("k", "i"), call)

    def some_kinds(self, least=1):
        return "".join(self.random.choices(self.kinds, k=self.random.randint(least, 3)))

    def ends(self, kinds, form, since):
        """Values for a body to return. The first vector or scalar depends on what it has computed."""
        values = [self.expression(kind, self.random.choice([0, 1, 1, 2])) for kind in kinds]
        for place in [place for place, kind in enumerate(kinds) if kind in "vs"][:1]:
            mixture = f"({self.mixture(self.names[since:])})" + ".mean()" * (kinds[place] == "s")
            values[place] += f" * 0.5 + 0.3 * {mixture}"
        return form % tuple(values)

    # Statements

    def statements(self, depth, count):
        simple = [self.compute, self.compute, self.write, self.view, self.view, self.guard, self.note, self.call]
        nested = [self.scan, self.fori_loop, self.while_loop, self.cond] * 2 + [self.cond, self.grad, self.vmap]
        for _ in range(count):
            if depth > 0 and self.random.random() < 0.45:
                self.random.choice([*nested, self.checkpoint])(depth - 1)
            else:
                self.random.choice(simple)()

    def compute(self):
        kind = self.random.choice(self.kinds)
        self.assign(kind, self.expression(kind, 2))

    def write(self):
        kind = self.random.choice("vvm")
        if name := self.pick(kind, [name for name in self.names if name in self.writable]):
            self.add(name + self.filled(self.random.choice(WRITES[kind])))

    def view(self):
        kind = self.random.choice("vvm")
        text = self.filled(self.random.choice(VIEWS[kind]))
        name = self.assign(kind, text)
        if re.match(r"\w+", text)[0] not in self.writable:
            self.writable.remove(name)
        elif self.random.random() < 0.5:
            self.add(name + self.filled(self.random.choice(WRITES[kind])))

    def guard(self):
        value, name = self.assign("s", self.filled("{v}[{i} % N]")), self.fresh("s")
        self.add(self.random.choice(GUARDS).format(name, value))
        self.declare([name])

    def note(self):
        if not self.is_mapped:
            self.add(self.filled("STATE[{i} % N] += stop_gradient({s})"))
            self.assign("v", self.filled("tg.sin(STATE * {v})"))

    def call(self):
        for helper in self.helpers:
            given = self.assign("v", self.filled("{v} * 1"))
            self.results("vs", f"{helper}({given}, {self.start('s')})")
            self.add(given + self.filled(self.random.choice(WRITES["v"])))

    def helper(self, depth):
        """A jitted function, whose second result is computed from its first."""
        self.add("@jit")
        with self.block("def helper(v0, s0):"), self.changed(is_mapped=True):
            self.declare(["v0", "s0"])
            self.statements(depth, 3)
            first = self.assign("v", self.ends("v", "%s", 0))
            self.add(f"return {first}, tg.sin({first} * {self.expression('s')}).mean()")
        self.helpers.append("helper")

    def body(self, depth):
        self.statements(depth, self.random.randint(0, 3))

    def function(self, kinds, result_kinds, depth, form=None):
        name, parameters, since = self.fresh("function"), [self.fresh(kind) for kind in kinds], len(self.names)
        with self.block(f"def {name}({', '.join(parameters)}):"):
            self.declare(parameters)
            self.body(depth)
            self.add(f"return {self.ends(result_kinds, form or ', '.join(['%s'] * len(result_kinds)), since)}")
        return name

    def scan(self, depth):
        kinds, row_kinds, y_kinds = self.some_kinds(), *self.random.choices(["", "v", "s", "vs", "iv"], k=2)
        length = self.random.choice([0, 1, 2, 3, 3, 4, 18 if depth < 1 else 2])
        name, form, since = self.fresh("step"), self.containers(len(kinds)), len(self.names)
        with self.block(f"def {name}(carry, row):"):
            self.unpack(kinds + row_kinds, "(carry, row)")
            self.body(depth)
            carry, y = self.ends(kinds, form, since), self.ends(y_kinds, self.containers(len(y_kinds)), since)
            self.add(f"return {carry}, {y}")
        arrays = {"v": f"TIMES[:{length}, None] * {{v}}", "s": f"TIMES[:{length}] + {{s}}", "i": f"np.arange({length})"}
        rows = self.containers(len(row_kinds)) % tuple(self.filled(arrays[kind]) for kind in row_kinds)
        first, reverse = form % tuple(map(self.start, kinds)), self.random.random() < 0.3
        self.add(f"last, ys = scan({name}, {first}, {rows}, {length}, {reverse})")
        self.results(kinds, "last")
        for place, kind in enumerate(y_kinds if length else ""):
            weighted = f"TIMES[:{length}] @ leaves(ys)[{place}] / {length}"
            is_one_row = kind == "i" or self.random.random() < 0.3
            self.assign(kind, f"leaves(ys)[{place}][{length // 2}] * 1" if is_one_row else weighted)

    def fori_loop(self, depth):
        kinds, name, index, since = self.some_kinds(), self.fresh("body"), self.fresh("k"), len(self.names)
        form = self.containers(len(kinds))
        with self.block(f"def {name}({index}, carry):"):
            self.declare([index])
            self.unpack(kinds, "carry")
            self.body(depth)
            self.add(f"return {self.ends(kinds, form, since)}")
        bounds = self.random.choice(["0, 3", "1, 3", "2, 3", "2, 2", "0, {i} % 4", "{i} % 2, 3", "{i} % 3, {i} % 4"])
        self.results(kinds, f"fori_loop({self.filled(bounds)}, {name}, {form % tuple(map(self.start, kinds))})")

    def while_loop(self, depth):
        kinds, test, name, since = self.some_kinds(), self.fresh("test"), self.fresh("body"), len(self.names)
        form = self.containers(len(kinds))
        with self.block(f"def {test}(carry):"):
            count = self.unpack("k" + kinds, "carry")[0]
            more = self.random.choice(["{0} < {{i}} % 4", "({0} < 3) & (({0} < 1) | {{b}})", "({0} < 4) & {{b}}"])
            self.add(f"return {self.filled(more.format(count))}")
        with self.block(f"def {name}(carry):"):
            count = self.unpack("k" + kinds, "carry")[0]
            self.body(depth)
            self.add(f"return {count} + 1, {self.ends(kinds, form, since)}")
        self.results("k" + kinds, f"while_loop({test}, {name}, (0, {form % tuple(map(self.start, kinds))}))")

    def cond(self, depth):
        given, kinds = self.some_kinds(0), self.some_kinds()
        form = self.containers(len(kinds))
        sides = [self.function(given, kinds, depth, form) for _ in range(2)]
        self.results(kinds, f"cond({', '.join([self.expression('b'), *sides, *map(self.start, given)])})")

    def grad(self, depth):
        with self.changed(writable=set()):
            name = self.function("v", "s", depth)
        self.assign("v", f"tg.tanh(tg.grad({name})({self.expression('v')}))")

    def vmap(self, depth):
        with self.changed(writable=set(), is_mapped=True):
            name = self.function("vs", "v", depth)
        self.maps = True
        self.assign("m", self.filled(f"vmap({name})({{m}}[:3] * 1, {{v}}[:3] * 1).T @ PLAIN[:3]"))

    def checkpoint(self, depth):
        self.results("vs", self.filled(f"checkpoint({self.function('v', 'vs', depth + 1)}, {{v}} * 1)"))


OFFSETS = np.array([[0.4, -0.7, 0.2], [0.013, 0.47, -0.29], [-0.11, 0.057, 0.31]])
DIRECTION = np.array([1.0, -0.5, 0.25])


def solved(matrix, vector):
    return tg.linalg.solve(matrix @ matrix.T / len(matrix) + np.eye(len(matrix)), vector)


def rooted(vector):
    return tg.where(vector > 0.137, tg.sqrt(vector - 0.1), vector)


def leaves(tree):
    """Plain data in gives NumPy arrays out, and those cannot be indexed by a tensor."""
    return [tg.asarray(x) if getattr(x, "ndim", 0) else x for x in trees.leaves(tree) if x is not None]


def _total(f):
    return lambda x: tg.sin(f(x)).sum()


def _examples(x):
    return x * np.array([[1.0], [-1.3], [0.2]]) + OFFSETS


def _backward(control, f):
    def run(x):
        leaf = x.detach().requires_grad_()
        given = tg.tanh(leaf)
        value = f(given)
        given[0] = 9  # the gradient is that of the values that `f` saw
        tg.sin(value).sum().backward()
        return value.detach(), leaf.grad

    return run


def _pulled_back(control, f):
    def run(x):
        value, pull = tg.vjp(f, x)
        return value, pull(DIRECTION), pull(value)

    return run


# Each takes the module that has `vmap`, `checkpoint` and `jit`, and a function.
TRANSFORMS = {
    "value": lambda c, f: f,
    "grad": lambda c, f: tg.grad(_total(f)),
    "value_and_grad": lambda c, f: tg.value_and_grad(lambda x: f(f(x))[1]),
    "backward": _backward,
    "vjp": _pulled_back,
    "jvp": lambda c, f: lambda x: tg.jvp(f, (x,), (DIRECTION,)),
    "jacobian": lambda c, f: tg.jacobian(f),
    "forward jacobian": lambda c, f: tg.jacobian(lambda x: f(x[:2] @ OFFSETS[:2])[[0, 1, 2, 0]]),
    "hessian": lambda c, f: tg.hessian(_total(f)),
    "grad of grad": lambda c, f: tg.grad(_total(tg.grad(_total(f)))),
    "checkpoint": lambda c, f: tg.value_and_grad(lambda x: c.checkpoint(_total(f), x)),
    "vmap": lambda c, f: lambda x: c.vmap(f)(_examples(x)),
    "vmap of vmap": lambda c, f: lambda x: c.vmap(lambda a: c.vmap(lambda b: f(a + b))(OFFSETS[:2]))(_examples(x)),
    "vmap of grad": lambda c, f: lambda x: c.vmap(tg.grad(_total(f)))(_examples(x)),
    "vmap of jvp": lambda c, f: lambda x: c.vmap(lambda y: tg.jvp(f, (y,), (x,))[1])(_examples(x)),
    "vmap of jacobian": lambda c, f: lambda x: c.vmap(tg.jacobian(f))(_examples(x)),
    "grad of vmap": lambda c, f: tg.grad(_total(lambda x: c.vmap(f)(_examples(x)))),
    "backward of vmap": lambda c, f: _backward(c, lambda x: c.checkpoint(c.vmap(f), _examples(x))),
    "hessian of vmap": lambda c, f: tg.hessian(_total(lambda x: c.vmap(f)(_examples(x)))),
}


def as_call(f):
    """`jit(f)`, hidden from the transform around it, which would otherwise be compiled with it."""
    compiled = tg.jit(f)
    return lambda x: compiled(x)


class Case:
    """A program under a transform. The seeds go through the transforms in turn."""

    def __init__(self, seed, depth=2):
        self.seed, self.transform = seed, list(TRANSFORMS)[seed % len(TRANSFORMS)]
        self.source = Source(seed, "vmap" in self.transform, depth)
        self.text = self.source.text

    def __str__(self):
        return f"seed {self.seed}, N = {self.source.size}, under {self.transform}:\n{self.text}"

    @np.errstate(all="ignore")
    def run(self, control, outer=lambda f: f, inner=lambda f: f, helpers=tg):
        """All that two calls of `outer(transform(inner(f)))` give and leave behind, as NumPy arrays.

        `helpers` has the `jit` for the functions that `f` calls.
        """
        tg.manual_seed(self.seed)
        size, numbers = self.source.size, np.random.default_rng(self.seed)
        array = numbers.uniform(-1, 1, (size, size))
        weight, state = Tensor(array.T, requires_grad=True), tg.zeros(size, dtype="float64")
        layer = nn.Linear(size, size).to("float64")
        names = {name: getattr(control, name) for name in python_control.__all__} | {
            "jit": (helpers if control is tg else control).jit
        }
        names |= {"N": size, "tg": tg, "np": np, "Pair": Pair, "solved": solved, "rooted": rooted, "leaves": leaves}
        names |= {"ARRAY": array, "PLAIN": Tensor(array[::-1]), "TIMES": np.cos(np.arange(18.0)), "STATE": state}
        names |= {"WEIGHT": weight, "WEIGHT_ROW": weight[1], "LAYER": layer, "DROPOUT": nn.Dropout(0.3)}
        exec(self.text, names)
        function, found = outer(TRANSFORMS[self.transform](control, inner(names["f"]))), []
        for x in numbers.uniform(-1, 1, (2, 3)):
            found += trees.leaves(function(Tensor(x)))
        found += [state, *(tg.zeros_like(p) if p.grad is None else p.grad for p in (weight, *layer.parameters()))]
        return [tg.asarray(x).numpy() for x in (*found, tg.rand())]

    @property
    def has_an_oracle(self):
        """`vmap` draws the random numbers of all its examples at once, which a Python loop cannot imitate."""
        return not (self.source.has_random and self.source.maps)

    def compare(self, found, expected):
        tolerance = 1e-3 if "float32" in self.text else 1e-8
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.dtype == theirs.dtype, str(self)
            margin = tolerance * (1 + np.abs(np.nan_to_num(theirs)).max())
            np.testing.assert_allclose(ours, theirs, 0, margin, err_msg=str(self))
