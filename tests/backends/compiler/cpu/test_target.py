"""Compiled code comes from the disk whenever it can, and is never stale."""

import ctypes
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from processors import assembly, every_other_processor

import tapegrad as tg
from tapegrad.backends.compiler.cpu import target
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Address, Module
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.target import Target, host


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPEGRAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "compiled"


@pytest.fixture
def compiled(monkeypatch):
    """The sources that have gone to LLVM."""
    sources, really = [], target._object_code
    monkeypatch.setattr(target, "_object_code", lambda source, to: sources.append(source) or really(source, to))
    target._toolchain.cache_clear()
    yield sources
    target._toolchain.cache_clear()


def reader(first, second, processor=None):
    """A module whose `f0` adds up the two arrays' second numbers. It finds one directly, and one through a table."""

    def body(function):
        found = function.table([7, address_of(second)])[1]
        return function.constant(address_of(first), INT64).pointer(INT64)[1] + found.pointer(INT64)[1]

    module = Module(processor or host())
    module.define(body)
    return module


def call(library):
    return ctypes.CFUNCTYPE(ctypes.c_int64)(library.address("f0"))()


ARRAYS = [np.array([0, 10**i]) for i in range(4)]


def test_one_compilation_serves_any_addresses(compiled):
    libraries = [reader(*ARRAYS[:2]).load(), reader(*ARRAYS[2:]).load()]
    assert list(map(call, libraries)) == [11, 1100]
    assert len(compiled) == 1


def test_the_null_address_needs_no_symbol():
    module = Module(host())
    module.define(lambda function: function.constant(Address(0), INT64))
    assert call(module.load()) == 0


@every_other_processor
def test_symbols_compile_for(other):
    assert "address1" in assembly(reader(*ARRAYS[:2], other))


@pytest.mark.parametrize("change", ["cpu", "features", "llvmlite", "LLVM", "build", "settings"])
def test_all_that_decides_the_code_is_in_the_key(compiled, monkeypatch, tmp_path, change):
    processor = Target(host().triple, host().cpu, "")
    reader(*ARRAYS[:2], processor).load()
    (edited := tmp_path / "target.py").write_text("opt=3")
    if change == "cpu":
        processor = Target(host().triple, "", "")
    elif change == "features":
        processor = Target(host().triple, host().cpu, "+sse2" if host().triple.startswith("x86") else "+neon")
    else:
        monkeypatch.setattr(
            *{
                "llvmlite": (target.llvmlite, "__version__", "9.0"),
                "LLVM": (target.llvm, "llvm_version_info", (99, 0, 0)),
                "build": (target.llvm, "package_format", "another"),
                "settings": (target, "__file__", str(edited)),
            }[change]
        )
    target._toolchain.cache_clear()
    reader(*ARRAYS[:2], processor).load()
    assert len(compiled) == 2


def test_a_program_with_no_source_files_keeps_nothing(compiled, monkeypatch, cache):
    monkeypatch.setattr(target, "__file__", str(cache / "missing.py"))
    assert call(reader(*ARRAYS[:2]).load()) == 11
    assert not cache.exists()


def test_a_truncated_entry_is_compiled_again_once(compiled, cache):
    reader(*ARRAYS[:2]).load()
    (entry,) = set(cache.iterdir()) - {cache / "tally"}
    os.truncate(entry, entry.stat().st_size // 2)
    assert [call(reader(*ARRAYS[:2]).load()) for _ in range(2)] == [11, 11]
    assert len(compiled) == 2


def test_programs_that_share_code_keep_their_own_constants_and_callbacks(compiled):
    def program(weights, shift):
        shifted = tg.primitive(lambda y: y + shift, None, shape=(100,), dtype="float64")
        return tg.jit(lambda x: tg.fori_loop(0, 3, lambda i, y: shifted(y * weights) + y[0] * weights[i], x))

    x, cases = tg.ones(100), [(np.linspace(0, 1, 100), 1.0), (np.linspace(2, 3, 100), 5.0)]
    programs = [program(*case) for case in cases]
    programs[0](x)
    count = len(compiled)
    results = [f(x) for f in programs]
    assert len(compiled) == count
    for f, result in zip(programs, results):
        np.testing.assert_allclose(result.numpy(), f.__wrapped__(x).numpy())


# It has each kind of address that generated code uses.
_PROGRAM = """
import hashlib, json, sys
import numpy as np
import tapegrad as tg
from tapegrad import backends, nn, optim
from tapegrad.backends.compiler.cpu import target

compiled, really = [], target._object_code
target._object_code = lambda *given: compiled.append(given) or really(*given)
padding = [bytearray(1000) for _ in range(int(sys.argv[1]))]  # moves the objects that are made later
backends.set_num_threads(2)
tg.manual_seed(0)

model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8 * 13 * 13, 10))
optimizer, images, labels = optim.Adam(model.parameters()), tg.randn(32, 1, 28, 28), tg.arange(32) % 10
table, row = np.linspace(0, 1, 300), np.linspace(1, 2, 128)

def step():
    optimizer.zero_grad()
    (loss := nn.functional.cross_entropy(model(images), labels)).backward()
    optimizer.step()
    return loss

def loops(x, a, h):
    for i in range(300):
        x = tg.sin(x) + tg.tensor(table)[i]
    while x.sum() < 50:
        x = x * 1.1
    return x.sum() + tg.fori_loop(0, 100, lambda i, h: tg.tanh(h @ a * row), h).sum()

def externs(a):
    a = a @ a.T + tg.eye(len(a))
    return tg.linalg.solve(a, a[0] + 1) + tg.linalg.eigh(a)[0] + tg.sort(a[1]) + tg.linalg.cholesky(a)[-1]

results = [step(), tg.jit(step)(), *model.parameters(), tg.jit(externs)(tg.randn(150, 150))]
results += tg.jit(tg.value_and_grad(loops))(tg.ones(3), tg.randn(128, 128) / 10, tg.randn(64, 128))
results += [tg.cumsum(tg.randn(100_000)), tg.searchsorted(tg.arange(1000.0), 1000 * tg.rand(100_000))]
print(json.dumps([len(compiled), [hashlib.sha256(x.detach().numpy().tobytes()).hexdigest() for x in results]]))
"""


def test_a_second_process_compiles_nothing_and_gets_the_same_bits(tmp_path):
    (script := tmp_path / "program.py").write_text(_PROGRAM)

    def run(seed, **settings):
        environment = os.environ | {"PYTHONHASHSEED": str(seed)} | settings
        return json.loads(subprocess.check_output([sys.executable, script, str(1000 * seed)], env=environment))

    count, results = run(1)
    assert count > 10
    assert run(2) == [0, results]
    count_without, results_without = run(3, TAPEGRAD_CACHE_DIR=os.devnull)
    assert count_without >= count
    assert results_without == results
