"""Fixtures for the whole suite."""

import pytest

import tapegrad as tg


@pytest.fixture(autouse=True)
def _seed():
    tg.manual_seed(0)


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    """A decorator that leaves a function as it is, and then, in a second run of the test, compiles it."""
    return tg.jit if request.param == "jit" else lambda function: function
