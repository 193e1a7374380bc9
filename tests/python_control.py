"""What loops, branches and `vmap` mean, in Python's own `for`, `while` and `if`, one example at a time."""

import tapegrad as tg
from tapegrad.autograd import trees

__all__ = ["checkpoint", "cond", "fori_loop", "jit", "scan", "stop_gradient", "vmap", "while_loop"]


def _copied(tree):
    """Values are passed in and out, so that a write to one does not reach where it came from."""
    return trees.map_leaves(lambda x: tg.asarray(x).copy() if getattr(x, "ndim", 0) else x, tree)


def _row(tree, i):
    return _copied(trees.map_leaves(lambda x: None if x is None else x[i], tree))


def _stacked(rows):
    columns = zip(*map(trees.leaves, rows))
    return trees.refill(rows[0], [None if column[0] is None else tg.stack(column) for column in columns])


def scan(f, carry, xs, length, reverse):
    carry, xs, ys = _copied(carry), _copied(xs), [None] * length
    for i in reversed(range(length)) if reverse else range(length):
        carry, ys[i] = _copied(f(carry, _row(xs, i)))
    return carry, _stacked(ys) if ys else None


def fori_loop(lower, upper, body, carry):
    carry = _copied(carry)
    for i in range(int(lower), int(upper)):
        carry = _copied(body(i, carry))
    return carry


def while_loop(test, body, carry):
    carry = _copied(carry)
    while test(carry):
        carry = _copied(body(carry))
    return carry


def cond(flag, if_true, if_false, *operands):
    return _copied((if_true if flag else if_false)(*_copied(operands)))


def stop_gradient(x):
    return x.detach() if isinstance(x, tg.Tensor) else x


def vmap(f):
    return lambda *arrays: _stacked([f(*_row(arrays, i)) for i in range(len(arrays[0]))])


def checkpoint(f, *arguments):
    return f(*arguments)


def jit(f):
    return f
