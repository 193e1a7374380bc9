"""The dependencies. Two of them differ by interpreter in ways that no environment marker in pyproject.toml can test."""

import sysconfig

from packaging.tags import sys_tags
from setuptools import setup
from setuptools.command.bdist_wheel import bdist_wheel

# pygraphviz brings its own Graphviz, but only in a wheel. Without one it needs a C compiler, so it is left out.
PYGRAPHVIZ_PLATFORMS = (
    "manylinux_2_28_x86_64",
    "manylinux_2_28_aarch64",
    "macosx_11_0_x86_64",
    "macosx_11_0_arm64",
    "win_amd64",
)
pygraphviz_platforms = [
    tag.platform for tag in sys_tags() if tag.abi == "abi3" and tag.platform in PYGRAPHVIZ_PLATFORMS
]
is_free_threaded = sysconfig.get_config_var("Py_GIL_DISABLED")

dependencies = [
    "numpy>=2.1",
    "scipy>=1.14",
    "llvmlite>=0.45",
    "llvmlite<0.46; sys_platform == 'darwin' and platform_machine == 'x86_64'",  # the last with a wheel there
    "graphviz>=0.20",
    *(["pygraphviz>=2.0"] if pygraphviz_platforms else []),
    "platformdirs>=4.0",
    "safetensors>=0.9.0rc1" if is_free_threaded else "safetensors>=0.5",  # the first with a free-threaded wheel
    "threadpoolctl>=3.5",
    "tqdm>=4.66",
]


class Wheel(bdist_wheel):
    """Tags a wheel that needs pygraphviz as pygraphviz's is, so that no cache offers it to another interpreter."""

    def get_tag(self) -> tuple[str, str, str]:
        return ("cp311", "abi3", pygraphviz_platforms[0]) if pygraphviz_platforms else super().get_tag()


setup(install_requires=dependencies, cmdclass={"bdist_wheel": Wheel})
