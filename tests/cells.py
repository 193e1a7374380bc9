"""Runs text as the cells of a notebook, compiled or eagerly, and compares what two notebooks have come to."""

import ast
import collections
import contextlib
import io
import itertools
import linecache
import logging
import random
import re
import textwrap

import numpy as np

import tapegrad as tg
from tapegrad import nn, optim

_NAMES = {"__name__": "__main__", "np": np, "tg": tg, "nn": nn, "optim": optim, "F": nn.functional, "Tensor": tg.Tensor}
_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]\d+)?)")
_cell_numbers = itertools.count(1)


def run_cell(text, names, *, source=True):
    """Runs `text` with `names` as its globals, and returns its file name.

    As in IPython, the text is kept only in `linecache`, and each statement is compiled by itself.
    """
    text, file = textwrap.dedent(text) + "\n", f"<cell-{next(_cell_numbers)}>"
    if source:
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    for statement in ast.parse(text, file).body:
        exec(compile(ast.Module([statement], []), file, "exec"), names)
    return file


def notebook(*cells, compiled=True, source=True, **names):
    """The globals after these cells. In them `jit` is `tg.jit`, or without `compiled` it changes nothing."""
    names = {**_NAMES, "jit": tg.jit if compiled else lambda function: function, **names}
    for text in cells:
        run_cell(text, names, source=source)
    return names


def table(text):
    """The cells in `text` by name. Each begins after a line of the form `## name`."""
    _, *parts = re.split(r"^## (.*)\n", text, flags=re.MULTILINE)
    assert len(set(parts[::2])) == len(parts[::2]), "two cells have one name"
    return dict(zip(parts[::2], parts[1::2]))


def seed_everything():
    tg.manual_seed(0)
    np.random.seed(0)
    random.seed(0)


@contextlib.contextmanager
def transcript():
    """Gives one stream with all that is printed or logged in the block, so that the order shows."""
    stream, root = io.StringIO(), logging.getLogger()
    handler, level = logging.StreamHandler(stream), root.level
    handler.setFormatter(logging.Formatter("%(levelname)s %(name)s %(message)s"))
    root.addHandler(handler)
    root.setLevel(logging.INFO)
    try:
        with contextlib.redirect_stdout(stream):
            yield stream
    finally:
        root.removeHandler(handler)
        root.setLevel(level)


def snapshot(x):
    """A copy of `x` as dicts, arrays and plain values, which also says what type each part had."""
    if isinstance(x, tg.Tensor):
        grad = x.grad if x.requires_grad and x.is_leaf else None
        return {"Tensor": np.array(x.detach().numpy()), "grad": snapshot(grad)}
    if isinstance(x, (np.ndarray, np.generic)):
        return np.array(x)
    if x is None or isinstance(x, (int, float, str)):
        return x
    if isinstance(x, dict):
        return {key if isinstance(key, (int, str)) else i: snapshot(x[key]) for i, key in enumerate(x)}
    if isinstance(x, (list, tuple, collections.deque, set)):
        return {type(x).__name__: snapshot(dict(enumerate(sorted(x) if isinstance(x, set) else x)))}
    if isinstance(x, (np.random.Generator, np.random.RandomState, random.Random)):
        return hash(str(_stream_position(x)))
    if isinstance(x, nn.Module):
        return snapshot({**_public(x), **dict(x.named_parameters()), **dict(x.named_buffers())})
    if isinstance(x, optim.Optimizer):
        return snapshot({"groups": x.param_groups, "state": [*filter(_has_started, x.state.values())]})
    if type(x).__module__ in ("__main__", "types") and hasattr(x, "__dict__"):
        return snapshot(_public(x))
    return "something else"


def _has_started(state):
    """A trace may give an optimizer its first state, all zeros, which is as good as none."""
    return any(np.any(x.numpy() if isinstance(x, tg.Tensor) else x) for x in state.values())


def _stream_position(generator):
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _public(x):
    return {name: value for name, value in sorted(vars(x).items()) if not name.startswith("_")}


def state_of(names):
    """A snapshot of a notebook's variables, and of where NumPy's and Python's random streams stand."""
    _, key, *position = np.random.get_state()
    streams = {"NumPy's stream": hash((key.tobytes(), *position)), "Python's stream": hash(random.getstate())}
    return snapshot({name: names[name] for name in sorted(names) if not name.startswith("__")} | streams)


def assert_same(got, want, where="", *, tolerance=1e-7):
    """Two snapshots agree, to rounding. So do the numbers in their strings."""
    assert type(got) is type(want), f"{where}: {got!r} for {want!r}"
    if isinstance(want, dict):
        assert list(got) == list(want), f"{where}: has {list(got)} for {list(want)}"
        for key in want:
            assert_same(got[key], want[key], f"{where}/{key}", tolerance=tolerance)
    elif isinstance(want, str):
        words, wanted_words = _DECIMAL.split(got), _DECIMAL.split(want)
        assert words[::2] == wanted_words[::2], f"{where}: {got!r} for {want!r}"
        numbers = (np.array(parts[1::2], float) for parts in (words, wanted_words))
        assert_same(*numbers, where, tolerance=tolerance)
    elif isinstance(want, (float, np.ndarray)):
        assert (np.shape(got), np.asarray(got).dtype) == (np.shape(want), np.asarray(want).dtype), where
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance / 100, err_msg=where)
    else:
        assert got == want, f"{where}: {got!r} for {want!r}"


def story(cells, calls, *, compiled):
    """Runs the cells and then `call(i)` for each of `calls`. Gives the notebook, and what each call did."""
    seed_everything()
    names, events = notebook(*cells, compiled=compiled), {}
    for i in range(calls):
        with transcript() as text:
            result = names["call"](i)
        events[f"call {i}"] = {"result": snapshot(result), "text": text.getvalue(), "state": state_of(names)}
    return names, events | {"the next random tensor": snapshot(tg.rand(2))}
