"""What setup.py asks for on each kind of interpreter."""

import runpy
import sysconfig
from pathlib import Path

import pytest
from packaging import tags

setuptools = pytest.importorskip("setuptools", "77")


@pytest.mark.parametrize(
    ("abi", "platform", "has_pygraphviz"),
    [
        ("cp314", "manylinux_2_28_x86_64", True),
        ("cp314", "macosx_11_0_arm64", True),
        ("cp314", "win_amd64", True),
        ("cp314t", "manylinux_2_28_x86_64", False),
        ("cp314t", "win_amd64", False),
        ("cp314", "win_arm64", False),
        ("cp314", "musllinux_1_2_x86_64", False),
    ],
)
def test_only_what_has_a_wheel_is_required(monkeypatch, abi, platform, has_pygraphviz):
    given, is_free_threaded, config = {}, abi.endswith("t"), sysconfig.get_config_vars()
    monkeypatch.setattr(tags, "sys_tags", lambda: tags.cpython_tags((3, 14), [abi], [platform]))
    monkeypatch.setitem(config, "Py_GIL_DISABLED", is_free_threaded)
    monkeypatch.setattr(setuptools, "setup", lambda **settings: given.update(settings))
    runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
    assert ("pygraphviz>=2.0" in given["install_requires"]) == has_pygraphviz
    assert ("safetensors>=0.9.0rc1" in given["install_requires"]) == is_free_threaded
