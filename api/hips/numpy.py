"""NumPy, in which `array`, `asarray` and `full` take tensors too, as those of `autograd.numpy` do."""

from numpy import *  # noqa: F403

from tapegrad.autograd.interop.hips.hips_functions import array, asarray, full  # type: ignore[no-redef]  # noqa: F401
