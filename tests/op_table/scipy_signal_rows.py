"""The op table's rows for `scipy.signal`."""

import numpy as np
import scipy.signal

import tapegrad as tg
from op_table.core_rows import ROWS, Row
from op_table.scipy_linalg_rows import joined, mixed, real


def signal(name, samples):
    ours, theirs = getattr(tg.scipy.signal, name), getattr(scipy.signal, name)

    def reference(*sample):
        """For float32, SciPy does some of these in float64."""
        return joined(np, theirs(*sample)).astype(np.result_type(*[x for x in sample if isinstance(x, np.ndarray)]))

    ROWS.append(Row(f"scipy.signal.{name}", lambda *sample: joined(tg, ours(*sample)), reference, samples))


def stable(count):
    return np.array([2, *real(count - 1) / count])


signal("convolve", [(real(4), real(2)), (real(2, 1), real(3, 2), "same"), (np.arange(2), np.arange(4), "valid")])
signal("correlate", [(mixed(real(3)), mixed(real(2)), "same")])
signal("fftconvolve", [(real(3, 2), real(2, 1), "valid", 0)])
signal("oaconvolve", [(real(2), real(2))])
signal("convolve2d", [(real(2, 3), real(2, 2), "same", "symm"), (real(1, 2), real(2, 1), "full", "fill", 0.5)])
signal("correlate2d", [(real(2, 3), real(2, 2), "same", "wrap")])
signal("lfilter", [(real(2), stable(3), real(4, 2), 0, real(2, 2)), (real(1), mixed(stable(2)), real(3))])
signal("lfilter_zi", [(real(3), stable(2))])
signal("filtfilt", [(real(1), stable(2), real(3), -1, "odd", 1)])


def _sections(library, function):
    """SciPy demands that each `a` starts with exactly 1."""
    return lambda sos, x: function(library.where(np.arange(6) == 3, 1, sos), x)


ROWS.append(
    Row(
        "scipy.signal.sosfilt",
        _sections(tg, tg.scipy.signal.sosfilt),
        _sections(np, scipy.signal.sosfilt),
        [(real(2, 6) / 2, real(3))],
    )
)
