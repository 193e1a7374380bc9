"""Random Python programs as text, with control flow, state, effects, and changes between calls.

All arithmetic keeps values small and damps errors, so that rounding cannot grow into a difference.
"""

import random
from typing import NamedTuple

CALLS = 6

_FIRST_CELL = """
import logging, random
class Box:
    pass
box = Box()
box.gain, box.mean, box.last = 0.4, 0.1, None
scale, count, flag = 0.6, 0, True
table, items, history = {"shift": 0.2, "mode": "up", "total": 0.0}, [0.3, -0.5], []
records = []
data = np.sin(np.arange(72.0) + 1).reshape(24, 3)
generator = np.random.default_rng(0)
def closure(level):
    def put(value):
        nonlocal level
        level = value
    return (lambda: level), put
get, put = closure(0.3)
def squash(z):
    if z > 0.31:
        return 0.5 * np.tanh(z)
    return 0.3 * np.sin(z)
"""

_PLAIN = ["scale", "box.gain", "table['shift']", "table.get('extra', 0.1)", "items[0]", "items[-1]", "get()", "rate"]
_PLAIN += ["getattr(box, 'extra', 0.2)", "box.mean", "(k % 3) / 4", "1 / (k + 2)", "1 / (count + 2)", "len(items) / 9"]
_PLAIN_TESTS = ["flag", "not flag", "k % 2 == 0", "k > 2", "rate > 0.45", "table['mode'] == 'up'", "'extra' in table"]
_DRAWS = ["np.random.rand()", "random.random()", "generator.uniform(-1, 1)", "np.random.randint(3) / 3"]
_CHANGES = ["scale = {}", "box.gain = {}", "table['shift'] = {}", "table['extra'] = {}", "items[0] = {}", "put({})"]
_CHANGES += ["items.append({})", "box.extra = {}", "box.mean = {}", "data[3] = {}", "data = data * {}", "count = 0"]
_CHANGES += ["flag = not flag", "table['mode'] = 'down'", "history = []", "history.clear()", "np.random.seed(1)"]
_CHANGES += ["table = dict(table, shift={})", "squash = lambda z: {} * np.cos(z)"]

_CALLS_OF_BODY = {
    "array": ["loss = body(x, w, k, rate)"],
    "tensor": ["loss = body(x, w, k, rate)"],
    "backward": ["loss = body(x, w, k, rate)", "w.grad = None", "loss.backward()", "loss = loss.detach()"],
    "backward outside": ["loss = body(x, w, k, rate)"],
    "no_grad": ["with tg.no_grad():", "    loss = body(x, w, k, rate)"],
    "nested": ["loss = jitted_body(x, w, k, rate)"],
    "grad": ["loss = tg.value_and_grad(body, 1)(x, w, k, rate)"],
    "jvp": ["loss = tg.jvp(lambda w: body(x, w, k, rate), (w,), (x,))"],
}

# What `jit` may say of a program that has such a part. docs/jit.md and docs/loops.md state these limits.
_TWO_NAMES = "an array that has two names is written to"
_WHILE = "a `while` on a traced value cannot be compiled"
_TOO_MANY_WAYS = "times in one call"


class Place(NamedTuple):
    """Where a statement stands."""

    depth: int = 0
    loops: int = 0
    counters: tuple[str, ...] = ()  # the loop variables that are ints below 24
    rows: tuple[str, ...] = ()  # those that are vectors
    is_traced: bool = False  # whether traced values decide if it runs
    may_leave: bool = False  # whether `break` and `continue` may stand here


