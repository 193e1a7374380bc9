import pytest

from tapegrad.backends.eager import cache, cases


@pytest.fixture
def compilations(monkeypatch):
    """The text of each loop or convolution that is compiled during the test, which starts with nothing kept."""
    texts, library = [], cases.Library
    monkeypatch.setattr(cases, "Library", lambda text, *rest: texts.append(text) or library(text, *rest))
    monkeypatch.setattr(cache, "_code", {})
    cache.calls.clear()
    yield texts
    cache.calls.clear()
