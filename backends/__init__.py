"""Arrays and kernels, and the switch that says where they run."""

from tapegrad.backends.switch import available, current, use, using
from tapegrad.backends.threads import get_num_threads, set_num_threads

__all__ = ["available", "current", "get_num_threads", "set_num_threads", "use", "using"]
