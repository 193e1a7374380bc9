"""The C library's allocator stays as it was until a kernel is compiled."""

import os
import platform
import subprocess
import sys

import pytest

# glibc gives a block that it thinks large a mapping of its own, and marks that in the word before it.
_PROGRAM = """
import ctypes
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p

def is_mapped():
    return bool(ctypes.c_size_t.from_address(libc.malloc(24 << 20) - 8).value & 2)

import tapegrad as tg
(tg.Tensor([1.0, 2.0], requires_grad=True) * 2).sum().backward()
print(is_mapped())
tg.tanh(tg.ones(1 << 16))
print(is_mapped())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has this threshold")
@pytest.mark.parametrize(
    ("setting", "expected"), [({}, "True False"), ({"MALLOC_TRIM_THRESHOLD_": "4096"}, "True True")]
)
def test_freed_memory_is_kept_from_the_first_kernel_on_unless_the_user_set_a_limit(setting, expected):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")} | setting
    output = subprocess.check_output([sys.executable, "-c", _PROGRAM], text=True, env=environment)
    assert output.split() == expected.split()
