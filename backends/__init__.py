"""Arrays and kernels, and the switch that says where they run."""

from types import SimpleNamespace

from tapegrad.backends.arrays.precision import allow_tf32
from tapegrad.backends.arrays.switch import BackendError, available, current, use, using
from tapegrad.backends.arrays.threads import get_num_threads, set_num_threads
from tapegrad.backends.eager import primitives

primitives.attach()

# PyTorch's programs begin by setting or asking these. Runs always repeat here, and there is no backend for Apple's GPU.
cudnn = SimpleNamespace(benchmark=False, deterministic=True, enabled=False)
mps = SimpleNamespace(is_available=lambda: False, is_built=lambda: False)

__all__ = ["BackendError", "allow_tf32", "available", "current", "get_num_threads", "set_num_threads", "use", "using"]
