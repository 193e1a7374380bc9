"""Runs every example in the package's docstrings."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import tapegrad as tg

GLOBALS = {"np": np, "tg": tg, "Tensor": tg.Tensor, "nn": tg.nn, "optim": tg.optim, "backends": tg.backends}


def module_names():
    # The subpackages are mapped from other folders, so a walk from the top would not find them.
    yield from ("tapegrad", "tapegrad.optim")
    for package in (tg.autograd, tg.backends, tg.nn):
        yield package.__name__
        yield from (module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))


EXAMPLES = [
    test
    for name in module_names()
    if not name.endswith(("cupy_namespace", "cuda.executable"))  # they import CuPy
    if ".interop.onnx." not in name  # and these onnx
    for test in doctest.DocTestFinder().find(importlib.import_module(name))
    if test.examples
]


def test_examples_are_found_in_every_package():
    assert {test.name.split(".")[1] for test in EXAMPLES} >= {"autograd", "backends", "nn"}


@pytest.mark.parametrize("test", EXAMPLES, ids=lambda test: test.name)
def test_example(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test.globs, report = dict(GLOBALS), []
    assert doctest.DocTestRunner(verbose=False).run(test, out=report.append).failed == 0, "".join(report)