class PythonProgram:
    """`cells` define `step` and `call(i)`.

    `refusals` has words from each error that `jit` may raise in place of running it. For most programs there are none.
    """

    def __init__(self, seed):
        self._random = random.Random(seed)
        self._pick, self.refusals = self._random.choice, set()
        self._is_daring, self._has_effects, self._has_aliases = map(self._chance, (0.15, 0.7, 0.3))
        topics = [self._mask, self._list, self._list, self._window, self._int, self._container, self._optional]
        self._topics = self._random.sample(topics, 2)
        self._may_have_returned, self._names = False, 0
        kind = self._pick(list(_CALLS_OF_BODY))
        self.cells = [_FIRST_CELL, "\n".join([*self._body(), *self._step(kind), *self._call(kind)])]

    def _chance(self, share):
        return self._random.random() < share

    def _number(self):
        return f"{self._random.uniform(-0.9, 0.9):.3f}"

    def _name(self, letter):
        self._names += 1
        return f"{letter}{self._names}"

    def _body(self):
        lines = ["global count, scale", "v = x * w", "same = v" if self._has_aliases else "same = v * 1"]
        lines += ["u = np.cos(x * w)", "a, b, c, n = v[0] * 1, v.mean(), 0.0, 1", "wide = np.sin(data[:9] + v).ravel()"]
        lines += ["trail, pair, other = [a * 1, b * 1], {'p': a * 1, 'q': b * 1}, {'p': b * 1, 'q': a * b}"]
        lines += ["first, best = pair, None", *self._block(Place(), self._random.randint(3, 5))]
        lines += ["c = c + np.stack(trail).mean() + pair['p'] + 0.5 * other['q'] + 0.3 * first['q'] + n / 7"]
        lines += ["if best is not None:", "    c = c + best"]
        lines += ["return a + b * c + u @ v + same.sum() + (wide * data[:9].ravel()).sum()"]
        return ["def body(x, w, k, rate):", *_indented(lines), "jitted_body = jit(body)"]

    def _step(self, kind):
        made = "Tensor" if kind == "tensor" else "nn.Parameter" if kind.startswith(("back", "no_")) else "np.array"
        lines = [*_CALLS_OF_BODY[kind], "return loss"]
        return [f"w = {made}(np.array([0.9, -0.7, 0.5]))", "@jit", "def step(x, k, rate):", *_indented(lines)]

    def _call(self, kind):
        lines = ["global scale, count, flag, data, history, table, squash"]
        for i in range(1, CALLS):
            if self._chance(0.5):
                lines.append(f"if i == {i}: {self._pick(_CHANGES).format(self._number())}")
        x = f"np.sin(np.arange(3) * 1.7 + 2.3 * i + {self._number()})"
        lines.append(f"loss = step({f'Tensor({x})' if kind in ('tensor', 'backward') else x}, i, 0.2 + 0.1 * i)")
        lines += ["loss.backward()"] * (kind == "backward outside")
        return ["def call(i):", *_indented([*lines, "return loss"])]

    def _plain(self, place):
        counted = [text.format(i) for i in place.counters for text in ("{} / 24", "data[{}, 1]", "({} % 2)")]
        return self._pick([self._number(), self._pick(_PLAIN), self._pick(_PLAIN), *counted[-3:]])

    def _element(self, place):
        indices = ["0", "1", "-1", "k % 3", *(f"{i} % 3" for i in place.counters)]
        return f"{self._pick('uv')}[{self._pick(indices)}]"

    def _scalar(self, place, depth=2):
        """An expression that is always a traced number."""
        if depth == 0:
            return self._pick(["a", "b", self._element(place), "v.mean()", "np.tanh(u @ x / 3)"])
        one, two, plain = self._scalar(place, depth - 1), self._scalar(place, 0), self._plain(place)
        return self._pick(
            [
                f"np.sin(0.8 * {one} + {plain})",
                f"(0.4 * {one} - 0.4 * {two})",
                f"np.tanh(0.7 * {one} * {plain} + 0.2 * c)",
                f"{self._pick(['min', 'max'])}({one}, 0.7 * {two} + {self._number()})",
                f"({one} if {self._test(place)[0]} else 0.5 * {two})",
                f"squash({one})",
            ]
        )

    def _vector(self, place):
        other = self._pick(["u", "v", "x", "w", *place.rows, *(f"data[{i}]" for i in place.counters)])
        return f"np.sin(0.5 * {self._pick('uv')} + 0.2 * {other} + 0.2 * {self._scalar(place, 1)})"

    def _traced_test(self, place):
        return f"{self._scalar(place, 0)} {self._pick(['<', '>', '>='])} {self._random.uniform(-0.5, 0.5):.5f}"

    def _test(self, place):
        """A condition, and whether it is traced."""
        plain = self._pick([*_PLAIN_TESTS, *(f"{i} % 3 == 1" for i in place.counters for _ in range(3))])
        if self._chance(0.4):
            return plain, False
        traced, other = self._traced_test(place), self._pick([plain, self._traced_test(place)])
        return self._pick([traced, traced, f"not {traced}", f"{traced} and {other}", f"{other} or {traced}"]), True

    def _block(self, place, length=None):
        makers = [self._assignment] * 3 + self._topics * 2 + [self._effect] * 3 * self._has_effects
        if place.depth < 3:
            makers += [self._if] * 2 + [self._for, self._for, self._while] * (place.loops < 2)
        makers += [self._leave] * 2 * place.may_leave + [self._return] * (place.loops == 0 and self._chance(0.3))
        return [line for _ in range(length or self._random.randint(1, 3)) for line in self._pick(makers)(place)]

    def _assignment(self, place):
        scalar, vector = self._scalar(place), self._vector(place)
        lines = [f"a = {scalar}", f"b = {scalar}", f"c = 0.5 * c + 0.4 * {scalar}", f"a, b = b, {scalar}"]
        lines += [f"u = {vector}", f"v = {vector}", f"{self._element(place)} = {scalar}", f"v *= {vector}"]
        lines += [f"u[1:] = {vector}[:2]"]
        if self._has_aliases:
            lines += ["u, v = v, u", "same = u", "u = wide[3:6]", f"v = u if {self._test(place)[0]} else v"]
            self._may_be_unrolled(_TWO_NAMES)
        return [self._pick(lines)]

    def _may_be_unrolled(self, *reasons):
        """A `while` on a traced value is then refused, and so is a loop with more traced outcomes than can be tried."""
        self.refusals |= {*reasons, _WHILE, _TOO_MANY_WAYS}

    def _mask(self, place):
        mask, bound = self._name("mask"), f"0.5 * {self._scalar(place, 0)} + {self._number()}"
        use = self._pick(
            [
                [f"a = np.tanh(wide[{mask}].sum() / 9)"],
                [f"a = np.sin(np.log(wide[{mask}] - ({bound}) + 0.1).sum() / 27)"],
                [f"if {mask}.any():", f"    b = wide[{mask}].{self._pick(['mean', 'max', 'min'])}()"],
                [f"b = 0.5 * b + len(wide[{mask}]) / 54"],
                [f"wide[{mask}] = np.sin(wide[{mask}] + 0.3 * a)"],
                [f"wide[{mask}] *= 0.9"],
                [f"u = np.sin(wide.reshape(9, 3)[{mask}[:9]].sum(axis=0) / 9 + 0.2)"],
            ]
        )
        return [f"{mask} = wide > {bound}", *use]

    def _list(self, place):
        appends = [f"trail.append({self._scalar(place, 1)} * 1)", "trail.append(np.sin(trail[-1] - 0.3 * trail[-2]))"]
        reads = [
            "a = 0.5 * a + 0.4 * trail[-1]",
            "b = np.sin(0.5 * b + len(trail))",
            "a = 0.9 * trail[len(trail) // 2]",
        ]
        appends += [f"trail.append(np.cos(trail[-1] + {self._plain(place)}))", "trail += [0.9 * a, 0.9 * b]"]
        if not place.depth:
            reads += ["b = np.stack(trail[::2]).mean()", "trail = trail[-3:]", "trail[-1] = 0.5 * a"]
        return [self._pick(self._pick([appends, reads]))]

    def _window(self, place):
        i = self._pick(place.counters or ["k"])
        lines = [f"u = np.sin(wide[{i} : {i} + 3] + 0.3 * u)", f"wide[{i} + 1 : {i} + 4] = {self._vector(place)}"]
        lines += [f"wide[{i} : {i} + 2] *= np.cos(wide[{i} + 1 : {i} + 3])", f"a = wide[{i} : {i} + 4 : 2].mean()"]
        return [self._pick([*lines, f"wide[{i}] = {self._scalar(place, 1)}"])]

    def _int(self, place):
        i = self._pick(place.counters or ["k"])
        lines = [f"n = (3 * n + {i}) % 7", f"n = abs(n - {i}) // 4", f"n = (n + int({self._traced_test(place)})) % 7"]
        lines += ["n = (n << 1 ^ 5) & 7", f"n = min(n + 1, {i}, 7)", "b = 0.9 * wide[-n]", "c = 0.5 * c + 1 / (n + 2)"]
        return [self._pick(lines)]

    def _container(self, place):
        one, two = (f"{self._pick(['pair', 'other'])}['{self._pick('pq')}']" for _ in range(2))
        lines = [f"{one} = {self._scalar(place, 1)} * 1", f"a = np.sin({one} + 0.5 * a)", f"{one} = 0.9 * {two}"]
        if self._has_aliases:
            lines += ["pair, other = other, pair", "pair = {'p': 0.9 * pair['q'], 'q': a * 1}", "first = other"]
            self._may_be_unrolled(_TWO_NAMES)
        return [self._pick(lines)]

    def _optional(self, place):
        scalar = f"{self._scalar(place, 1)} * 1"
        return self._pick(
            [
                [f"best = {scalar}"],
                ["best = None"],
                [f"if best is None or {self._scalar(place, 0)} > best + 0.01:", f"    best = {scalar}"],
                ["a = 0.5 * a if best is None else np.sin(best + 0.3 * a)"],
            ]
        )

    def _effect(self, place):
        is_draw = self._chance(0.2)
        if is_draw and (place.is_traced or self._may_have_returned):
            if not self._is_daring:
                return self._assignment(place)
            self._may_be_unrolled()
        if is_draw:
            return [f"a = np.sin(0.8 * a + {self._pick(_DRAWS)})"]
        item = f"{self._pick('ab')}.item()"
        lines = ["count += 1", f"history.append({item})", f"records.append((k, count, {item}))"]
        lines += [f"box.mean = 0.8 * box.mean + 0.1 * {item}", f"table['total'] += {item}", "scale *= 0.99"]
        lines += [f"put(0.5 * get() + 0.1 * {item})", f"items[0] = 0.5 * {item}", "print('here', k, count)"]
        lines += [f"print(f'{{{item}:.4f}} at {{rate}}')", f"logging.info('%d: %.3f', k, {item})"]
        if not (place.is_traced and place.loops):  # an attribute that is None in some passes would unroll the loop
            lines += [f"box.last = {item}"]
        return [self._pick([*lines, f"assert {self._pick('ab')} < 50"])]

    def _if(self, place):
        lines = []
        for word in ["if", "elif"][: self._pick([1, 1, 2])]:
            test, is_traced = self._test(place)
            place = place._replace(is_traced=place.is_traced or is_traced)
            lines += [f"{word} {test}:", *self._inside(place)]
        return lines + (["else:", *self._inside(place)] if self._chance(0.5) else [])

    def _inside(self, place):
        return _indented(self._block(place._replace(depth=place.depth + 1)))

    def _loop(self, head, place, inner, first=(), last=()):
        """A loop with `break` or `continue` in it counts as traced from its start, since they decide later passes."""
        may_leave = self._chance(0.35)
        inner = inner._replace(loops=place.loops + 1, may_leave=may_leave, is_traced=inner.is_traced or may_leave)
        lines = [head, *_indented(first), *self._inside(inner), *_indented(last)]
        if may_leave and self._chance(0.4):
            lines += ["else:", *_indented(self._assignment(place))]
        return lines

    def _for(self, place):
        i, row, n = self._name("i"), self._name("row"), self._pick([0, 2, 3] if place.loops else [1, 3, 17, 24, 24])
        counted, both = place._replace(counters=(*place.counters, i)), (*place.rows, row)
        head, inner = self._pick(
            [
                (f"for {i} in range({n}):", counted),
                (f"for {i} in range({n} - 1, -1, -1):", counted),
                (f"for {i} in range(k % 3):", counted),
                (f"for {row} in data[:{n}]:", place._replace(rows=both)),
                (f"for {i}, {row} in enumerate(data[:{n}] * x):", counted._replace(rows=both)),
                (f"for {i}, {row} in zip(range({n}), data):", counted._replace(rows=both)),
            ]
        )
        if self._chance(0.25):
            path = self._name("path")
            inner = inner._replace(loops=place.loops + 1, may_leave=False)
            body = [*self._inside(inner), f"    {path}.append({self._scalar(inner, 1)} * 1)"]
            return [f"{path} = [a * 1]", head, *body, f"b = np.stack({path}).mean()"]
        return self._loop(head, place, inner)

    def _while(self, place):
        name = self._name("left")
        if self._chance(0.3):
            return [f"{name} = 3", *self._loop(f"while {name} > 0:", place, place, [f"{name} -= 1"])]
        inner = place._replace(is_traced=True)
        loop = self._loop(f"while {name} > 0.37:", place, inner, [f"{name} = 0.6 * {name}"])
        return [f"{name} = 0.1 + 2 * abs({self._scalar(place, 0)})", *loop, f"c = 0.5 * c + {name}"]

    def _leave(self, place):
        words = ["break", "continue"] + ["return a - b"] * (not self._has_effects)
        return [f"if {self._test(place)[0]}:", f"    {self._pick(words)}"]

    def _return(self, place):
        test, is_traced = self._test(place)
        self._may_have_returned |= is_traced or place.is_traced
        return [f"if {test}:", f"    return {self._scalar(place, 1)} + c"]


def _indented(lines):
    return [f"    {line}" for line in lines]
