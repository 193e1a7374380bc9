"""Arrays and kernels, and the switch that says where they run."""

from tapegrad.backends.precision import allow_tf32
from tapegrad.backends.switch import BackendError, available, current, use, using
from tapegrad.backends.threads import get_num_threads, set_num_threads

__all__ = ["BackendError", "allow_tf32", "available", "current", "get_num_threads", "set_num_threads", "use", "using"]
